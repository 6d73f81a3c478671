//! An output file that has another name until it is complete.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use same_file::Handle;
use twox_hash::XxHash3_64;

use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::journal::{self, Record};
use crate::output;

/// Leaves room for a suffix within the usual limit of 255 bytes.
const LONGEST_STEM: usize = 230;

/// `OUT.sloth-partial`, locked against other runs, and its journal `OUT.sloth-resume`.
pub(crate) struct Staged {
    pub(crate) name: String,
    pub(crate) file: File,
    pub(crate) paths: Paths,
    /// What an interrupted `encode` left.
    pub(crate) earlier: Option<Record>,
    target: PathBuf,
    force: bool,
}

#[derive(Clone)]
pub(crate) struct Paths {
    pub(crate) partial: PathBuf,
    pub(crate) journal: PathBuf,
}

impl Paths {
    /// Best effort: a failure is being reported already, and the next run reuses the names.
    pub(crate) fn discard(&self) {
        let _ = fs::remove_file(&self.journal);
        let _ = fs::remove_file(&self.partial);
    }

    /// Makes the names in the folder durable.
    pub(crate) fn sync_folder(&self) {
        // Windows, some network file systems and write-only folders cannot do this.
        let folder = Path::new(".").join(self.partial.with_file_name(""));
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
}

impl Staged {
    /// The file is no more open to others than any of `like`.
    pub(crate) fn open(
        name: String,
        target: PathBuf,
        force: bool,
        inputs: &[&Input],
        like: &[&Metadata],
    ) -> Result<Self> {
        let partial = beside(&target, ".sloth-partial");
        let paths = Paths { partial, journal: beside(&target, ".sloth-resume") };
        for path in [&paths.partial, &paths.journal] {
            if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
                return Err(Failure::usage(format!("{} is in the way", path.display())));
            }
            output::refuse_input(path, inputs)?;
        }
        let failed = Failure::cannot("write", Path::new(&name));
        let busy = || Failure::usage(format!("another sloth is writing {name}"));
        let (mut file, is_new) = claim(&paths.partial, like).map_err(&failed)?.ok_or_else(busy)?;
        let earlier = if is_new { None } else { journal::read(&paths.journal).map_err(&failed)? };
        if !is_new && earlier.is_none() {
            // Nothing to resume, so nothing of the old file stays, its permissions included.
            paths.discard();
            (file, _) = claim(&paths.partial, like).map_err(&failed)?.ok_or_else(busy)?;
        }
        // A file system without permissions is no reason to refuse the work.
        #[cfg(unix)]
        let _ = restrict(&file, like);
        drop(failed);
        Ok(Self { name, file, paths, earlier, target, force })
    }

    /// Empties the file, unless that would silently throw away an interrupted run's work.
    pub(crate) fn start_over(&self) -> Result<()> {
        if !self.force && self.earlier.as_ref().is_some_and(|record| record.pieces > 0) {
            return Err(Failure::usage(format!(
                "{} is partly encoded: use `encode --resume` to continue it, or --force to start over",
                self.name
            )));
        }
        match fs::remove_file(&self.paths.journal) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            // Not for a new file: on ext4, truncating to nothing makes closing it slow.
            _ if self.earlier.is_some() => self.file.set_len(0),
            _ => Ok(()),
        }
        .map_err(Failure::cannot("write", &self.paths.partial))
    }

    pub(crate) fn commit(&self) -> Result<()> {
        let failed = Failure::cannot("write", Path::new(&self.name));
        self.file.sync_all().map_err(&failed)?;
        cl_cli::interrupt::disarm();
        if !self.force && self.target.exists() {
            return Err(failed(io::Error::other("another program has created it meanwhile")));
        }
        fs::rename(&self.paths.partial, &self.target).map_err(&failed)?;
        // A journal without its partial file is ignored.
        let _ = fs::remove_file(&self.paths.journal);
        self.paths.sync_folder();
        Ok(())
    }
}

/// Opens and locks `path`, and says whether it is new. `None` if another run has it.
fn claim(path: &Path, like: &[&Metadata]) -> io::Result<Option<(File, bool)>> {
    let (file, is_new) = match options(like).create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            (options(like).open(path)?, false)
        }
        created => (created?, true),
    };
    // A file system without locks is no reason to refuse the work.
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        return Ok(None);
    }
    // The run that held the lock may have renamed the file to OUT just before letting go.
    let opened = Handle::from_file(file.try_clone()?)?;
    Ok(Handle::from_path(path).is_ok_and(|named| named == opened).then_some((file, is_new)))
}

fn options(_like: &[&Metadata]) -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true);
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
        options.mode(_like.iter().fold(0o666, |mode, like| mode & like.mode()) | 0o600);
    }
    options
}

/// Takes away what the mode at creation could not: the permissions of an earlier run's file,
/// and those that `like` gives to another group.
#[cfg(unix)]
fn restrict(file: &File, like: &[&Metadata]) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let own = file.metadata()?;
    let allowed = like.iter().map(|like| allowed_by(like.mode(), like.gid() == own.gid()));
    let mode = allowed.fold(own.mode(), |mode, allowed| mode & allowed);
    file.set_permissions(fs::Permissions::from_mode(mode))
}

/// Members of a different group count as others.
#[cfg(unix)]
fn allowed_by(mode: u32, same_group: bool) -> u32 {
    0o600 | if same_group { mode } else { mode & (0o707 | mode << 3) }
}

fn beside(target: &Path, suffix: &str) -> PathBuf {
    let mut name = target.file_name().unwrap_or_default().to_owned();
    if name.len() > LONGEST_STEM {
        name = OsString::from(format!("{:016x}", XxHash3_64::oneshot(name.as_encoded_bytes())));
    }
    name.push(suffix);
    target.with_file_name(name)
}

#[cfg(all(test, unix))]
mod tests {
    use super::allowed_by;

    #[test]
    fn one_groups_rights_do_not_pass_to_another() {
        assert_eq!([0o640, 0o664].map(|mode| allowed_by(mode, true)), [0o640, 0o664]);
        assert_eq!([0o640, 0o664].map(|mode| allowed_by(mode, false)), [0o600, 0o644]);
    }
}
