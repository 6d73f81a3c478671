//! The one path by which bytes are written.

use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::disk::{self, DEPTH, DiskFile};
use super::memory::{Aligned, AlignedPage};
use super::sys;
use crate::error::{Error, Result};

/// The most by which a file's length is set ahead of its writes.
const MOST_AHEAD: u64 = 256 << 20;
const ZEROS_CHUNK: usize = 1 << 20;

pub(crate) type SharedWriter = Arc<Mutex<Box<dyn Write + Send>>>;

/// Parts that are written end to end, in one call.
pub(crate) struct Extent<'a> {
    pub(crate) offset: u64,
    pub(crate) parts: Vec<Part<'a>>,
}

pub(crate) enum Part<'a> {
    Borrowed(&'a [u8]),
    Page(Box<AlignedPage>),
    /// A stretch of a buffer, which its owner may use again once this is dropped.
    Shared(Arc<Aligned>, Range<usize>),
}

impl Part<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Page(page) => &page.0,
            Self::Shared(buffer, stretch) => &buffer[stretch.clone()],
        }
    }
}

/// A file or disk, which threads write at once, or a stream, which takes each byte in order.
pub(crate) struct Sink {
    name: String,
    target: Target,
}

enum Target {
    Disk(Arc<DiskFile>, Mutex<Lengths>),
    Stream(SharedWriter),
}

struct Lengths {
    /// The file is known to be at least this long.
    reached: u64,
    /// The length may be set ahead up to here, where the space that was set aside ends.
    reserved: u64,
}

impl Sink {
    pub(crate) fn stream(name: &str, writer: SharedWriter) -> Self {
        Self { name: name.into(), target: Target::Stream(writer) }
    }

    /// Reserves room for `size` bytes in all, or refuses with the figures.
    pub(crate) fn disk(name: &str, disk: Arc<DiskFile>, size: Option<u64>) -> Result<Self> {
        let reserved = size.map_or(Ok(0), |size| reserve(name, &disk, size))?;
        let reached = disk.size().map_err(Error::writing(name))?;
        let lengths = Mutex::new(Lengths { reached, reserved });
        Ok(Self { name: name.into(), target: Target::Disk(disk, lengths) })
    }

    pub(crate) fn file(&self) -> Option<&Arc<DiskFile>> {
        match &self.target {
            Target::Disk(disk, _) => Some(disk),
            Target::Stream(_) => None,
        }
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.file().is_none()
    }

    /// Whether writing is mostly waiting for a disk.
    pub(crate) fn waits_for_disk(&self) -> bool {
        self.file().is_some_and(|disk| !disk.is_in_memory())
    }

    /// How many writes should be in flight.
    pub(crate) fn depth(&self) -> usize {
        if self.waits_for_disk() { DEPTH } else { 1 }
    }

    pub(crate) fn write(&self, extents: &[Extent]) -> Result<()> {
        extents.iter().try_for_each(|Extent { offset, parts }| {
            self.write_at(*offset, &parts.iter().map(Part::bytes).collect::<Vec<_>>())
        })
    }

    /// Writes `parts` end to end from `offset`. A stream must have got just that far.
    pub(crate) fn write_at(&self, offset: u64, parts: &[&[u8]]) -> Result<()> {
        let failed = Error::writing(&self.name);
        match &self.target {
            Target::Stream(writer) => {
                let mut writer = writer.lock().unwrap();
                disk::write_parts(parts, |slices| writer.write_vectored(slices)).map_err(failed)
            }
            Target::Disk(disk, lengths) => {
                let end = offset + disk::total_size(parts) as u64;
                self.extend(disk, &mut lengths.lock().unwrap(), end)?;
                disk.write_at(offset, parts).map_err(failed)?;
                if end > offset {
                    let reached = &mut lengths.lock().unwrap().reached;
                    *reached = end.max(*reached);
                }
                Ok(())
            }
        }
    }

    /// Writes that lengthen a file take turns, so its length runs ahead of them into the reserved
    /// space. It stays near enough to show how far the work has got.
    fn extend(&self, disk: &DiskFile, lengths: &mut Lengths, end: u64) -> Result<()> {
        self.check_length(disk, lengths)?;
        if end > lengths.reserved {
            // This write lengthens the file itself. Setting the length from now on could cut it.
            lengths.reserved = 0;
        } else if lengths.reached < end {
            let length = lengths.reserved.min(end + (end / 2).min(MOST_AHEAD));
            disk.set_length(length).map_err(Error::writing(&self.name))?;
            lengths.reached = length;
        }
        Ok(())
    }

    /// A later write would hide that another program has cut the file, and leave a hole.
    fn check_length(&self, disk: &DiskFile, lengths: &Lengths) -> Result<()> {
        if !disk.is_device() && disk.size().map_err(Error::writing(&self.name))? < lengths.reached {
            return Err(Error::Disturbed { name: disk.path().display().to_string() });
        }
        Ok(())
    }

    /// Makes `stretch`, which nothing has been written to, read as zeros.
    pub(crate) fn write_zeros(&self, stretch: Range<u64>) -> Result<()> {
        if stretch.is_empty() || self.file().is_some_and(|disk| !disk.is_device()) {
            return Ok(());
        }
        let zeros = Aligned::new(ZEROS_CHUNK)?;
        stretch.clone().step_by(ZEROS_CHUNK).try_for_each(|offset| {
            let count = (stretch.end - offset).min(ZEROS_CHUNK as u64) as usize;
            self.write_at(offset, &[&zeros[..count]])
        })
    }

    /// Ends the output at `size` bytes, and makes it durable.
    pub(crate) fn finish(&self, size: u64) -> Result<()> {
        let failed = Error::writing(&self.name);
        match &self.target {
            Target::Stream(writer) => writer.lock().unwrap().flush().map_err(failed),
            Target::Disk(disk, lengths) => {
                let mut lengths = lengths.lock().unwrap();
                self.check_length(disk, &lengths)?;
                if !disk.is_device() && disk.size().map_err(&failed)? != size {
                    disk.set_length(size).map_err(&failed)?;
                }
                lengths.reached = size;
                disk.sync().map_err(failed)
            }
        }
    }
}

/// Returns the length up to which space is set aside.
fn reserve(name: &str, disk: &DiskFile, needed: u64) -> Result<u64> {
    let no_room = |available| Error::NoRoom { name: name.into(), needed, available };
    let present = disk.size().map_err(Error::writing(name))?;
    if disk.is_device() {
        return if needed > present { Err(no_room(present)) } else { Ok(0) };
    }
    if needed <= present {
        return Ok(0);
    }
    if let Some(limit) = sys::file_size_limit().filter(|&limit| needed > limit) {
        return Err(Error::SizeLimit { name: name.into(), needed, limit });
    }
    if let Some(available) = sys::room(disk.file(), disk.path()).filter(|&room| needed > room) {
        return Err(no_room(available));
    }
    // In memory, reserving is half of the work of writing, and would hold all else up.
    if disk.is_in_memory() {
        return Ok(0);
    }
    match sys::reserve(disk.file(), needed) {
        Ok(()) => Ok(needed),
        Err(cause) if sys::is_unsupported(&cause) => Ok(0),
        Err(cause) => Err(Error::Write { name: format!("{needed} bytes to {name}"), cause }),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;
    use crate::storage::folder;
    use crate::storage::probe::{self, Operation};

    #[test]
    fn a_write_past_the_reserved_space_is_not_cut_by_one_within_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("output");
        let file = folder::create(&path, File::options()).unwrap();
        let disk = Arc::new(DiskFile::new(file, &path, true).unwrap());
        // Set here, because not every file system reserves.
        let lengths = Mutex::new(Lengths { reached: 0, reserved: 2 });
        let sink = Arc::new(Sink { name: "output".into(), target: Target::Disk(disk, lengths) });

        // Two more writes come before the first has returned. The last would hide a cut.
        let other = Arc::clone(&sink);
        let _watch = probe::watch(folder.path(), move |_, operation| {
            if let Operation::Wrote(2, _) = operation {
                other.write_at(0, &[b"ab"]).unwrap();
                other.write_at(4, &[b"ef"]).unwrap();
            }
            Ok(())
        });
        sink.write_at(2, &[b"cd"]).unwrap();
        sink.finish(6).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"abcdef");
    }
}
