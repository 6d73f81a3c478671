//! Where things are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::Shell;

/// The top of the checkout.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// A folder below `target`, for what a task downloads or generates. It may not exist yet.
pub(crate) fn scratch(name: &str) -> PathBuf {
    root().join("target").join(name)
}

/// A shell at the top of the checkout.
pub(crate) fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}
