//! Where results go: what a path is, whether it may be written, and how that is made durable.

pub(crate) mod overlap;
pub(crate) mod record;
pub(crate) mod staged;

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use self::record::Record;
use self::staged::{Destination, PARTIAL_SUFFIX, RECORD_SUFFIX, Staged};
use crate::error::{Error, Result};
use crate::format::bytes_in;
use crate::storage::disk::DiskFile;
use crate::storage::folder;
use crate::storage::sink::{SharedWriter, Sink};
use crate::storage::source::Source;
use crate::storage::sys::{self, Kind};
use crate::threads::lock;

/// What may be done with what is already at an output's path. The default refuses it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Existing {
    /// Replace a file, overwrite a disk, or start an unfinished plot over.
    pub replace: bool,
    /// Continue an unfinished plot, and accept a finished one if it is the plot that is wanted.
    pub resume: bool,
}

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

enum Target {
    Staged(Box<Mutex<Staged>>),
    Device(Arc<DiskFile>),
    Stream(SharedWriter),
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
        Self::in_order(name, file, Existing::default(), inputs)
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
        let name = &path.display().to_string();
        let failed = Error::writing(name);
        let kind = match sys::kind_at(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            kind => Some(kind.map_err(&failed)?),
        };
        if kind == Some(Kind::Folder) || name.ends_with(std::path::is_separator) {
            return Err(Error::Folder { name: name.into() });
        }
        let refuse_unless = |allowed| match allowed {
            true => Ok(()),
            false => Err(Error::Exists { name: name.into() }),
        };
        match (kind, follow_links(path).map_err(&failed)?) {
            (Some(Kind::Device), _) => {
                let file = File::options().read(true).write(true).open(path).map_err(&failed)?;
                if sys::kind(&file).map_err(&failed)? != Kind::Device {
                    refuse_unless(existing.replace)?;
                    return Self::in_order(name, file, existing, inputs);
                }
                overlap::refuse_file(name, &file, inputs)?;
                refuse_unless(existing.replace || existing.resume)?;
                staged::lock(&file, name)?;
                let disk = DiskFile::new(file, path, true).map_err(&failed)?;
                Ok(Self::new(name, existing, Target::Device(Arc::new(disk))))
            }
            (Some(Kind::Stream), _) | (_, None) => {
                let file = File::options().write(true).open(path).map_err(&failed)?;
                let output =
                    Self::in_order(name, file.try_clone().map_err(&failed)?, existing, inputs)?;
                if kind == Some(Kind::Regular) && file.metadata().map_err(&failed)?.len() > 0 {
                    refuse_unless(existing.replace)?;
                    file.set_len(0).map_err(&failed)?;
                }
                Ok(output)
            }
            (_, Some(path)) => {
                overlap::refuse_path(&path, protected)?;
                refuse_unless(kind.is_none() || existing.replace || existing.resume)?;
                Self::staged(name, path, existing, inputs)
            }
        }
    }

    fn in_order(name: &str, file: File, existing: Existing, inputs: &[&Source]) -> Result<Self> {
        if file.is_terminal() {
            return Err(Error::Terminal);
        }
        if existing.resume {
            return Err(Error::Stream { name: name.into(), purpose: "resuming" });
        }
        if sys::kind(&file).map_err(Error::writing(name))? != Kind::Stream {
            overlap::refuse_file(name, &file, inputs)?;
        }
        let writer = Arc::new(Mutex::new(sys::patient_writer(file)));
        Ok(Self::new(name, existing, Target::Stream(writer)))
    }

    fn staged(name: &str, path: PathBuf, existing: Existing, inputs: &[&Source]) -> Result<Self> {
        let failed = Error::writing(name);
        for suffix in [PARTIAL_SUFFIX, RECORD_SUFFIX] {
            let beside = folder::beside(&path, suffix);
            if fs::symlink_metadata(&beside).is_ok_and(|found| !found.is_file()) {
                return Err(Error::InTheWay { name: beside.display().to_string() });
            }
            overlap::refuse_path(&beside, inputs)?;
        }
        let replaces = fs::metadata(&path).ok();
        if let Some(old) = replaces.as_ref().filter(|_| existing.replace) {
            let folder = fs::metadata(folder::of(&path)).map_err(&failed)?;
            if let Some(why) = sys::why_irreplaceable(&path, old, &folder) {
                return Err(Error::Irreplaceable { name: name.into(), why });
            }
        }
        let is_taken = replaces.is_some() && !existing.replace;
        let disks = inputs.iter().filter_map(|input| input.disk());
        let inputs = disks.map(|disk| disk.file().metadata()).collect::<io::Result<_>>();
        let (inputs, may_replace) = (inputs.map_err(&failed)?, existing.replace);
        let staged =
            Staged::open(Destination { name: name.into(), path, may_replace, replaces, inputs })?;
        if staged.earlier().is_some() && is_taken {
            return Err(Error::Exists { name: name.into() });
        }
        if staged.earlier().is_some() && !existing.replace && !existing.resume {
            return Err(Error::Unfinished { name: name.into() });
        }
        Ok(Self::new(name, existing, Target::Staged(Box::new(Mutex::new(staged)))))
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

/// Where a symbolic link leads, even if nothing is there yet. `None` for an open descriptor, which
/// must be written through. The caller has ruled out a loop.
pub(crate) fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    loop {
        if sys::lists_descriptors(&folder::of(&path)) {
            return Ok(None);
        }
        if !path.is_symlink() {
            return Ok(Some(path));
        }
        path = path.with_file_name("").join(fs::read_link(&path)?);
    }
}
