//! Where results go, and how they are made durable.

pub(crate) mod overlap;
pub(crate) mod record;
pub(crate) mod staged;
pub(crate) mod target;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use self::record::Record;
use self::staged::Staged;
pub use self::target::Existing;
use self::target::Target;
use crate::error::{Error, Result};
use crate::format::bytes_in;
use crate::storage::disk::DiskFile;
use crate::storage::folder;
use crate::storage::sink::Sink;
use crate::storage::source::Source;
use crate::storage::sys;
use crate::threads::lock;

/// Where a plot or its decoding goes.
///
/// A regular file is written under another name, and appears only at [`commit`](Self::commit),
/// complete and durable. Without that, it is deleted when the last clone is dropped, unless it
/// holds work that can be resumed. Disks and streams are written in place.
#[derive(Clone)]
pub struct Output(Arc<Shared>);

struct Shared {
    name: String,
    existing: Existing,
    target: Target,
    /// Whole pieces at the start of a plot that have been written.
    written: AtomicU64,
    completion: Mutex<Option<Completion>>,
}

#[derive(Clone, Copy)]
enum Completion {
    /// So many bytes were written and are durable.
    Written(u64),
    /// The file at the path is what was wanted.
    AlreadyThere,
}

/// What an earlier run left in an output that may be resumed.
pub(crate) enum Earlier {
    /// An unfinished file or a disk, with the record if there is one.
    Unfinished(Arc<DiskFile>, Option<Record>),
    Finished(PathBuf),
}

impl Output {
    /// Opens `path`, unless it is one of `inputs`, another run is writing it, or it holds
    /// something that `existing` does not allow for. Nothing is changed until writing begins.
    ///
    /// A symbolic link stays, and its target is written. A new file is no more readable to
    /// others than the inputs, and takes the owner of the file that it replaces.
    pub fn create(path: impl AsRef<Path>, existing: Existing, inputs: &[&Source]) -> Result<Self> {
        Self::open(path.as_ref(), existing, inputs, inputs)
    }

    /// [`create`](Self::create), but a regular file at `path` may be `old`, which then stays
    /// whole until it is replaced.
    pub fn create_over(
        path: impl AsRef<Path>,
        existing: Existing,
        old: &Source,
        others: &[&Source],
    ) -> Result<Self> {
        let inputs = [&[old], others].concat();
        let protected = if existing.replace { others } else { &inputs };
        Self::open(path.as_ref(), existing, &inputs, protected)
    }

    /// Standard output, unless it is a terminal or one of `inputs`.
    pub fn stdout(inputs: &[&Source]) -> Result<Self> {
        let name = "standard output";
        let file = sys::unbuffered(io::stdout()).map_err(Error::writing(name))?;
        let target = Target::in_order(name, file, Existing::default(), inputs)?;
        Ok(Self::new(name, Existing::default(), target))
    }

    /// Anything that takes bytes in order.
    pub fn stream(name: &str, writer: impl Write + Send + 'static) -> Self {
        Self::new(name, Existing::default(), Target::Stream(Arc::new(Mutex::new(Box::new(writer)))))
    }

    fn new(name: &str, existing: Existing, target: Target) -> Self {
        let (written, completion) = Default::default();
        Self(Arc::new(Shared { name: name.into(), existing, target, written, completion }))
    }

    fn open(
        path: &Path,
        existing: Existing,
        inputs: &[&Source],
        protected: &[&Source],
    ) -> Result<Self> {
        let target = Target::open(path, existing, inputs, protected)?;
        Ok(Self::new(&path.display().to_string(), existing, target))
    }

    /// The name that errors use.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Gives a file that was written to its end its name. Until then, whatever had that name is
    /// untouched, so a caller can still decide that the input was not to be trusted.
    pub fn commit(&self) -> Result<()> {
        let completion = lock(&self.0.completion).ok_or(Error::Stopped)?;
        let publish = |staged: &mut Staged| match completion {
            Completion::Written(size) => staged.publish(size),
            Completion::AlreadyThere => {
                staged.discard();
                // The run that renamed it may have been killed before this sync.
                folder::sync_names(staged.path()).map_err(Error::writing(self.name()))
            }
        };
        self.on_staged(publish).unwrap_or(Ok(()))
    }

    /// Gives the run up, from any thread. Returns the bytes of input that a later run can resume
    /// after, having made them durable. If there are none, this run's files are deleted.
    pub fn abandon(&self) -> u64 {
        let written = self.0.written.load(SeqCst);
        bytes_in(self.on_staged(|staged| staged.abandon(written)).unwrap_or(0))
    }

    fn on_staged<T>(&self, action: impl FnOnce(&mut Staged) -> T) -> Option<T> {
        match &self.0.target {
            Target::Staged(staged) => Some(action(&mut lock(staged))),
            Target::Device(_) | Target::Stream(_) => None,
        }
    }

    pub(crate) fn may_replace(&self) -> bool {
        self.0.existing.replace
    }

    /// Whether progress is recorded for a later run.
    pub(crate) fn has_record(&self) -> bool {
        matches!(self.0.target, Target::Staged(_))
    }

    /// What there is to resume, if that was asked for.
    pub(crate) fn earlier(&self) -> Option<Earlier> {
        match &self.0.target {
            _ if !self.0.existing.resume => None,
            Target::Staged(staged) => {
                let staged = lock(staged);
                match staged.earlier() {
                    Some((disk, record)) => Some(Earlier::Unfinished(disk, record)),
                    None => staged.path().exists().then(|| Earlier::Finished(staged.path().into())),
                }
            }
            Target::Device(disk) => Some(Earlier::Unfinished(Arc::clone(disk), None)),
            Target::Stream(_) => None,
        }
    }

    /// Starts from nothing, with room for `size` bytes if that is known.
    pub(crate) fn start(&self, size: Option<u64>, record: Record) -> Result<Sink> {
        match &self.0.target {
            Target::Staged(staged) => {
                let mut staged = lock(staged);
                let sink = Sink::disk(self.name(), staged.start_over()?, size)?;
                staged.begin(record).map(|()| sink)
            }
            Target::Device(disk) => Sink::disk(self.name(), Arc::clone(disk), size),
            Target::Stream(writer) => Ok(Sink::stream(self.name(), Arc::clone(writer))),
        }
    }

    /// [`start`](Self::start) for work that cannot be resumed.
    pub(crate) fn start_once(&self, size: Option<u64>) -> Result<Sink> {
        if self.earlier().is_some() && !self.may_replace() {
            return Err(Error::Exists { name: self.name().into() });
        }
        self.start(size, Record { job: None, pieces: 0 })
    }

    /// Takes an earlier run's file over. The pieces that `record` counts must be durable.
    pub(crate) fn resume(&self, record: Record) -> Result<()> {
        self.on_staged(|staged| staged.begin(record)).unwrap_or(Ok(()))
    }

    /// Notes that the first `pieces` have been written.
    pub(crate) fn advance(&self, pieces: u64) {
        self.0.written.fetch_max(pieces, SeqCst);
    }

    /// Makes what has been written durable, and records how far that is.
    pub(crate) fn save(&self) -> Result<()> {
        self.on_staged(|staged| staged.save(self.0.written.load(SeqCst))).unwrap_or(Ok(()))
    }

    /// Returns once no [`save`](Self::save) is running.
    pub(crate) fn wait_for_save(&self) {
        self.on_staged(|_| ());
    }

    /// Deletes this run's files.
    pub(crate) fn discard(&self) {
        self.on_staged(Staged::discard);
    }

    /// Ends the output at `size` bytes, makes it durable, and allows the commit.
    pub(crate) fn finish(&self, sink: &Sink, size: u64) -> Result<()> {
        sink.finish(size)?;
        *lock(&self.0.completion) = Some(Completion::Written(size));
        Ok(())
    }

    /// Allows a commit that leaves the finished file as it is.
    pub(crate) fn keep_finished(&self) {
        *lock(&self.0.completion) = Some(Completion::AlreadyThere);
    }
}
