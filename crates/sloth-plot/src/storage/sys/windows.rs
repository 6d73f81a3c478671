//! Files and pipes on Windows, where a new file takes its permissions from its folder.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsHandle;
use std::path::{Component, Path, Prefix};

use super::Kind;
use crate::storage::pump::Pump;

/// Standard input has no path here.
pub(crate) const STDIN_PATH: &str = "";

/// The metadata of a pipe can claim a regular file, as long as what is waiting in it.
pub(crate) fn kind(file: &File) -> io::Result<Kind> {
    if !winapi_util::file::typ(file)?.is_disk() {
        return Ok(Kind::Stream);
    }
    Ok(match file.metadata() {
        Ok(metadata) if metadata.is_dir() => Kind::Folder,
        Ok(_) => Kind::Regular,
        // A whole disk has no metadata.
        Err(_) => Kind::Stream,
    })
}

/// What is at `path`, found without opening a pipe, which would use up its one connection.
pub(crate) fn kind_at(path: &Path) -> io::Result<Kind> {
    let absolute = std::path::absolute(path)?;
    if let Some(Component::Prefix(prefix)) = absolute.components().next()
        && let Prefix::DeviceNS(device) = prefix.kind()
    {
        let is_stream = ["NUL", "CON", "pipe"].iter().any(|name| device.eq_ignore_ascii_case(name));
        return Ok(if is_stream { Kind::Stream } else { Kind::Device });
    }
    Ok(if fs::metadata(path)?.is_dir() { Kind::Folder } else { Kind::Regular })
}

pub(crate) fn device_size(_: &File) -> io::Result<u64> {
    Err(ErrorKind::Unsupported.into())
}

pub(crate) fn identity(_: &Metadata) -> Option<(u64, i64, i64)> {
    None
}

pub(crate) fn open_to_identify(path: &Path) -> io::Result<File> {
    File::options().access_mode(0).open(path)
}

pub(crate) fn is_same_device(_: &Metadata, _: &Metadata) -> bool {
    false
}

pub(crate) fn share_a_file_system(_: &Metadata, _: &Metadata) -> bool {
    true
}

pub(crate) fn lists_descriptors(_: &Path) -> bool {
    false
}

pub(crate) fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn write_at(file: &File, offset: u64, slices: &[IoSlice]) -> io::Result<usize> {
    slices.first().map_or(Ok(0), |first| file.seek_write(first, offset))
}

/// A file system that cannot sync has done all that it can.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    const INVALID_FUNCTION: i32 = 1;
    const NOT_SUPPORTED: i32 = 50;
    matches!(error.raw_os_error(), Some(INVALID_FUNCTION | NOT_SUPPORTED))
        || error.kind() == ErrorKind::Unsupported
}

/// Whether a read failed for the place that it was aimed at, so that others may work.
pub(crate) fn is_bad_sector(error: &io::Error) -> bool {
    const CRC: i32 = 23;
    const SECTOR_NOT_FOUND: i32 = 27;
    const DEVICE_HARDWARE_ERROR: i32 = 483;
    const IO_DEVICE: i32 = 1117;
    matches!(error.raw_os_error(), Some(CRC | SECTOR_NOT_FOUND | DEVICE_HARDWARE_ERROR | IO_DEVICE))
}

pub(crate) fn is_bad_address(_: &io::Error) -> bool {
    false
}

pub(crate) fn file_size_limit() -> Option<u64> {
    None
}

/// A standard stream as a plain file, without the standard library's buffer.
pub(crate) fn unbuffered(stream: impl AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}

/// Reads that fail with `WouldBlock` after a short wait.
pub(crate) fn patient_reader(file: File) -> io::Result<Box<dyn Read + Send>> {
    Ok(Box::new(Pump::start(file)?))
}

pub(crate) fn patient_writer(file: File) -> Box<dyn Write + Send> {
    Box::new(file)
}

/// Why this process cannot rename a file to the `existing` one.
pub(crate) fn why_irreplaceable(
    _: &Path,
    existing: &Metadata,
    _: &Metadata,
) -> Option<&'static str> {
    existing.permissions().readonly().then_some("it is read-only")
}

pub(crate) fn creation_options(_: &[&Metadata]) -> OpenOptions {
    File::options()
}

pub(crate) fn inherit_access(_: &File, _: Option<&Metadata>, _: &[&Metadata]) -> io::Result<()> {
    Ok(())
}
