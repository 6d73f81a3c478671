//! The cache's settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cl_core::Discovery;

use crate::folder::Folder;

const DIR_VARIABLE: &str = "OPENCL_CACHE_DIR";
const DISABLE_VARIABLE: &str = "OPENCL_CACHE_DISABLE";
const SUBFOLDER: &str = "cl-cache";

/// Where programs, scores and crash records are kept. Making one touches no file.
///
/// The default is the user's cache folder, or `OPENCL_CACHE_DIR` if that is set. It is off with
/// `OPENCL_CACHE_DISABLE=1`, and for a user with no home folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    pub(crate) folder: Option<Folder>,
    pub(crate) max_bytes: u64,
    pub(crate) hang_limit: Duration,
    pub(crate) discovery: Discovery,
}

impl Default for Cache {
    fn default() -> Self {
        if cl_core::switch_is_set(DISABLE_VARIABLE) {
            return Self::off();
        }
        let named = std::env::var_os(DIR_VARIABLE).filter(|dir| !dir.is_empty()).map(PathBuf::from);
        named
            .or_else(|| Some(directories::BaseDirs::new()?.cache_dir().to_owned()))
            .map_or_else(Self::off, Self::at)
    }
}

impl Cache {
    /// A cache in the subfolder `cl-cache` of `dir`. The subfolder is private to the user, whoever
    /// may use `dir`. On Windows it must lie within the user's profile, or nothing is kept.
    pub fn at(dir: impl AsRef<Path>) -> Self {
        Self { folder: Some(Folder::new(dir.as_ref().join(SUBFOLDER))), ..Self::off() }
    }

    /// A cache that touches no file: it always builds from source and remembers nothing.
    pub fn off() -> Self {
        let (hang_limit, discovery) = (Duration::from_secs(60), Discovery::default());
        Self { folder: None, max_bytes: 256 << 20, hang_limit, discovery }
    }

    /// Caps the size of the programs; those unused for longest go first. The default is 256 MiB.
    #[must_use]
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// A set-up that has run for this long when the process ends counts as hung. The default is
    /// 60 s. Time for which the process is suspended does not count.
    #[must_use]
    pub fn hang_limit(self, hang_limit: Duration) -> Self {
        Self { hang_limit, ..self }
    }

    /// How [`resolve`](Self::resolve) and [`inventory`](Self::inventory) find devices.
    #[must_use]
    pub fn discovery(self, discovery: Discovery) -> Self {
        Self { discovery, ..self }
    }

    /// The folder that holds the files, unless the cache is off.
    pub fn dir(&self) -> Option<&Path> {
        self.folder.as_ref().map(Folder::path)
    }
}
