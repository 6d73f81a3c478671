//! `cargo xtask test`.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

/// What the tests need besides PoCL.
const PACKAGES: &[&str] = &["ocl-icd-opencl-dev", "oclgrind"];
/// For the manual's recipes. The tests start a Slurm of their own, on the loopback address.
const RECIPES: &[&str] = &["parallel", "munge", "slurm-client", "slurmctld", "slurmd"];
/// For failing system calls, a file system that ignores letter case, and the page cache.
const SYSTEM: &[&str] = &["strace", "e2fsprogs", "exfat-fuse", "exfatprogs", "vmtouch"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Passed on to `cargo test --workspace`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    cargo_args: Vec<String>,
}

pub(crate) fn run(sh: &Shell, Args { cargo_args }: Args) -> Result<()> {
    install::apt(sh, &[install::POCL, PACKAGES, RECIPES, SYSTEM].concat())?;
    let options = ["--workspace", "--features=workspace-tests/ocl", "--locked", "--no-fail-fast"];
    let test = cmd!(sh, "cargo test {options...} {cargo_args...}");
    Ok(test.env("REQUIRE_OPENCL", "1").run()?)
}
