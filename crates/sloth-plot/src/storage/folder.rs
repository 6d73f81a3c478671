//! The names in a folder.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use same_file::Handle;
use twox_hash::XxHash3_64;

#[cfg(test)]
use super::probe::{self, Operation};
use super::sys;

/// Leaves room for a suffix within the usual limit of 255 bytes.
const LONGEST_STEM: usize = 230;

/// The folder that holds `path`.
pub(crate) fn of(path: &Path) -> PathBuf {
    Path::new(".").join(path.with_file_name(""))
}

/// `path` with `suffix` added. A name that would get too long is replaced by its hash.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_name().unwrap_or_default().to_owned();
    if name.len() > LONGEST_STEM {
        name = OsString::from(format!("{:016x}", XxHash3_64::oneshot(name.as_encoded_bytes())));
    }
    name.push(suffix);
    path.with_file_name(name)
}

/// Creates a file that is not there yet.
pub(crate) fn create(path: &Path, mut options: OpenOptions) -> io::Result<File> {
    let file = options.read(true).write(true).create_new(true).open(path)?;
    #[cfg(test)]
    probe::report(path, || Operation::Create)?;
    Ok(file)
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(test)]
    probe::report(from, || Operation::RenameTo(to.into()))?;
    fs::rename(from, to)
}

/// Removes a file, if there is one.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    #[cfg(test)]
    probe::report(path, || Operation::Remove)?;
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Makes the names in the folder of `path` durable.
pub(crate) fn sync_names(path: &Path) -> io::Result<()> {
    #[cfg(test)]
    probe::report(path, || Operation::SyncFolder)?;
    match File::open(of(path)) {
        // Windows opens no folder, and neither does Unix one that may only be written.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        folder => sys::sync(&folder?),
    }
}

/// Whether `path` leads to the open `file`.
pub(crate) fn leads_to(path: &Path, file: &File) -> io::Result<bool> {
    match sys::open_to_identify(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        named => is_same_file(&named?, file),
    }
}

pub(crate) fn is_same_file(one: &File, other: &File) -> io::Result<bool> {
    Ok(Handle::from_file(one.try_clone()?)? == Handle::from_file(other.try_clone()?)?)
}

/// Whether two paths spell one name. A FUSE file system that ignores letter case gives each
/// spelling an inode of its own, so this makes a file under one and looks for it under the other.
pub(crate) fn are_one_name(one: &Path, other: &Path) -> io::Result<bool> {
    let (one, other) = (fs::canonicalize(one)?, fs::canonicalize(other)?);
    if one.file_name().unwrap_or_default().len() > LONGEST_STEM {
        // Such a name has no room for a suffix.
        let folded = |path: &Path| path.to_string_lossy().to_lowercase();
        return Ok(folded(&one) == folded(&other));
    }
    let suffix = format!(".sloth-{:08x}", fastrand::u32(..));
    drop(File::create_new(beside(&one, &suffix))?);
    let found = beside(&other, &suffix).try_exists();
    fs::remove_file(beside(&one, &suffix))?;
    found
}
