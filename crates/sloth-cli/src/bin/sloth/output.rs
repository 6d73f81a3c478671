//! Deciding what OUT is, and whether it may be written.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

use same_file::Handle;
use sloth_cli::Sink;

use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::staged::Staged;

pub(crate) enum Output {
    /// Standard output or a special file, written in place.
    Stream { name: String, file: File },
    /// A regular file, written under another name until it is complete.
    Staged(Staged),
}

impl Output {
    pub(crate) fn open(path: &Path, force: bool, inputs: &[&Input]) -> Result<Self> {
        if is_stdout(path) {
            return Self::stream(
                "standard output".into(),
                input::unbuffered(io::stdout())?,
                inputs,
            );
        }
        let name = path.display().to_string();
        let failed = Failure::cannot("write", path);
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found.map_err(&failed)?),
        };
        if existing.as_ref().is_some_and(Metadata::is_dir)
            || name.ends_with(std::path::is_separator)
        {
            return Err(Failure::usage(format!("{name} is a folder: name a file in it")));
        }
        if let Some(metadata) = &existing {
            if holds_data(metadata) {
                refuse_input(path, inputs)?;
                if !force {
                    return Err(Failure::usage(format!(
                        "{name} exists: add --force to replace it"
                    )));
                }
            }
            if !metadata.is_file() {
                let file = File::options().write(true).open(path).map_err(&failed)?;
                return Self::stream(name, file, inputs);
            }
        }
        let like = inputs.iter().take(1).map(|input| &input.metadata).chain(&existing);
        let like: Vec<_> = like.filter(|metadata| holds_data(metadata)).collect();
        Staged::open(name, follow_links(path).map_err(&failed)?, force, inputs, &like)
            .map(Self::Staged)
    }

    fn stream(name: String, file: File, inputs: &[&Input]) -> Result<Self> {
        if file.is_terminal() {
            let message = "binary data is not written to a terminal: name a file or use a pipe";
            return Err(Failure::usage(message));
        }
        if file.metadata().is_ok_and(|metadata| holds_data(&metadata)) {
            refuse_handle(&name, &Handle::from_file(file.try_clone()?)?, inputs)?;
        }
        input::widen_pipe(&file);
        Ok(Self::Stream { name, file })
    }

    pub(crate) fn staged(&self) -> Option<&Staged> {
        match self {
            Self::Staged(staged) => Some(staged),
            Self::Stream { .. } => None,
        }
    }

    pub(crate) fn sink(&self) -> Result<Sink> {
        Ok(match self {
            Self::Stream { name, file } => Sink::stream(name, file.try_clone()?),
            Self::Staged(staged) => Sink::positioned(&staged.name, staged.file.try_clone()?),
        })
    }

    /// Makes a complete output durable and gives it its name.
    pub(crate) fn commit(&self) -> Result<()> {
        match self {
            Self::Staged(staged) => staged.commit(),
            Self::Stream { name, file } => {
                cl_cli::interrupt::disarm();
                if file.metadata().is_ok_and(|metadata| input::is_disk(&metadata)) {
                    file.sync_all().map_err(Failure::cannot("write", Path::new(name)))?;
                }
                Ok(())
            }
        }
    }
}

/// Whether `path` is `-` or one of the system's names for standard output, which must be
/// written through even when it leads to a regular file.
pub(crate) fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

fn holds_data(metadata: &Metadata) -> bool {
    metadata.is_file() || input::is_disk(metadata)
}

/// Refuses a file that is about to be replaced or removed if it is one of the inputs.
pub(crate) fn refuse_input(path: &Path, inputs: &[&Input]) -> Result<()> {
    // A file that is missing or cannot be read is none of the files that are being read.
    let Ok(handle) = Handle::from_path(path) else { return Ok(()) };
    refuse_handle(&path.display().to_string(), &handle, inputs)
}

fn refuse_handle(name: &str, handle: &Handle, inputs: &[&Input]) -> Result<()> {
    for input in inputs.iter().filter(|input| holds_data(&input.metadata)) {
        if Handle::from_file(input.file.try_clone()?)? == *handle {
            return Err(Failure::usage(format!("{name} and {} are the same file", input.name)));
        }
    }
    Ok(())
}

/// Where a symbolic link leads, even if nothing is there yet: the link stays, and the data
/// goes to the disk that it points at. `fs::metadata` has already ruled out a loop.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    while path.is_symlink() {
        path = path.with_file_name("").join(fs::read_link(&path)?);
    }
    Ok(path)
}
