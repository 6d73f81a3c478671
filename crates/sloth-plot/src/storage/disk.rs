//! A regular file or a block device, which threads read and write at once.
//!
//! Plots are far larger than memory, so their bytes go past the page cache. Where a file system
//! does not allow that, they go through it and are dropped from it.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::memory::{ALIGNMENT, Aligned, is_aligned};
#[cfg(test)]
use super::probe::{self, Operation};
use super::{folder, sys};

/// Transfers in flight that keep a disk busy.
pub(crate) const DEPTH: usize = 6;
/// How far ahead of a cached read the kernel is asked to be, and the most that cached writes
/// leave in memory.
const CACHE_WINDOW: u64 = 64 << 20;

/// Where a read takes its bytes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Via {
    /// The disk itself, whatever is cached.
    Medium,
    /// The page cache, which the kernel fills ahead: for threads that must not wait for a disk.
    Cache,
}

pub(crate) struct DiskFile {
    file: File,
    path: PathBuf,
    writable: bool,
    is_device: bool,
    in_memory: bool,
    /// The same file opened for direct transfers, if it can be.
    direct: OnceLock<Option<File>>,
    /// Some file systems open a file for direct transfers, and then refuse them.
    direct_refused: AtomicBool,
    /// Bytes written through the cache since it was last emptied.
    cached: AtomicU64,
    /// The system reports a lost write once, and later syncs succeed. So that error is kept.
    lost_write: Mutex<Option<Arc<io::Error>>>,
}

impl DiskFile {
    pub(crate) fn new(file: File, path: &Path, writable: bool) -> io::Result<Self> {
        Ok(Self {
            is_device: sys::kind(&file)? == sys::Kind::Device,
            in_memory: sys::is_in_memory(&file),
            file,
            path: path.into(),
            writable,
            direct: OnceLock::new(),
            direct_refused: AtomicBool::new(false),
            cached: AtomicU64::new(0),
            lost_write: Mutex::new(None),
        })
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_device(&self) -> bool {
        self.is_device
    }

    /// Whether the file is on a memory-backed file system, where a transfer is a copy.
    pub(crate) fn is_in_memory(&self) -> bool {
        self.in_memory && !self.is_device
    }

    pub(crate) fn size(&self) -> io::Result<u64> {
        if self.is_device { sys::device_size(&self.file) } else { Ok(self.file.metadata()?.len()) }
    }

    fn direct(&self) -> Option<&File> {
        let open = || {
            let direct = sys::open_direct(&self.path, self.writable).ok();
            let direct =
                direct.filter(|new| folder::is_same_file(new, &self.file).unwrap_or(false));
            if direct.is_none() {
                sys::forget(&self.file, 0..u64::MAX);
            }
            direct
        };
        if self.is_in_memory() || self.direct_refused.load(Relaxed) {
            return None;
        }
        self.direct.get_or_init(open).as_ref()
    }

    /// Runs `transfer` on the direct handle. `None` if it must go through the cache instead.
    fn directly<T>(&self, transfer: impl FnOnce(&File) -> io::Result<T>) -> Option<io::Result<T>> {
        match transfer(self.direct()?) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                self.direct_refused.store(true, Relaxed);
                sys::forget(&self.file, 0..u64::MAX);
                None
            }
            result => Some(result),
        }
    }

    /// Fills `buffer` from `offset`, and returns the count, which is short only at the end.
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8], via: Via) -> io::Result<usize> {
        let end = offset + buffer.len() as u64;
        #[cfg(test)]
        probe::report(&self.path, || Operation::Read(offset..end))?;
        if self.is_in_memory() {
            return read_cached(&self.file, offset, buffer);
        }
        if via == Via::Cache {
            if buffer.len() > ALIGNMENT {
                // A page more, or the small reads between large ones would leave gaps to wait for.
                let ahead = offset + CACHE_WINDOW..end + CACHE_WINDOW + ALIGNMENT as u64;
                sys::read_ahead(&self.file, ahead);
            }
            return read_cached(&self.file, offset, buffer);
        }
        self.directly(|direct| read_direct(direct, offset, buffer)).unwrap_or_else(|| {
            self.forget_behind(offset);
            read_cached(&self.file, offset, buffer)
        })
    }

    /// Drops from the cache what a reader that has got to `offset` has long passed.
    pub(crate) fn forget_behind(&self, offset: u64) {
        // The kernel drops only whole folios, of up to 2 MiB, so the stretches overlap.
        const STRETCH: u64 = 4 << 20;
        if let Some(end) = offset.checked_sub(CACHE_WINDOW).filter(|&end| end > 0) {
            sys::forget(&self.file, end.saturating_sub(STRETCH)..end);
        }
    }

    /// Writes `parts` end to end from `offset`.
    pub(crate) fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        #[cfg(test)]
        probe::report(&self.path, || Operation::Write(offset..offset + total_size(parts) as u64))?;
        let aligned =
            offset.is_multiple_of(ALIGNMENT as u64) && parts.iter().all(|part| is_aligned(part));
        let direct = aligned.then(|| self.directly(|direct| write_direct(direct, offset, parts)));
        direct.flatten().unwrap_or_else(|| self.write_cached(offset, parts))?;
        #[cfg(test)]
        probe::report(&self.path, || Operation::Wrote(offset, parts.concat()))?;
        Ok(())
    }

    fn write_cached(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        write_all(&self.file, offset, parts)?;
        let size = total_size(parts) as u64;
        if !self.is_in_memory() && self.cached.fetch_add(size, Relaxed) + size >= CACHE_WINDOW {
            self.sync()?;
        }
        Ok(())
    }

    pub(crate) fn set_length(&self, length: u64) -> io::Result<()> {
        #[cfg(test)]
        probe::report(&self.path, || Operation::SetLength(length))?;
        self.file.set_len(length)
    }

    /// Makes all that has been written durable. After one failure, every call fails.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let mut lost_write = self.lost_write.lock().unwrap();
        if lost_write.is_none() {
            let cached = self.cached.swap(0, Relaxed);
            *lost_write = self.sync_once().err().map(Arc::new);
            if cached > 0 {
                sys::forget(&self.file, 0..u64::MAX);
            }
        }
        lost_write.clone().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error)))
    }

    fn sync_once(&self) -> io::Result<()> {
        #[cfg(test)]
        probe::report(&self.path, || Operation::Sync)?;
        sys::sync(&self.file)
    }
}

pub(crate) fn total_size(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

fn read_cached(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    read_in_units(file, offset, buffer, 1)
}

fn read_direct(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let lead = (offset % ALIGNMENT as u64) as usize;
    if lead == 0 && is_aligned(buffer) {
        return read_in_units(file, offset, buffer, ALIGNMENT);
    }
    let mut sectors = Aligned::map((lead + buffer.len()).next_multiple_of(ALIGNMENT))?;
    let count = read_in_units(file, offset - lead as u64, &mut sectors, ALIGNMENT)?;
    let count = count.saturating_sub(lead).min(buffer.len());
    buffer[..count].copy_from_slice(&sectors[lead..][..count]);
    Ok(count)
}

/// Reads until `buffer` is full, or until a read gives nothing or ends inside a `unit`.
fn read_in_units(file: &File, offset: u64, buffer: &mut [u8], unit: usize) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() && filled.is_multiple_of(unit) {
        match sys::read_at(file, offset + filled as u64, &mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

fn write_direct(file: &File, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
    match write_all(file, offset, parts) {
        // The kernel cannot transfer from some drivers' pinned memory.
        Err(error) if sys::is_bad_address(&error) => {
            let mut copy = Aligned::map(total_size(parts))?;
            let mut rest = &mut copy[..];
            parts.iter().try_for_each(|part| io::Write::write_all(&mut rest, part))?;
            write_all(file, offset, &[&copy])
        }
        result => result,
    }
}

fn write_all(file: &File, mut offset: u64, parts: &[&[u8]]) -> io::Result<()> {
    write_parts(parts, |slices| {
        let count = sys::write_at(file, offset, slices)?;
        offset += count as u64;
        Ok(count)
    })
}

/// Calls `write` until it has taken all of `parts`.
pub(crate) fn write_parts(
    parts: &[&[u8]],
    mut write: impl FnMut(&[IoSlice]) -> io::Result<usize>,
) -> io::Result<()> {
    let parts = parts.iter().filter(|part| !part.is_empty());
    let mut slices: Vec<_> = parts.map(|part| IoSlice::new(part)).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match write(rest) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => IoSlice::advance_slices(&mut rest, count),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
