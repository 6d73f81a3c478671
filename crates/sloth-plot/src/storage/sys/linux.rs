//! The page cache, direct transfers and reserved space on Linux.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use memmap2::MmapMut;
use rustix::fs::{Advice, AtFlags, CWD, FallocateFlags, OFlags, StatxAttributes, StatxFlags};

const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

pub(crate) fn is_in_memory(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|fs| fs.f_type == TMPFS_MAGIC)
}

pub(crate) fn open_direct(path: &Path, writable: bool) -> io::Result<File> {
    File::options().read(true).write(writable).custom_flags(OFlags::DIRECT.bits() as i32).open(path)
}

pub(crate) fn read_ahead(file: &File, stretch: Range<u64>) {
    advise(file, stretch, Advice::WillNeed);
}

/// Drops clean pages from the cache. An end of `u64::MAX` is the end of the file.
pub(crate) fn forget(file: &File, stretch: Range<u64>) {
    advise(file, stretch, Advice::DontNeed);
}

fn advise(file: &File, stretch: Range<u64>, advice: Advice) {
    let length = NonZeroU64::new(stretch.end - stretch.start).filter(|_| stretch.end < u64::MAX);
    // Advice that is refused changes no result.
    let _ = rustix::fs::fadvise(file, stretch.start, length, advice);
}

pub(crate) fn prefer_huge_pages(memory: &MmapMut) {
    // A kernel without them refuses.
    let _ = memory.advise(memmap2::Advice::HugePage);
}

/// The default of 64 KiB costs a context switch every 16 pieces.
pub(crate) fn widen_pipe(file: &File) {
    // Anything but a pipe refuses, and so may a pipe: it then only runs slower.
    let _ = rustix::pipe::fcntl_setpipe_size(file, 1 << 20);
}

/// The size to which `file` can grow, if the file system tells.
pub(crate) fn room(file: &File, _path: &Path) -> Option<u64> {
    let fs = rustix::fs::fstatvfs(file).ok().filter(|fs| fs.f_blocks > 0)?;
    let free = if rustix::process::geteuid().is_root() { fs.f_bfree } else { fs.f_bavail };
    let own = file.metadata().ok()?;
    Some(free.saturating_mul(fs.f_frsize).saturating_add(own.len().max(own.blocks() * 512)))
}

pub(crate) fn reserve(file: &File, size: u64) -> io::Result<()> {
    Ok(rustix::io::retry_on_intr(|| {
        rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, 0, size)
    })?)
}

/// Why no file can be renamed to `path`, as far as its attributes show.
pub(crate) fn why_pinned(path: &Path) -> Option<&'static str> {
    let found = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty()).ok()?;
    if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
        Some("it is a mount point")
    } else if found.stx_attributes.intersects(StatxAttributes::IMMUTABLE | StatxAttributes::APPEND)
    {
        Some("it is immutable or append-only")
    } else {
        None
    }
}
