//! Listing, clearing and eviction, which touch only files that the cache named.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use crate::folder::{self, Folder, ItemKind, OwnFile};
use crate::key::Key;
use crate::{Cache, crashes};

/// No living writer takes this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// One file of the cache.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Item {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds.
    pub kind: ItemKind,
    /// The device and driver that it is for; `None` if the file is damaged.
    pub label: Option<String>,
    /// Its size.
    pub bytes: u64,
    /// When it was last written or, for a program, loaded.
    pub last_used: SystemTime,
}

impl Cache {
    /// The cache's files, most recently used first. Loads no driver.
    pub fn list(&self) -> io::Result<Vec<Item>> {
        let files = self.folder.as_ref().map_or(Ok(Vec::new()), Folder::by_recency)?;
        let labelled = |(item, key): (Item, Key)| {
            let entry = folder::read(&item.path, key).and_then(Result::ok);
            Item { label: entry.map(|entry| entry.label), ..item }
        };
        Ok(files.into_iter().map(labelled).collect())
    }

    /// Removes what [`list`](Self::list) shows, crash records included, and returns it.
    pub fn clear(&self) -> io::Result<Vec<Item>> {
        self.remove_where(|_| true)
    }

    /// Removes only the crash records, so that every driver is tried again, and returns them.
    pub fn forget_crashes(&self) -> io::Result<Vec<Item>> {
        self.remove_where(|item| item.kind == ItemKind::Crash)
    }

    fn remove_where(&self, chosen: impl Fn(&Item) -> bool) -> io::Result<Vec<Item>> {
        let mut items = self.list()?;
        items.retain(chosen);
        items.iter().try_for_each(|item| remove(&item.path))?;
        Ok(items)
    }
}

impl Folder {
    /// Shrinks the programs, apart from the one that is about to be replaced, to `room` bytes.
    pub(crate) fn evict_down_to(&self, room: u64, replaced: Key) -> io::Result<()> {
        let mut total = 0;
        for (item, key) in self.by_recency()? {
            let evict = match item.kind {
                ItemKind::Program if key != replaced => {
                    total += item.bytes;
                    total > room
                }
                ItemKind::Unfinished => {
                    item.last_used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
                }
                _ => false,
            };
            if evict {
                remove(&item.path)?;
            }
        }
        Ok(())
    }

    /// Without labels, and without the records of set-ups in progress.
    fn by_recency(&self) -> io::Result<Vec<(Item, Key)>> {
        let describe = |OwnFile { path, key, kind }| {
            if kind == ItemKind::Crash && !crashes::is_abandoned(&path) {
                return None;
            }
            let metadata = fs::metadata(&path).ok()?;
            let (bytes, last_used) = (metadata.len(), metadata.modified().ok()?);
            Some((Item { path, kind, label: None, bytes, last_used }, key))
        };
        let mut items: Vec<_> = self.own_files()?.into_iter().filter_map(describe).collect();
        items.sort_by_key(|(item, _)| std::cmp::Reverse(item.last_used));
        Ok(items)
    }
}

/// Another process may have been quicker.
fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|e| if e.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(e) })
}
