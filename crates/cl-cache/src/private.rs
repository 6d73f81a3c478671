//! Keeping other users out. A binary is code, and its checksum does not say who wrote it.

#[cfg(unix)]
pub(crate) use by_owner::{check, create_folder};
#[cfg(not(unix))]
pub(crate) use by_place::{check, create_folder};

#[cfg(unix)]
mod by_owner {
    use std::fs::{self, DirBuilder, Metadata, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
    use std::path::Path;

    pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).recursive(true).create(path)?;
        let metadata = fs::metadata(path)?;
        if !is_own(&metadata) || !is_own(&fs::symlink_metadata(path)?) {
            return Err(io::Error::other("the cache folder belongs to another user"));
        }
        if metadata.mode() & 0o077 != 0 {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    /// Says why an open file is not to be trusted, if so.
    pub(crate) fn check(_: &Path, metadata: &Metadata) -> Result<(), &'static str> {
        if is_own(metadata) { Ok(()) } else { Err("it belongs to another user") }
    }

    #[allow(unsafe_code)]
    fn is_own(metadata: &Metadata) -> bool {
        // SAFETY: `geteuid` has no preconditions.
        metadata.uid() == unsafe { libc::geteuid() }
    }
}

/// On Windows a file's owner proves little, since the folder's access list decides who may change
/// it. So no owner is checked, and only the user's profile is used, which Windows keeps private.
#[cfg(any(not(unix), test))]
mod by_place {
    use std::fs::{self, Metadata};
    use std::io;
    use std::path::{Path, PathBuf};

    const OUTSIDE: &str = "the cache folder is outside the user's profile, where others may write";

    pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
        if !is_within(path, &profile()) {
            return Err(io::Error::other(OUTSIDE));
        }
        fs::create_dir_all(path)
    }

    /// Says why an open file is not to be trusted, if so.
    pub(crate) fn check(path: &Path, _: &Metadata) -> Result<(), &'static str> {
        if is_within(path, &profile()) { Ok(()) } else { Err(OUTSIDE) }
    }

    fn profile() -> Vec<PathBuf> {
        let Some(folders) = directories::BaseDirs::new() else { return Vec::new() };
        vec![folders.home_dir().to_owned(), folders.cache_dir().to_owned()]
    }

    /// Goes by where links lead. The end of the path need not exist yet.
    fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
        // On Windows this also resolves `..`.
        let Ok(path) = std::path::absolute(path) else { return false };
        let Some(real) = path.ancestors().find_map(|part| fs::canonicalize(part).ok()) else {
            return false;
        };
        roots.iter().any(|root| fs::canonicalize(root).is_ok_and(|root| real.starts_with(root)))
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn only_paths_that_lead_into_a_root_are_within_it() {
            let top = tempfile::tempdir().unwrap();
            let [home, shared] = ["home", "home-shared"].map(|name| top.path().join(name));
            [&home, &shared].into_iter().try_for_each(fs::create_dir).unwrap();
            let is_private = |path: PathBuf| is_within(&path, std::slice::from_ref(&home));
            assert!(is_private(home.join("not/made/yet")));
            assert!(
                !is_private(shared.join("cache")) && !is_private(home.join("../home-shared/a"))
            );
            #[cfg(unix)]
            {
                std::os::unix::fs::symlink(&shared, home.join("link")).unwrap();
                assert!(!is_private(home.join("link/cache")));
            }
        }

        #[test]
        fn a_folder_outside_the_profile_is_neither_made_nor_read() {
            let outside = Path::new("/cl-cache-outside-any-profile");
            assert_eq!(create_folder(outside).unwrap_err().to_string(), OUTSIDE);
            assert_eq!(check(outside, &fs::metadata("/").unwrap()), Err(OUTSIDE));
        }
    }
}
