//! The private folder, and the names of the files in it.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::entry::{Damage, Entry};
use crate::key::Key;
use crate::private;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Folder(PathBuf);

/// A file whose name shows that the cache made it: `KEY.EXTENSION` or `KEY.TAG.EXTENSION`.
pub(crate) struct OwnFile {
    pub(crate) path: PathBuf,
    pub(crate) key: Key,
    pub(crate) kind: ItemKind,
}

/// What a file of the cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ItemKind {
    /// A program's binary.
    Program,
    /// A measured score.
    Score,
    /// The record of a set-up that killed or hung its process.
    Crash,
    /// A file that is being written, or whose writer was killed.
    Unfinished,
}

impl fmt::Display for ItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Program => "program",
            Self::Score => "score",
            Self::Crash => "crash",
            Self::Unfinished => "unfinished",
        })
    }
}

impl ItemKind {
    const ALL: [Self; 4] = [Self::Program, Self::Score, Self::Crash, Self::Unfinished];

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Score => "score",
            Self::Crash => "setup",
            Self::Unfinished => "unfinished",
        }
    }
}

impl Folder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn file(&self, key: Key, kind: ItemKind) -> PathBuf {
        self.0.join(format!("{key}.{}", kind.extension()))
    }

    /// A new file under a random name, removed on drop unless it is persisted.
    pub(crate) fn temporary(&self, key: Key) -> io::Result<NamedTempFile> {
        self.make_private()?;
        let (prefix, suffix) =
            (format!("{key}."), format!(".{}", ItemKind::Unfinished.extension()));
        tempfile::Builder::new().prefix(&prefix).suffix(&suffix).tempfile_in(&self.0)
    }

    /// Replaces an entry in one step. It is not synced: after a power cut the checksum fails.
    pub(crate) fn write(&self, key: Key, kind: ItemKind, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.temporary(key)?;
        file.write_all(bytes)?;
        file.persist(self.file(key, kind))?;
        Ok(())
    }

    /// The cache's own files; none if the folder does not exist.
    pub(crate) fn own_files(&self) -> io::Result<Vec<OwnFile>> {
        let listing = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        let recognise = |item: fs::DirEntry| {
            let name = item.file_name().into_string().ok()?;
            let key = Key::parse(name.split_once('.')?.0)?;
            let extension = name.rsplit_once('.')?.1;
            let kind = ItemKind::ALL.into_iter().find(|kind| kind.extension() == extension)?;
            item.file_type().ok()?.is_file().then(|| OwnFile { path: item.path(), key, kind })
        };
        Ok(listing.flatten().filter_map(recognise).collect())
    }

    pub(crate) fn make_private(&self) -> io::Result<()> {
        private::create_folder(&self.0)
    }
}

/// Reads and checks an entry, without a lock. `None` if there is no file to read.
pub(crate) fn read(path: &Path, key: Key) -> Option<Result<Entry, Damage>> {
    // Opening a pipe would block.
    let file = fs::metadata(path).ok()?.is_file().then(|| File::open(path))?.ok()?;
    let metadata = file.metadata().ok()?;
    Some(private::check(path, &metadata).and_then(|()| Entry::decode(file, metadata.len(), key)))
}
