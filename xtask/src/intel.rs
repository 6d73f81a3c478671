//! `cargo xtask intel`: the parity tests on a GPU vendor's compiler.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

const RUNTIME: &[&str] = &["intel-opencl-rt=2026.2"];

pub(crate) fn run(sh: &Shell) -> Result<()> {
    install::apt(sh, install::POCL)?;
    let prefix = install::conda(sh, "intel-opencl", RUNTIME)?;
    let options = ["--workspace", "--features=workspace-tests/ocl", "--locked"];
    let test = cmd!(sh, "cargo test {options...} --test gpu_parity -- intel::");
    let library = prefix.join("lib/intel-ocl-cpu/libintelocl.so");
    Ok(test.env("INTEL_OPENCL_LIBRARY", library).env("REQUIRE_OPENCL", "1").run()?)
}
