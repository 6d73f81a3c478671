//! What other systems have of `linux.rs`. They take no advice on their caches.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;

pub(crate) fn is_in_memory(_: &File) -> bool {
    false
}

#[cfg(target_vendor = "apple")]
pub(crate) fn open_direct(path: &Path, writable: bool) -> io::Result<File> {
    let file = File::options().read(true).write(writable).open(path)?;
    rustix::fs::fcntl_nocache(&file, true)?;
    Ok(file)
}

/// Only for reading: a file that is written is locked, which here keeps a second handle out.
#[cfg(windows)]
pub(crate) fn open_direct(path: &Path, writable: bool) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_FLAG_NO_BUFFERING: u32 = 0x2000_0000;
    if writable {
        return Err(io::ErrorKind::Unsupported.into());
    }
    File::options().read(true).custom_flags(FILE_FLAG_NO_BUFFERING).open(path)
}

#[cfg(not(any(windows, target_vendor = "apple")))]
pub(crate) fn open_direct(_: &Path, _: bool) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn read_ahead(_: &File, _: Range<u64>) {}

pub(crate) fn forget(_: &File, _: Range<u64>) {}

pub(crate) fn prefer_huge_pages(_: &MmapMut) {}

#[cfg(unix)]
pub(crate) fn widen_pipe(_: &File) {}

/// The size to which `file` can grow, if the file system tells.
pub(crate) fn room(file: &File, path: &Path) -> Option<u64> {
    let fs = fs4::statvfs(path.parent().map(|folder| Path::new(".").join(folder))?).ok();
    let free = fs.filter(|fs| fs.total_space() > 0)?.available_space();
    let own = fs4::FileExt::allocated_size(file).ok()?.max(file.metadata().ok()?.len());
    Some(free.saturating_add(own))
}

pub(crate) fn reserve(file: &File, size: u64) -> io::Result<()> {
    fs4::FileExt::allocate(file, size)
}

#[cfg(unix)]
pub(crate) fn why_pinned(_: &Path) -> Option<&'static str> {
    None
}
