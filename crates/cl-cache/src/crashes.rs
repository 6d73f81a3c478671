//! The records that outlive a crash.
//!
//! A process keeps one locked record for each thing that it is setting up, and removes it at the
//! end. The system unlocks it when the process dies, so an unlocked record is a death.
//!
//! A record's round is one more than the highest on record when its set-up began. Set-ups that
//! overlap get the same round, and a round counts once however many processes die in it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::entry::Entry;
use crate::folder::{self, Folder, ItemKind, OwnFile};
use crate::key::{Key, this_program};

/// The cause may have been mended in a way that no key shows, or may never have been the driver.
const LAPSES_AFTER: Duration = Duration::from_secs(24 * 3600);

/// What is set up, and where that is recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(crate) folder: Folder,
    pub(crate) key: Key,
}

/// A set-up of this program that never ended.
pub(crate) struct Crash {
    path: PathBuf,
    pub(crate) key: Key,
    pub(crate) label: String,
    round: u32,
}

/// The record of a set-up in progress. Dropping it removes the file, and then unlocks it.
pub(crate) struct Record {
    path: PathBuf,
    _locked: File,
}

impl Subject {
    /// The crashes since the last set-up that ended.
    pub(crate) fn crashes(&self) -> Vec<Crash> {
        let mut crashes = all_in(&self.folder);
        crashes.retain(|crash| crash.key == self.key);
        crashes
    }

    pub(crate) fn forget_crashes(&self) {
        for crash in self.crashes() {
            remove(&crash.path);
        }
    }

    pub(crate) fn record(&self, label: &str, round: u32) -> io::Result<Record> {
        let entry = Entry {
            label: label.to_owned(),
            log: this_program().to_owned(),
            payload: round.to_le_bytes().into(),
        };
        let mut file = self.folder.temporary(self.key)?;
        file.write_all(&entry.encode(self.key))?;
        // Locked before it gets its name, so that nobody sees it unlocked.
        file.as_file().try_lock()?;
        let path = file.path().with_extension(ItemKind::Crash.extension());
        Ok(Record { _locked: file.persist(&path)?, path })
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// This program's crashes. Lapsed records of any program are removed on the way.
pub(crate) fn all_in(folder: &Folder) -> Vec<Crash> {
    let mut crashes = Vec::new();
    for OwnFile { path, key, kind } in folder.own_files().unwrap_or_default() {
        if kind != ItemKind::Crash || !is_abandoned(&path) {
            continue;
        }
        if has_lapsed(&path) {
            remove(&path);
        } else if let Some(Ok(entry)) = folder::read(&path, key)
            && let Ok(round) = entry.payload.try_into().map(u32::from_le_bytes)
            && entry.log == this_program()
        {
            crashes.push(Crash { path, key, label: entry.label, round });
        }
    }
    crashes
}

/// How many times in a row the set-up crashed.
pub(crate) fn count(crashes: &[Crash]) -> usize {
    crashes.iter().map(|crash| crash.round).collect::<BTreeSet<_>>().len()
}

pub(crate) fn next_round(crashes: &[Crash]) -> u32 {
    crashes.iter().map(|crash| crash.round).max().map_or(0, |last| last.saturating_add(1))
}

/// Whether no living process holds this record.
pub(crate) fn is_abandoned(record: &Path) -> bool {
    // An owner that ends normally removes its record and then unlocks it.
    File::open(record).is_ok_and(|file| file.try_lock_shared().is_ok()) && record.exists()
}

/// A record from the future lapses too, or a clock that was set back would prolong its ban.
fn has_lapsed(record: &Path) -> bool {
    let Ok(written) = fs::metadata(record).and_then(|metadata| metadata.modified()) else {
        return false;
    };
    let distance =
        SystemTime::now().duration_since(written).unwrap_or_else(|ahead| ahead.duration());
    distance > LAPSES_AFTER
}

fn remove(record: &Path) {
    if let Err(error) = fs::remove_file(record) {
        tracing::debug!("removing {}: {error}", record.display());
    }
}
