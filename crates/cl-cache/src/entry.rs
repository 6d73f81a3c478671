//! The one file format, for programs and records alike.
//!
//! In order: [`FORMAT`], the key, three little-endian `u64` lengths, the label, the log, the
//! payload, and a SHA-256 of all that.

use std::io::Read;

use cl_core::Device;
use sha2::{Digest, Sha256};

use crate::key::{FORMAT, Key};

const HEADER: usize = FORMAT.len() + 32 + 3 * 8;
const CHECKSUM: usize = 32;
/// Bounds the memory that a damaged file can claim.
pub(crate) const LARGEST: u64 = 1 << 30;

/// What is wrong with a file.
pub(crate) type Damage = &'static str;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    /// What it is for, in words.
    pub(crate) label: String,
    /// The build log of a program; the executable of a crash.
    pub(crate) log: String,
    pub(crate) payload: Vec<u8>,
}

impl Entry {
    pub(crate) fn encode(&self, key: Key) -> Vec<u8> {
        let parts = [self.label.as_bytes(), self.log.as_bytes(), &self.payload];
        let lengths = parts.map(|part| (part.len() as u64).to_le_bytes());
        let mut bytes = [FORMAT.as_bytes(), &key.0, lengths.as_flattened()].concat();
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        let checksum = Sha256::digest(&bytes);
        bytes.extend_from_slice(&checksum);
        bytes
    }

    /// Reads a file of `size` bytes, checking the format, the length, the key and the checksum.
    pub(crate) fn decode(mut file: impl Read, size: u64, key: Key) -> Result<Self, Damage> {
        let mut header = [0; HEADER];
        file.read_exact(&mut header).map_err(|_| "it is cut short")?;
        let rest = header.strip_prefix(FORMAT.as_bytes()).ok_or("it is no cache entry")?;
        let (stored_key, lengths) = rest.split_at(key.0.len());
        let lengths = [0, 1, 2].map(|part| u64::from_le_bytes(lengths.as_chunks().0[part]));
        let total = lengths.into_iter().fold((HEADER + CHECKSUM) as u64, u64::saturating_add);
        if total != size || size > LARGEST {
            return Err("its length is wrong");
        }
        if stored_key != key.0 {
            return Err("it belongs to another key");
        }
        let mut hash = Sha256::new_with_prefix(header);
        let mut take = |length: u64| {
            let mut part = vec![0; length as usize];
            file.read_exact(&mut part).map(|()| part).map_err(|_| "it is cut short")
        };
        let [label, log, payload] = [take(lengths[0])?, take(lengths[1])?, take(lengths[2])?];
        [&label, &log, &payload].into_iter().for_each(|part| hash.update(part));
        if take(CHECKSUM as u64)? != hash.finalize()[..] {
            return Err("its checksum is wrong");
        }
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Ok(Self { label: text(label), log: text(log), payload })
    }
}

/// How the listing names a device.
pub(crate) fn label(device: &Device) -> String {
    format!("{}, driver {}", device.name, device.driver_version)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = Key([7; 32]);

    fn sample() -> Entry {
        Entry { label: "card".into(), log: "warning".into(), payload: (0..100).collect() }
    }

    fn decode(bytes: &[u8], key: Key) -> Option<Entry> {
        Entry::decode(bytes, bytes.len() as u64, key).ok()
    }

    #[test]
    fn an_entry_is_read_back_only_under_its_own_key() {
        assert_eq!(decode(&sample().encode(KEY), KEY), Some(sample()));
        assert_eq!(decode(&sample().encode(KEY), Key([8; 32])), None);
    }

    #[test]
    fn every_cut_flip_and_extension_is_noticed() {
        let bytes = sample().encode(KEY);
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&flipped, KEY), None, "bit {bit}");
            assert_eq!(decode(&bytes[..bit / 8], KEY), None, "cut at {}", bit / 8);
        }
        assert_eq!(decode(&[bytes, vec![0]].concat(), KEY), None);
    }
}
