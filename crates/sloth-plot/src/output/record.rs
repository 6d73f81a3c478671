//! The record of an unfinished output.
//!
//! The file has two checksummed slots that are overwritten in turn. So an update needs no free
//! space, and a torn one leaves the other slot. `docs/plot-format.md` gives the layout.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sloth_cpu::IV_SIZE;

use crate::error::Difference;
use crate::format::checksum;
use crate::shard::Shard;
use crate::storage::disk::DiskFile;
use crate::storage::folder;
use crate::storage::stamp::Stamp;

const SLOT_SIZE: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// `None` for an output that cannot be resumed, such as that of decoding.
    pub(crate) job: Option<RecordedJob>,
    /// Whole pieces at the start of the unfinished file that have reached the disk.
    pub(crate) pieces: u64,
}

/// Everything that the bytes of a plot depend on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RecordedJob {
    #[serde(with = "hex")]
    pub(crate) base_iv: [u8; IV_SIZE],
    pub(crate) iv_is_random: bool,
    pub(crate) layers: u32,
    /// Of the whole input, also for a shard.
    pub(crate) first_index: u64,
    pub(crate) raw: bool,
    pub(crate) shard: Option<Shard>,
    /// The input, then the indices if there are any. `None` for what is no regular file.
    pub(crate) stamps: Vec<Option<Stamp>>,
}

impl RecordedJob {
    /// What keeps this job from continuing `earlier`, apart from the bytes of its input.
    pub(crate) fn difference_from(&self, earlier: &Self) -> Option<Difference> {
        Some(if self.base_iv != earlier.base_iv && earlier.iv_is_random && !self.iv_is_random {
            Difference::RandomIv
        } else if self.base_iv != earlier.base_iv {
            Difference::BaseIv
        } else if self.layers != earlier.layers {
            Difference::Layers(earlier.layers)
        } else if self.first_index != earlier.first_index {
            Difference::FirstIndex(earlier.first_index)
        } else if self.raw != earlier.raw {
            Difference::Raw(earlier.raw)
        } else if self.shard != earlier.shard {
            Difference::Shard(earlier.shard)
        } else if self.stamps.len() != earlier.stamps.len() {
            Difference::Indices(earlier.stamps.len() > 1)
        } else {
            return None;
        })
    }

    /// Whether the inputs are the same files as those of `earlier`, with no sign of change.
    pub(crate) fn has_the_inputs_of(&self, earlier: &Self) -> bool {
        self.stamps == earlier.stamps && self.stamps.iter().all(Option::is_some)
    }
}

pub(super) struct RecordFile {
    pub(super) disk: DiskFile,
    next_slot: u64,
}

impl RecordFile {
    /// Puts `record` in both slots, which also reserves their space.
    pub(super) fn open(path: &Path, record: &Record) -> io::Result<Self> {
        let file = match folder::create(path, File::options()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                File::options().read(true).write(true).open(path)
            }
            created => created,
        };
        let mut file = Self { disk: DiskFile::new(file?, path, true)?, next_slot: 0 };
        file.write(record)?;
        file.write(record)?;
        Ok(file)
    }

    pub(super) fn write(&mut self, record: &Record) -> io::Result<()> {
        let mut body = serde_json::to_vec(record)?;
        body.resize(SLOT_SIZE - 8, b' ');
        let seal = checksum(&body).to_le_bytes();
        self.disk.write_at(self.next_slot * SLOT_SIZE as u64, &[&body, &seal])?;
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
        let (body, seal) = slot.split_last_chunk()?;
        let is_sound = checksum(body) == u64::from_le_bytes(*seal);
        serde_json::from_slice::<Record>(body).ok().filter(|_| is_sound)
    });
    let records: Vec<_> = records.collect();
    // Beside a torn slot, a count of nothing does not show that there is no work.
    let is_whole = records.len() == 2;
    Ok(records
        .into_iter()
        .max_by_key(|record| record.pieces)
        .filter(|record| is_whole || record.pieces > 0))
}
