//! `cargo xtask test`.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

const PACKAGES: &[&str] = &["ocl-icd-libopencl1", "pocl-opencl-icd", "oclgrind", "parallel"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Passed on to `cargo test --workspace`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    cargo_args: Vec<String>,
}

pub(crate) fn run(sh: &Shell, Args { cargo_args }: Args) -> Result<()> {
    install::apt(sh, PACKAGES)?;
    let test = cmd!(sh, "cargo test --workspace --locked --no-fail-fast {cargo_args...}");
    Ok(test.env("REQUIRE_OPENCL", "1").run()?)
}
