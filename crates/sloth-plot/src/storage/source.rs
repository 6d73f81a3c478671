//! What is read: a file, a disk or a stream.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::disk::{DiskFile, Via};
use super::pump::Pump;
use super::stamp::Stamp;
use super::stream::Stream;
use super::sys::{self, Kind};
use crate::error::{Error, Result};
use crate::format::bytes_in;
use crate::threads::lock;

/// Fills a buffer with the bytes at an offset.
type Compute = dyn Fn(u64, &mut [u8]) -> Result<()> + Send + Sync;

/// Named bytes to read. Clones share them, so a stream's clones use each other's bytes up.
#[derive(Clone)]
pub struct Source {
    name: String,
    access: Access,
}

#[derive(Clone)]
enum Access {
    Positioned(Positioned),
    Stream { stream: Arc<Mutex<Stream>>, cancelled: Arc<AtomicBool> },
}

#[derive(Clone)]
struct Positioned {
    content: Content,
    span: Range<u64>,
    /// Of the file as of opening. A device has none.
    stamp: Option<Stamp>,
}

#[derive(Clone)]
enum Content {
    Stored(Arc<DiskFile>),
    /// With the file that it is computed from, if there is one.
    Computed(Arc<Compute>, Option<Arc<DiskFile>>),
}

impl Source {
    /// Opens a file, a block device, a FIFO or the like.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
        match File::open(path) {
            Err(_) if path.is_dir() => Err(Error::Folder { name }),
            file => Self::from_file(&name, file.map_err(Error::opening(&name))?, path),
        }
    }

    /// Standard input, from where it now stands.
    pub fn stdin() -> Result<Self> {
        let name = "standard input";
        let file = sys::unbuffered(io::stdin()).map_err(Error::opening(name))?;
        Self::from_file(name, file, Path::new(sys::STDIN_PATH))
    }

    /// Bytes that can be read only once, in order. A thread of its own reads them, and is left
    /// behind if the run fails while `reader` blocks.
    pub fn stream(name: impl Into<String>, reader: impl Read + Send + 'static) -> Result<Self> {
        Ok(Self::patient(name.into(), Box::new(Pump::start(reader).map_err(Error::Thread)?)))
    }

    /// `size` bytes that `compute` gives for any offset, on many threads at once.
    pub fn computed(
        name: impl Into<String>,
        size: u64,
        compute: impl Fn(u64, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let content = Content::Computed(Arc::new(compute), None);
        Self {
            name: name.into(),
            access: Access::Positioned(Positioned { content, span: 0..size, stamp: None }),
        }
    }

    /// `reader` must not block for long.
    fn patient(name: String, reader: Box<dyn Read + Send>) -> Self {
        let cancelled = Arc::new(AtomicBool::new(false));
        let stream = Arc::new(Mutex::new(Stream::new(reader, Arc::clone(&cancelled))));
        Self { name, access: Access::Stream { stream, cancelled } }
    }

    fn from_file(name: &str, mut file: File, path: &Path) -> Result<Self> {
        let failed = Error::opening(name);
        let kind = sys::kind(&file).map_err(&failed)?;
        if kind == Kind::Folder {
            return Err(Error::Folder { name: name.into() });
        }
        if kind != Kind::Stream
            && let Ok(start) = file.stream_position()
        {
            let disk = DiskFile::new(file.try_clone().map_err(&failed)?, path, false);
            let source = Self::of_disk(name, Arc::new(disk.map_err(&failed)?))?;
            if source.ends_where_it_says() {
                return Ok(source.narrowed(start..u64::MAX));
            }
            file.seek(io::SeekFrom::Start(start)).map_err(&failed)?;
        }
        Ok(Self::patient(name.into(), sys::patient_reader(file).map_err(&failed)?))
    }

    /// All that `disk` holds now.
    pub(crate) fn of_disk(name: &str, disk: Arc<DiskFile>) -> Result<Self> {
        let stamp = stamp_of(&disk).map_err(Error::opening(name))?;
        let size = stamp.map_or_else(|| disk.size(), |stamp| Ok(stamp.size()));
        let span = 0..size.map_err(Error::opening(name))?;
        let access = Access::Positioned(Positioned { content: Content::Stored(disk), span, stamp });
        Ok(Self { name: name.into(), access })
    }

    /// Files under /proc and /sys, and on some shares, state sizes that they do not have.
    fn ends_where_it_says(&self) -> bool {
        let Some((disk, size)) = self.stored().zip(self.size()) else { return false };
        let last = size.saturating_sub(1);
        match disk.read_at(last, &mut [0; 2], Via::Cache) {
            Ok(count) => last + count as u64 == size,
            Err(error) => sys::is_bad_sector(&error),
        }
    }

    /// The name that errors use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size in bytes, or `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        self.positioned().map(|file| file.span.end - file.span.start)
    }

    /// Only these 4096-byte pieces. A stream cannot be cut up.
    pub fn part(&self, pieces: Range<u64>) -> Result<Self> {
        self.size_for("a shard")?;
        Ok(self.clone().narrowed(bytes_in(pieces.start)..bytes_in(pieces.end)))
    }

    /// Only these bytes, unless this is a stream.
    pub(crate) fn narrowed(mut self, part: Range<u64>) -> Self {
        if let Access::Positioned(Positioned { span, .. }) = &mut self.access {
            let within = |offset: u64| span.start.saturating_add(offset).min(span.end);
            *span = within(part.start)..within(part.end.max(part.start));
        }
        self
    }

    /// This source, noted as being computed from `origin`, whose changes are then its own.
    pub(crate) fn derived_from(mut self, origin: &Self) -> Self {
        if let Access::Positioned(Positioned {
            content: Content::Computed(_, disk), stamp, ..
        }) = &mut self.access
        {
            (*disk, *stamp) = (origin.disk().cloned(), origin.stamp());
        }
        self
    }

    /// The size, which `purpose` cannot do without.
    pub(crate) fn size_for(&self, purpose: &'static str) -> Result<u64> {
        self.size().ok_or_else(|| Error::Stream { name: self.name.clone(), purpose })
    }

    fn positioned(&self) -> Option<&Positioned> {
        match &self.access {
            Access::Positioned(file) => Some(file),
            Access::Stream { .. } => None,
        }
    }

    /// Runs `action` if this is a stream.
    fn on_stream<T>(&self, action: impl FnOnce(&mut Stream) -> T) -> Option<T> {
        match &self.access {
            Access::Positioned(_) => None,
            Access::Stream { stream, .. } => Some(action(&mut lock(stream))),
        }
    }

    /// The file that the bytes are in, or are computed from.
    pub(crate) fn disk(&self) -> Option<&Arc<DiskFile>> {
        match &self.positioned()?.content {
            Content::Stored(disk) => Some(disk),
            Content::Computed(_, disk) => disk.as_ref(),
        }
    }

    fn stored(&self) -> Option<&DiskFile> {
        match &self.positioned()?.content {
            Content::Stored(disk) => Some(disk),
            Content::Computed(..) => None,
        }
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.positioned().is_none()
    }

    /// Whether this is a block device, which goes on after what was written to it.
    pub(crate) fn is_device(&self) -> bool {
        self.stored().is_some_and(DiskFile::is_device)
    }

    /// Whether reading is mostly waiting for a disk.
    pub(crate) fn waits_for_disk(&self) -> bool {
        self.stored().is_some_and(|disk| !disk.is_in_memory())
    }

    /// Fills `buffer` from `offset` and returns the count, which is short only at the end.
    /// A stream is used up to there.
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8], via: Via) -> Result<usize> {
        let Some(Positioned { content, span, .. }) = self.positioned() else {
            return self.read_until(offset, buffer, None);
        };
        let start = span.start.saturating_add(offset).min(span.end);
        let count = (span.end - start).min(buffer.len() as u64) as usize;
        if count == 0 {
            return Ok(0);
        }
        let disk = match content {
            Content::Stored(disk) => disk,
            Content::Computed(compute, _) => {
                return compute(start, &mut buffer[..count]).map(|()| count);
            }
        };
        match disk.read_at(start, &mut buffer[..count], via) {
            Ok(read) if read < count => Err(self.changed()),
            read => read.map_err(self.failed_at(offset)),
        }
    }

    /// [`read_at`](Self::read_at) for a stream, which is also short once `deadline` has passed.
    pub(crate) fn read_until(
        &self,
        offset: u64,
        buffer: &mut [u8],
        deadline: Option<Instant>,
    ) -> Result<usize> {
        let read = self.on_stream(|stream| stream.read_at(offset, buffer, deadline));
        read.expect("this is a stream").map_err(self.failed_at(offset))
    }

    /// Reads from the medium and uses nothing up. What a stream has lost reads as zeros.
    pub(crate) fn peek_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        match self.on_stream(|stream| stream.peek_at(offset, buffer)) {
            Some(read) => read.map_err(self.failed_at(offset)),
            None => self.read_at(offset, buffer, Via::Medium),
        }
    }

    /// Gives a stream back the last `bytes` that were read.
    pub(crate) fn unread(&self, bytes: &[u8]) {
        self.on_stream(|stream| stream.unread(bytes));
    }

    /// Lets a stream forget all before `offset`.
    pub(crate) fn release(&self, offset: u64) -> Result<()> {
        let skipped = self.on_stream(|stream| stream.skip_to(offset));
        skipped.unwrap_or(Ok(())).map_err(self.failed_at(offset))
    }

    /// The lowest offset that can still be read.
    pub(crate) fn position(&self) -> u64 {
        self.on_stream(|stream| stream.position()).unwrap_or(0)
    }

    /// The bytes known to exist: the size of a file, or how far a stream has been read.
    pub(crate) fn seen(&self) -> u64 {
        self.size().or_else(|| self.on_stream(|stream| stream.seen())).unwrap_or(0)
    }

    /// Whether there are more than `size` bytes. This may use a stream up to there.
    pub(crate) fn exceeds(&self, size: u64) -> Result<bool> {
        if self.is_stream() && self.seen() <= size {
            self.release(size)?;
            self.peek_at(size, &mut [0])?;
        }
        Ok(self.seen() > size)
    }

    /// Lets a stream give `bytes` at `offset` once more, from a nameless file in `folder`.
    pub(crate) fn set_aside(&self, offset: u64, bytes: &[u8], folder: &Path) -> Result<()> {
        let stored = self.on_stream(|stream| {
            let file = match &mut stream.set_aside {
                Some(file) => file,
                none => {
                    let file = tempfile::tempfile_in(folder)?;
                    none.insert(DiskFile::new(file, &PathBuf::new(), true)?)
                }
            };
            file.write_at(offset, &[bytes])
        });
        stored.unwrap_or(Ok(())).map_err(Error::writing("a temporary file"))
    }

    /// Makes a stream's reads fail from now on, including one that is waiting.
    pub(crate) fn cancel(&self) {
        if let Access::Stream { cancelled, .. } = &self.access {
            cancelled.store(true, Relaxed);
        }
    }

    /// The stamp as of opening, if this is a regular file.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        self.positioned().and_then(|file| file.stamp)
    }

    /// The stamp now. Another size is a change for certain, and an error.
    pub(super) fn present_stamp(&self) -> Result<Option<Stamp>> {
        let Some(disk) = self.disk() else { return Ok(None) };
        let now = stamp_of(disk).map_err(self.failed_at(0))?;
        if now.map(|now| now.size()) != self.stamp().map(|then| then.size()) {
            return Err(self.changed());
        }
        Ok(now)
    }

    pub(crate) fn changed(&self) -> Error {
        Error::Changed { name: self.name.clone() }
    }

    fn failed_at(&self, offset: u64) -> impl Fn(io::Error) -> Error {
        move |cause| match cause.downcast::<Error>() {
            Ok(own) => own,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => Error::Stopped,
            Err(cause) => Error::Read { name: self.name.clone(), offset, cause },
        }
    }
}

fn stamp_of(disk: &DiskFile) -> io::Result<Option<Stamp>> {
    if disk.is_device() { Ok(None) } else { Ok(Some(Stamp::of(&disk.file().metadata()?))) }
}
