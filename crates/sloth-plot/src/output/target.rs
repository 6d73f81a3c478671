//! What a path is, and whether it may be written.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::overlap;
use super::staged::{self, Destination, PARTIAL_SUFFIX, RECORD_SUFFIX, Staged};
use crate::error::{Error, Result};
use crate::storage::disk::DiskFile;
use crate::storage::folder;
use crate::storage::sink::SharedWriter;
use crate::storage::source::Source;
use crate::storage::sys::{self, Kind};

/// What may be done with what is already at an output's path. The default refuses it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Existing {
    /// Replace a file, overwrite a disk, or start an unfinished plot over.
    pub replace: bool,
    /// Continue an unfinished plot, and accept a finished one if it is the plot that is wanted.
    pub resume: bool,
}

pub(super) enum Target {
    Staged(Box<Mutex<Staged>>),
    Device(Arc<DiskFile>),
    Stream(SharedWriter),
}

impl Target {
    /// `protected` are those of `inputs` that a regular file at `path` may not be.
    pub(super) fn open(
        path: &Path,
        existing: Existing,
        inputs: &[&Source],
        protected: &[&Source],
    ) -> Result<Self> {
        let name = &path.display().to_string();
        let failed = Error::writing(name);
        let kind = match sys::kind_at(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            kind => Some(kind.map_err(&failed)?),
        };
        if kind == Some(Kind::Folder) || name.ends_with(std::path::is_separator) {
            return Err(Error::Folder { name: name.into() });
        }
        let refuse_unless = |allowed| match allowed {
            true => Ok(()),
            false => Err(Error::Exists { name: name.into() }),
        };
        match (kind, follow_links(path).map_err(&failed)?) {
            (Some(Kind::Device), _) => {
                let file = File::options().read(true).write(true).open(path).map_err(&failed)?;
                if sys::kind(&file).map_err(&failed)? != Kind::Device {
                    refuse_unless(existing.replace)?;
                    return Self::in_order(name, file, existing, inputs);
                }
                overlap::refuse_file(name, &file, inputs)?;
                refuse_unless(existing.replace || existing.resume)?;
                staged::lock(&file, name)?;
                let disk = DiskFile::new(file, path, true).map_err(&failed)?;
                Ok(Self::Device(Arc::new(disk)))
            }
            (Some(Kind::Stream), _) | (_, None) => {
                let file = File::options().write(true).open(path).map_err(&failed)?;
                let target =
                    Self::in_order(name, file.try_clone().map_err(&failed)?, existing, inputs)?;
                if kind == Some(Kind::Regular) && file.metadata().map_err(&failed)?.len() > 0 {
                    refuse_unless(existing.replace)?;
                    file.set_len(0).map_err(&failed)?;
                }
                Ok(target)
            }
            (_, Some(path)) => {
                overlap::refuse_path(&path, protected)?;
                refuse_unless(kind.is_none() || existing.replace || existing.resume)?;
                Self::staged(name, path, existing, inputs)
            }
        }
    }

    pub(super) fn in_order(
        name: &str,
        file: File,
        existing: Existing,
        inputs: &[&Source],
    ) -> Result<Self> {
        if file.is_terminal() {
            return Err(Error::Terminal);
        }
        if existing.resume {
            return Err(Error::Stream { name: name.into(), purpose: "resuming" });
        }
        if sys::kind(&file).map_err(Error::writing(name))? != Kind::Stream {
            overlap::refuse_file(name, &file, inputs)?;
        }
        let writer = Arc::new(Mutex::new(sys::patient_writer(file)));
        Ok(Self::Stream(writer))
    }

    fn staged(name: &str, path: PathBuf, existing: Existing, inputs: &[&Source]) -> Result<Self> {
        let failed = Error::writing(name);
        for suffix in [PARTIAL_SUFFIX, RECORD_SUFFIX] {
            let beside = folder::beside(&path, suffix);
            if fs::symlink_metadata(&beside).is_ok_and(|found| !found.is_file()) {
                return Err(Error::InTheWay { name: beside.display().to_string() });
            }
            overlap::refuse_path(&beside, inputs)?;
        }
        let replaces = fs::metadata(&path).ok();
        if let Some(old) = replaces.as_ref().filter(|_| existing.replace) {
            let folder = fs::metadata(folder::of(&path)).map_err(&failed)?;
            if let Some(why) = sys::why_irreplaceable(&path, old, &folder) {
                return Err(Error::Irreplaceable { name: name.into(), why });
            }
        }
        let is_taken = replaces.is_some() && !existing.replace;
        let disks = inputs.iter().filter_map(|input| input.disk());
        let inputs = disks.map(|disk| disk.file().metadata()).collect::<io::Result<_>>();
        let (inputs, may_replace) = (inputs.map_err(&failed)?, existing.replace);
        let staged =
            Staged::open(Destination { name: name.into(), path, may_replace, replaces, inputs })?;
        if staged.earlier().is_some() && is_taken {
            return Err(Error::Exists { name: name.into() });
        }
        if staged.earlier().is_some() && !existing.replace && !existing.resume {
            return Err(Error::Unfinished { name: name.into() });
        }
        Ok(Self::Staged(Box::new(Mutex::new(staged))))
    }
}

/// Where a symbolic link leads, even if nothing is there yet. `None` for an open descriptor, which
/// must be written through. The caller has ruled out a loop.
pub(crate) fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    loop {
        if sys::lists_descriptors(&folder::of(&path)) {
            return Ok(None);
        }
        if !path.is_symlink() {
            return Ok(Some(path));
        }
        path = path.with_file_name("").join(fs::read_link(&path)?);
    }
}
