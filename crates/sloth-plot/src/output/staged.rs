//! A regular file that has another name until it is complete.
//!
//! What a power cut can leave follows from the order of the syncs:
//!
//! 1. The record and both names are durable before the first piece is written.
//! 2. Pieces are durable before the record counts them.
//! 3. The whole file is durable before it is renamed, and the rename before the record goes.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::record::{self, Record, RecordFile};
use crate::error::{Error, Result};
use crate::storage::disk::DiskFile;
use crate::storage::{folder, sys};

pub(crate) const PARTIAL_SUFFIX: &str = ".sloth-partial";
pub(crate) const RECORD_SUFFIX: &str = ".sloth-resume";

/// Where a staged file goes, and who may read it.
pub(super) struct Destination {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) may_replace: bool,
    pub(super) replaces: Option<Metadata>,
    /// The file is no more open to others than these.
    pub(super) inputs: Vec<Metadata>,
}

/// The unfinished file, locked against other runs, and its record.
pub(super) struct Staged {
    destination: Destination,
    /// `None` once it is published or abandoned.
    partial: Option<Arc<DiskFile>>,
    state: State,
}

enum State {
    /// The file was just made.
    New,
    /// An earlier run left the file, with or without a record.
    Found(Option<Record>),
    /// This run writes it.
    Begun(RecordFile, Record),
}

impl Staged {
    pub(super) fn open(destination: Destination) -> Result<Self> {
        let (partial, is_new) = destination.claim()?;
        let record = record::read(&destination.record_path());
        let mut staged = Self { destination, partial: Some(partial), state: State::New };
        if !is_new {
            // Before any error, so that the file is kept.
            staged.state = State::Found(None);
            staged.state = State::Found(record.map_err(staged.failed())?);
        }
        Ok(staged)
    }

    pub(super) fn path(&self) -> &Path {
        &self.destination.path
    }

    fn failed(&self) -> impl Fn(io::Error) -> Error {
        Error::writing(&self.destination.name)
    }

    fn partial(&self) -> Result<&Arc<DiskFile>> {
        self.partial.as_ref().ok_or(Error::Stopped)
    }

    /// The file and record of an earlier run, unless they are known to hold no work.
    pub(super) fn earlier(&self) -> Option<(Arc<DiskFile>, Option<Record>)> {
        let (State::Found(record), Some(partial)) = (&self.state, &self.partial) else {
            return None;
        };
        let holds_work = match record {
            Some(record) => record.pieces > 0,
            None => !partial.size().is_ok_and(|size| size == 0),
        };
        holds_work.then(|| (Arc::clone(partial), record.clone()))
    }

    /// Replaces an earlier run's file with an empty one, so that nothing of it stays, not even
    /// its owner.
    pub(super) fn start_over(&mut self) -> Result<Arc<DiskFile>> {
        if !matches!(self.state, State::New) {
            self.remove().map_err(self.failed())?;
            let (partial, is_new) = self.destination.claim()?;
            if !is_new {
                return Err(Error::Busy { name: self.destination.name.clone() });
            }
            (self.partial, self.state) = (Some(partial), State::New);
        }
        self.partial().cloned()
    }

    /// Starts the record. The pieces that it counts must be durable.
    pub(super) fn begin(&mut self, record: Record) -> Result<()> {
        let partial = self.own_partial()?;
        // A file system without owners and permissions is no reason to refuse the work.
        let Destination { replaces, .. } = &self.destination;
        let _ = sys::inherit_access(partial.file(), replaces.as_ref(), &self.destination.like());
        let path = self.destination.record_path();
        let file = RecordFile::open(&path, &record).map_err(self.failed())?;
        let is_resumable = record.job.is_some();
        let synced = match is_resumable {
            true => file.disk.sync().and_then(|()| folder::sync_names(&path)),
            false => Ok(()),
        };
        self.state = State::Begun(file, record);
        synced.map_err(self.failed())
    }

    /// The unfinished file, if its name still leads to it.
    fn own_partial(&self) -> Result<Arc<DiskFile>> {
        let partial = self.partial()?;
        if !folder::leads_to(partial.path(), partial.file()).map_err(self.failed())? {
            return Err(Error::Disturbed { name: partial.path().display().to_string() });
        }
        Ok(Arc::clone(partial))
    }

    /// Makes the first `pieces` durable, which must have been written.
    pub(super) fn save(&mut self, pieces: u64) -> Result<()> {
        let partial = self.own_partial()?;
        let State::Begun(file, record) = &mut self.state else { return Ok(()) };
        if pieces > record.pieces {
            let further = Record { pieces, ..record.clone() };
            let saved = partial.sync().and_then(|()| file.write(&further));
            saved
                .and_then(|()| file.disk.sync())
                .map_err(Error::writing(&self.destination.name))?;
            *record = further;
        }
        Ok(())
    }

    /// Gives the file its name, if it is still `size` bytes long. It must be durable.
    pub(super) fn publish(&mut self, size: u64) -> Result<()> {
        let partial = self.own_partial()?;
        let Destination { path, may_replace, .. } = &self.destination;
        if partial.size().map_err(self.failed())? != size {
            return Err(Error::Disturbed { name: partial.path().display().to_string() });
        }
        if !may_replace && path.exists() {
            return Err(self.failed()(io::Error::other(
                "another program has created it meanwhile",
            )));
        }
        folder::rename(partial.path(), path).map_err(self.failed())?;
        self.partial = None;
        folder::sync_names(path).map_err(self.failed())?;
        // A record without its unfinished file is ignored.
        let _ = self.remove_record(&partial);
        Ok(())
    }

    /// Ends the run. Returns the pieces that are kept for another, after saving those `written`.
    pub(super) fn abandon(&mut self, written: u64) -> u64 {
        // A failure is being reported already. What was saved before it still counts.
        let _ = self.save(written);
        let kept = match &self.state {
            State::Begun(_, record) if self.own_partial().is_ok() => record.pieces,
            _ => 0,
        };
        if kept == 0 && self.earlier().is_none() {
            self.discard();
        }
        self.partial = None;
        kept
    }

    /// Deletes this run's files, as far as that can be done.
    pub(super) fn discard(&mut self) {
        let _ = self.remove();
        self.partial = None;
    }

    fn remove(&mut self) -> io::Result<()> {
        // Windows frees the name only once the file is closed, which is on return.
        let Some(partial) = self.partial.take() else { return Ok(()) };
        if folder::leads_to(partial.path(), partial.file())? {
            folder::remove(partial.path())?;
        }
        self.remove_record(&partial)
    }

    /// Once the unfinished file's name is free, another run may take it and the record with it.
    fn remove_record(&mut self, partial: &DiskFile) -> io::Result<()> {
        self.state = State::New;
        let path = partial.path();
        if path.exists() && !folder::leads_to(path, partial.file())? {
            return Ok(());
        }
        folder::remove(&self.destination.record_path())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.abandon(0);
    }
}

impl Destination {
    fn record_path(&self) -> PathBuf {
        folder::beside(&self.path, RECORD_SUFFIX)
    }

    fn like(&self) -> Vec<&Metadata> {
        self.inputs.iter().chain(&self.replaces).collect()
    }

    /// Opens and locks the unfinished file, and says whether it is new.
    fn claim(&self) -> Result<(Arc<DiskFile>, bool)> {
        let (path, failed) =
            (folder::beside(&self.path, PARTIAL_SUFFIX), Error::writing(&self.name));
        let (file, is_new) = match folder::create(&path, sys::creation_options(&self.like())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                (File::options().read(true).write(true).open(&path).map_err(&failed)?, false)
            }
            created => (created.map_err(&failed)?, true),
        };
        lock(&file, &self.name)?;
        // The run that held the lock may have renamed the file just before letting go.
        match folder::leads_to(&path, &file) {
            Ok(true) => Ok((Arc::new(DiskFile::new(file, &path, true).map_err(failed)?), is_new)),
            Ok(false) => Err(Error::Busy { name: self.name.clone() }),
            Err(error) => {
                if is_new {
                    let _ = fs::remove_file(&path);
                }
                Err(failed(error))
            }
        }
    }
}

/// Keeps other runs from writing `file` while it is open.
pub(crate) fn lock(file: &File, name: &str) -> Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::Busy { name: name.into() }),
        // A file system without locks is no reason to refuse the work.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}
