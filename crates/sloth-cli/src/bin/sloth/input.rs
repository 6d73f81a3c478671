//! Opening what is read.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use sloth_cli::Source;

use crate::failure::{Failure, Result};

pub(crate) fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// An open file or standard input.
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) file: File,
    pub(crate) metadata: Metadata,
}

/// What shows cheaply that a regular file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// Size and modification time. If these differ, the file has changed.
    pub(crate) content: (u64, Option<u128>),
    /// Inode and status-change time. If only these differ, it may just have been moved.
    pub(crate) identity: Option<(u64, i64, i64)>,
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (name, file) = match is_dash(path) {
            true => ("standard input".into(), unbuffered(io::stdin())),
            false => (path.display().to_string(), File::open(path)),
        };
        let failed = Failure::cannot("open", path);
        let file = file.map_err(&failed)?;
        let metadata = file.metadata().map_err(&failed)?;
        if metadata.is_dir() {
            return Err(Failure::usage(format!("{name} is a folder, not a file")));
        }
        Ok(Self { name, file, metadata })
    }

    /// The bytes from the file's present position on. Call this once.
    pub(crate) fn source(&self) -> Result<Source> {
        let open = || {
            let mut file = self.file.try_clone()?;
            if !self.metadata.is_file() && !is_disk(&self.metadata) {
                widen_pipe(&file);
                return Ok(Source::stream(&self.name, file));
            }
            if self.metadata.is_file() && self.metadata.len() == 0 {
                // Files under /proc claim to be empty and are not.
                let mut first = [0];
                if file.read(&mut first)? > 0 {
                    return Ok(Source::stream(&self.name, io::Cursor::new(first).chain(file)));
                }
            }
            let start = file.stream_position()?;
            let end = file.seek(SeekFrom::End(0))?.max(start);
            Ok(Source::positioned(&self.name, file, start..end))
        };
        open().map_err(Failure::cannot("read", Path::new(&self.name)))
    }

    /// The stamp as of opening, if this is a regular file.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        stamp(&self.metadata)
    }

    /// A plot of a file that was written to meanwhile is a plot of neither version.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let content = |stamp: Stamp| stamp.content;
        if stamp(&self.file.metadata()?).map(content) != self.stamp().map(content) {
            return Err(Failure::usage(format!("{} changed while it was being read", self.name)));
        }
        Ok(())
    }
}

fn stamp(metadata: &Metadata) -> Option<Stamp> {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    #[cfg(unix)]
    let identity = {
        use std::os::unix::fs::MetadataExt;
        Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
    };
    #[cfg(not(unix))]
    let identity = None;
    let content = (metadata.len(), modified.map(|time| time.as_nanos()));
    metadata.is_file().then_some(Stamp { content, identity })
}

/// A standard stream as a plain file, without the standard library's line buffer.
#[cfg(unix)]
pub(crate) fn unbuffered(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

#[cfg(windows)]
pub(crate) fn unbuffered(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}

#[cfg(unix)]
pub(crate) fn is_disk(metadata: &Metadata) -> bool {
    std::os::unix::fs::FileTypeExt::is_block_device(&metadata.file_type())
}

#[cfg(not(unix))]
pub(crate) fn is_disk(_: &Metadata) -> bool {
    false
}

/// The default of 64 KiB costs a context switch every 16 pieces.
pub(crate) fn widen_pipe(_file: &File) {
    // Anything but a pipe refuses, and so may a pipe: it then only runs slower.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_file, 1 << 20);
}
