//! Permissions, owners and writes that stop halfway.
#![allow(unsafe_code)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::ExitStatusExt;

use cl_cache::{Cache, ItemKind};
use workspace_tests::harness::{Sandbox, Setup, Test};

use crate::cl_support::{SOURCE, adds, assert_mentions, context, tests};
use crate::{build, entry, paths};

pub(crate) fn tests() -> impl Iterator<Item = Test> {
    let pocl = || Setup::pocl().warm();
    // SAFETY: `geteuid` has no preconditions.
    let root = unsafe { libc::geteuid() } == 0;
    let foreign = tests![isolated: another_users_files_are_not_trusted: pocl()];
    tests![isolated: the_folder_is_private: pocl()]
        .into_iter()
        .chain(foreign.map(|test| test.only_if(root, "only root can give a file away")))
        .chain(tests![sandboxed:
            a_full_disk_fails_no_build: pocl(),
            a_killed_writer_leaves_no_entry: pocl(),
        ])
        .chain([
            Test::helper("full disk", || build_with_small_files(libc::SIG_IGN)),
            Test::helper("killed writer", || build_with_small_files(libc::SIG_DFL)),
        ])
}

fn the_folder_is_private() {
    let cache = Cache::default();
    let (path, dir) = (entry(&cache, &context(), 1), cache.dir().unwrap());
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(dir), mode(&path)), (0o700, 0o600));
    for opened in [dir, dir.parent().unwrap()] {
        fs::set_permissions(opened, fs::Permissions::from_mode(0o777)).unwrap();
    }
    build(&cache, &context(), 1);
    assert_eq!((mode(dir), mode(dir.parent().unwrap())), (0o700, 0o777));
}

fn another_users_files_are_not_trusted() {
    let cache = Cache::default();
    chown(entry(&cache, &context(), 1), Some(1), None).unwrap();
    assert_mentions(build(&cache, &context(), 1).outcome, &["another user"]);
    chown(cache.dir().unwrap(), Some(1), None).unwrap();
    assert_mentions(build(&cache, &context(), 2).store_error.unwrap(), &["another user"]);
}

/// Makes the entry's write stop halfway, with an error or by killing the process.
fn build_with_small_files(on_overflow: libc::sighandler_t) {
    let built = Cache::default().build(&context(), SOURCE, "", |program| {
        // The driver writes its own files now, while it still can.
        let size = adds(1)(program).map(|()| program.binary().unwrap().len() as libc::rlim_t)?;
        // SAFETY: the limit is a valid structure, and the disposition runs no code.
        unsafe {
            libc::signal(libc::SIGXFSZ, on_overflow);
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: size, rlim_max: size });
        }
        Ok::<_, crate::Failure>(())
    });
    print!("{:?}", built.unwrap().store_error.unwrap().kind());
}

fn a_full_disk_fails_no_build(sandbox: &Sandbox) {
    assert_eq!(sandbox.succeed(&mut sandbox.helper("full disk")), "FileTooLarge");
    assert!(paths(&Cache::at(sandbox.cache_dir())).is_empty());
}

fn a_killed_writer_leaves_no_entry(sandbox: &Sandbox) {
    let status = sandbox.spawn(&mut sandbox.helper("killed writer")).wait();
    assert_eq!(status.signal(), Some(libc::SIGXFSZ));
    let items = Cache::at(sandbox.cache_dir()).list().unwrap();
    assert!(items.iter().any(|item| item.kind == ItemKind::Unfinished && item.bytes > 0));
    assert!(items.iter().all(|item| item.kind != ItemKind::Program));
    for outcome in ["miss", "hit"] {
        assert_eq!(sandbox.succeed(&mut sandbox.helper("build")), outcome);
    }
}
