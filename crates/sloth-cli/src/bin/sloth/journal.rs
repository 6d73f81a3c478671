//! The record from which `encode --resume` goes on.
//!
//! The file has two checksummed slots that are overwritten in turn. So an update needs no free
//! space, and a torn one leaves the other slot.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sloth_cli::Recheck;
use sloth_cpu::IV_SIZE;
use twox_hash::XxHash3_64;

use crate::input::Stamp;
use crate::values::Shard;

const SLOT_SIZE: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) job: Job,
    /// Whole pieces at the start of the partial file that have reached the disk.
    pub(crate) pieces: u64,
}

/// Everything that the bytes of a plot depend on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    #[serde(with = "hex")]
    pub(crate) base_iv: [u8; IV_SIZE],
    pub(crate) iv_is_random: bool,
    pub(crate) layers: u32,
    pub(crate) first_index: u64,
    pub(crate) raw: bool,
    pub(crate) shard: Option<Shard>,
    /// The input, then the indices if there are any. `None` for what is no regular file.
    pub(crate) stamps: Vec<Option<Stamp>>,
}

impl Job {
    /// How much of what `earlier` wrote must be checked before this job continues it, or what
    /// has changed so that it cannot.
    pub(crate) fn continues(&self, earlier: &Self) -> Result<Recheck, String> {
        let was = |option: &str, value: &dyn std::fmt::Display| format!("it had {option} {value}");
        let pairs = || self.stamps.iter().zip(&earlier.stamps);
        let changed = pairs().position(|(now, then)| {
            now.zip(*then).is_some_and(|(now, then)| now.content != then.content)
        });
        Err(if earlier.iv_is_random && !self.iv_is_random {
            "it had a random IV, not a key".into()
        } else if self.base_iv != earlier.base_iv {
            "it had another key or IV".into()
        } else if self.layers != earlier.layers {
            was("--layers", &earlier.layers)
        } else if self.first_index != earlier.first_index {
            was("--first-index", &earlier.first_index)
        } else if self.raw != earlier.raw {
            format!("it had {}--raw", if earlier.raw { "" } else { "no " })
        } else if self.shard != earlier.shard {
            earlier.shard.map_or("it had no --shard".into(), |shard| was("--shard", &shard))
        } else if self.stamps.len() != earlier.stamps.len() {
            format!("it had {}--indices", if earlier.stamps.len() > 1 { "" } else { "no " })
        } else if let Some(changed) = changed {
            format!("the {} changed since", ["input has", "indices have"][changed])
        } else {
            let same =
                pairs().all(|(now, then)| now.is_some_and(|s| s.identity.is_some()) && now == then);
            return Ok(if same { Recheck::Tail } else { Recheck::All });
        })
    }
}

pub(crate) struct Journal {
    file: File,
    next_slot: u64,
}

impl Journal {
    /// Puts `record` in both slots, which also reserves their space.
    pub(crate) fn create(path: &Path, record: &Record) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        let mut journal = Self { file, next_slot: 0 };
        journal.write(record)?;
        journal.write(record)?;
        Ok(journal)
    }

    pub(crate) fn advance(&mut self, record: &Record) -> io::Result<()> {
        self.write(record)?;
        self.file.sync_data()
    }

    fn write(&mut self, record: &Record) -> io::Result<()> {
        let mut body = serde_json::to_vec(record)?;
        body.resize(SLOT_SIZE - 8, b' ');
        body.extend(XxHash3_64::oneshot(&body).to_le_bytes());
        self.file.seek(SeekFrom::Start(self.next_slot * SLOT_SIZE as u64))?;
        self.file.write_all(&body)?;
        self.next_slot ^= 1;
        Ok(())
    }
}

/// The furthest sound record at `path`.
pub(crate) fn read(path: &Path) -> io::Result<Option<Record>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?.take(2 * SLOT_SIZE as u64).read_to_end(&mut bytes)?,
    };
    let records = bytes.chunks_exact(SLOT_SIZE).filter_map(|slot| {
        let (body, checksum) = slot.split_last_chunk()?;
        let sound = XxHash3_64::oneshot(body) == u64::from_le_bytes(*checksum);
        serde_json::from_slice::<Record>(body).ok().filter(|_| sound)
    });
    Ok(records.max_by_key(|record| record.pieces))
}
