//! Where things are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::Shell;

/// The top of the checkout.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Where all the tasks build, so that they share compiled dependencies.
pub(crate) fn build_dir() -> PathBuf {
    root().join("target")
}

/// A folder below `target`, for what a task downloads or generates. It may not exist yet.
pub(crate) fn scratch(name: &str) -> PathBuf {
    build_dir().join(name)
}

/// A shell at the top of the checkout.
pub(crate) fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Makes the shell's folder a program that belongs to no workspace.
pub(crate) fn write_package(sh: &Shell, name: &str, dependencies: &str, main: &str) -> Result<()> {
    let package = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n\n[workspace]\n");
    sh.write_file("Cargo.toml", format!("{package}\n[dependencies]\n{dependencies}\n"))?;
    // An untouched file spares the next build.
    if sh.read_file("src/main.rs").ok().as_deref() != Some(main) {
        sh.write_file("src/main.rs", main)?;
    }
    Ok(())
}
