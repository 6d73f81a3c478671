//! Keeps an output off the inputs.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::{Error, Result};
use crate::storage::disk::DiskFile;
use crate::storage::source::Source;
use crate::storage::{folder, sys};

/// Refuses a file that is about to be written, replaced or removed if it is one of `inputs`.
pub(crate) fn refuse_path(path: &Path, inputs: &[&Source]) -> Result<()> {
    let name = path.display().to_string();
    match sys::open_to_identify(path) {
        // A file that is missing or cannot be read is none of those that are being read.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(())
        }
        file => {
            let file = file.map_err(Error::writing(&name))?;
            refuse(&name, inputs, |input| Ok(is_same(&file, input)? || is_respelled(path, input)?))
        }
    }
}

/// The same for a file that is open.
pub(super) fn refuse_file(name: &str, file: &File, inputs: &[&Source]) -> Result<()> {
    refuse(name, inputs, |input| is_same(file, input))
}

fn refuse(
    name: &str,
    inputs: &[&Source],
    is_it: impl Fn(&DiskFile) -> io::Result<bool>,
) -> Result<()> {
    for input in inputs {
        if input.disk().map_or(Ok(false), |disk| is_it(disk)).map_err(Error::writing(name))? {
            return Err(Error::SameFile { name: name.into(), input: input.name().into() });
        }
    }
    Ok(())
}

fn is_same(file: &File, input: &DiskFile) -> io::Result<bool> {
    Ok(folder::is_same_file(file, input.file())?
        || sys::is_same_device(&file.metadata()?, &input.file().metadata()?))
}

/// Whether `path` is another spelling of the name of `input`.
fn is_respelled(path: &Path, input: &DiskFile) -> io::Result<bool> {
    let (named, open) = (fs::metadata(path)?, input.file().metadata()?);
    let may_be = named.is_file()
        && named.len() == open.len()
        && sys::share_a_file_system(&named, &open)
        && input.path().exists();
    if !may_be {
        return Ok(false);
    }
    match folder::are_one_name(path, input.path()) {
        // Where no file can be made, none can be replaced.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(false)
        }
        answer => answer,
    }
}
