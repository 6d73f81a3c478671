//! Lets a test watch, hold or fail what is done to the files in its own folder.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};

/// Reported just before it is done, unless it says otherwise.
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Create,
    Read(Range<u64>),
    Write(Range<u64>),
    /// Reported once the write has returned.
    Wrote(u64, Vec<u8>),
    SetLength(u64),
    Sync,
    RenameTo(PathBuf),
    Remove,
    /// Of the folder that holds the path.
    SyncFolder,
}

type Watcher = dyn Fn(&Path, Operation) -> io::Result<()> + Send + Sync;

static WATCHERS: RwLock<Vec<(PathBuf, Arc<Watcher>)>> = RwLock::new(Vec::new());

/// Ends the watch when dropped.
pub(crate) struct Watch(PathBuf);

pub(crate) fn watch(
    folder: &Path,
    watcher: impl Fn(&Path, Operation) -> io::Result<()> + Send + Sync + 'static,
) -> Watch {
    WATCHERS.write().unwrap().push((folder.into(), Arc::new(watcher)));
    Watch(folder.into())
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHERS.write().unwrap().retain(|(folder, _)| *folder != self.0);
    }
}

pub(crate) fn report(path: &Path, operation: impl FnOnce() -> Operation) -> io::Result<()> {
    let watchers = WATCHERS.read().unwrap();
    let found = watchers.iter().find(|(folder, _)| path.starts_with(folder));
    let watcher = found.map(|(_, watcher)| Arc::clone(watcher));
    drop(watchers);
    watcher.map_or(Ok(()), |watcher| watcher(path, operation()))
}
