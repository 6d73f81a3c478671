//! Files, pipes and permissions on Unix.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, IoSlice, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use super::{Kind, why_pinned, widen_pipe};
use crate::storage::pump::PATIENCE;

pub(crate) const STDIN_PATH: &str = "/dev/stdin";

pub(crate) fn kind(file: &File) -> io::Result<Kind> {
    Ok(kind_of(&file.metadata()?))
}

/// What is at `path`, found without opening it, which a FIFO would notice.
pub(crate) fn kind_at(path: &Path) -> io::Result<Kind> {
    Ok(kind_of(&fs::metadata(path)?))
}

fn kind_of(metadata: &Metadata) -> Kind {
    match metadata.file_type() {
        kind if kind.is_file() => Kind::Regular,
        kind if kind.is_block_device() => Kind::Device,
        kind if kind.is_dir() => Kind::Folder,
        _ => Kind::Stream,
    }
}

pub(crate) fn device_size(mut device: &File) -> io::Result<u64> {
    let position = device.stream_position()?;
    let size = device.seek(SeekFrom::End(0))?;
    device.seek(SeekFrom::Start(position))?;
    Ok(size)
}

pub(crate) fn identity(metadata: &Metadata) -> Option<(u64, i64, i64)> {
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

pub(crate) fn open_to_identify(path: &Path) -> io::Result<File> {
    // A FIFO that has taken the name must not block this.
    File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path)
}

/// Whether two nodes stand for one block device.
pub(crate) fn is_same_device(one: &Metadata, other: &Metadata) -> bool {
    kind_of(one) == Kind::Device && kind_of(other) == Kind::Device && one.rdev() == other.rdev()
}

pub(crate) fn share_a_file_system(one: &Metadata, other: &Metadata) -> bool {
    one.dev() == other.dev()
}

/// Whether `folder` lists the open descriptors of a process.
pub(crate) fn lists_descriptors(folder: &Path) -> bool {
    fs::canonicalize(folder).is_ok_and(|folder| {
        folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd")
    })
}

pub(crate) fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, offset: u64, slices: &[IoSlice]) -> io::Result<usize> {
    Ok(rustix::io::pwritev(file, slices, offset)?)
}

/// A file system that cannot sync has done all that it can.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    // On macOS the first is `F_FULLFSYNC`, which shares lack even where they have `fsync`.
    let synced = match file.sync_all() {
        Err(error) if is_unsupported(&error) => rustix::fs::fsync(file).map_err(io::Error::from),
        synced => synced,
    };
    synced.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

fn is_one_of(error: &io::Error, codes: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|code| codes.contains(&code))
}

pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    is_one_of(error, &[Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY])
}

/// Whether a read failed for the place that it was aimed at, so that others may work.
pub(crate) fn is_bad_sector(error: &io::Error) -> bool {
    // A direct read reports a medium error as ENODATA, and a failed integrity check as EILSEQ.
    #[cfg(target_os = "linux")]
    if is_one_of(error, &[Errno::NODATA, Errno::UCLEAN]) {
        return true;
    }
    is_one_of(error, &[Errno::IO, Errno::ILSEQ, Errno::BADMSG])
}

pub(crate) fn is_bad_address(error: &io::Error) -> bool {
    is_one_of(error, &[Errno::FAULT])
}

pub(crate) fn file_size_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Fsize).current
}

/// A standard stream as a plain file, without the standard library's buffer.
pub(crate) fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Reads that fail with `WouldBlock` after a short wait, whether or not `file` blocks.
pub(crate) fn patient_reader(file: File) -> io::Result<Box<dyn Read + Send>> {
    widen_pipe(&file);
    Ok(Box::new(Polled(file)))
}

/// Writes that wait for room, whether or not `file` blocks.
pub(crate) fn patient_writer(file: File) -> Box<dyn Write + Send> {
    widen_pipe(&file);
    Box::new(Polled(file))
}

struct Polled(File);

impl Polled {
    fn becomes_ready(&self, event: PollFlags) -> io::Result<bool> {
        let timeout = Timespec { tv_sec: 0, tv_nsec: PATIENCE.subsec_nanos().into() };
        Ok(rustix::event::poll(&mut [PollFd::new(&self.0, event)], Some(&timeout))? > 0)
    }
}

impl Read for Polled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.becomes_ready(PollFlags::IN)? {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.0.read(buffer)
    }
}

impl Write for Polled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        loop {
            match self.0.write_vectored(slices) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.becomes_ready(PollFlags::OUT)?
                }
                written => return written,
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Why this process cannot rename a file to the `existing` one at `path` in `folder`.
pub(crate) fn why_irreplaceable(
    path: &Path,
    existing: &Metadata,
    folder: &Metadata,
) -> Option<&'static str> {
    const STICKY: u32 = 0o1000;
    let user = rustix::process::geteuid().as_raw();
    if folder.mode() & STICKY != 0 && ![0, existing.uid(), folder.uid()].contains(&user) {
        return Some("it is another user's, in a shared folder");
    }
    why_pinned(path)
}

/// Creates files that are no more open to others than any of `like`.
pub(crate) fn creation_options(like: &[&Metadata]) -> OpenOptions {
    let mut options = File::options();
    options.mode(like.iter().fold(0o666, |mode, like| mode & like.mode()) | 0o600);
    options
}

/// Gives `file` the owner and permissions of the one that it `replaces`, and takes away from
/// others what any of `like` denies them.
pub(crate) fn inherit_access(
    file: &File,
    replaces: Option<&Metadata>,
    like: &[&Metadata],
) -> io::Result<()> {
    if let Some(old) = replaces {
        // Only root may give a file away, and others only to their own groups.
        let _ = std::os::unix::fs::fchown(file, None, Some(old.gid()));
        let _ = std::os::unix::fs::fchown(file, Some(old.uid()), None);
    }
    let own = file.metadata()?;
    let mut mode = replaces.unwrap_or(&own).mode() & 0o777 | 0o600;
    for like in like {
        mode &= allowed_by(like.mode(), like.gid() == own.gid());
    }
    file.set_permissions(Permissions::from_mode(mode))
}

/// Members of a different group count as others.
fn allowed_by(mode: u32, same_group: bool) -> u32 {
    let others_as_group = (mode & 0o007) << 3;
    0o700 | if same_group { mode } else { mode & (0o707 | others_as_group) }
}

#[cfg(test)]
mod tests {
    use super::allowed_by;

    #[test]
    fn one_groups_rights_do_not_pass_to_another() {
        assert_eq!([0o640, 0o664].map(|mode| allowed_by(mode, true)), [0o740, 0o764]);
        assert_eq!([0o640, 0o664].map(|mode| allowed_by(mode, false)), [0o700, 0o744]);
    }
}
