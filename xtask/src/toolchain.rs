//! Other Rust toolchains than the one that runs the tasks.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::{install, workspace};

/// The newest Rust for which conda-forge has all of the cross targets.
pub(crate) const CROSS_RUST: &str = "1.94";

/// A Rust from conda-forge, with a build folder of its own.
pub(crate) struct Toolchain {
    pub(crate) prefix: PathBuf,
    pub(crate) output: PathBuf,
}

impl Toolchain {
    /// `components` are further packages of the same version, such as `rust-std-TARGET`.
    pub(crate) fn install(
        sh: &Shell,
        name: &str,
        version: &str,
        components: &[String],
    ) -> Result<Self> {
        let packages = ["rust"].into_iter().chain(components.iter().map(String::as_str));
        let specs: Vec<_> = packages.map(|package| format!("{package}={version}")).collect();
        let specs: Vec<_> = specs.iter().map(String::as_str).collect();
        Ok(Self { prefix: install::conda(sh, name, &specs)?, output: workspace::scratch(name) })
    }

    pub(crate) fn cargo<'a>(&self, sh: &'a Shell, command: &str) -> Cmd<'a> {
        self.unlocked_cargo(sh, command).arg("--locked")
    }

    pub(crate) fn unlocked_cargo<'a>(&self, sh: &'a Shell, command: &str) -> Cmd<'a> {
        let Self { prefix, output } = self;
        let cargo = cmd!(sh, "{prefix}/bin/cargo {command} --target-dir {output}");
        cargo.env("RUSTC", prefix.join("bin/rustc"))
    }
}

/// The variable that gives Cargo a setting for one target.
pub(crate) fn target_variable(target: &str, setting: &str) -> String {
    format!("CARGO_TARGET_{}_{setting}", target.to_uppercase().replace('-', "_"))
}
