//! A private copy of the published crate `sloth256-189`, as the baseline of measurements.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use regex_lite::Regex;
use xshell::{Shell, cmd};

use crate::workspace;

pub(crate) const NAME: &str = "sloth256-189";
const VERSION: &str = "0.4.2";

/// Copies the crate below `target`, repairs its NVIDIA kernel and returns its folder.
pub(crate) fn fetch(sh: &Shell) -> Result<PathBuf> {
    let scratch = workspace::scratch("incumbent");
    let copy = scratch.join(NAME);
    if copy.exists() {
        return Ok(copy);
    }
    let _cwd = sh.push_dir(sh.create_dir(scratch.join("fetch"))?);
    workspace::write_package(sh, "fetch", &format!("{NAME} = \"={VERSION}\""), "fn main() {}")?;
    cmd!(sh, "cargo vendor --quiet --respect-source-config").run()?;
    let vendored = sh.current_dir().join("vendor").join(NAME);

    // NVIDIA's driver 580 rejects an array member of a returned struct as a pointer argument.
    let kernel = vendored.join("src/opencl/nvidia_specific.cl");
    let published = sh.read_file(&kernel)?;
    let repaired = Regex::new(r"t_op_assign\(&x, (.*)\.l\);")?.replace_all(&published, "x = $1;");
    ensure!(repaired != published, "nothing to repair in {}", kernel.display());
    sh.write_file(&kernel, repaired.as_bytes())?;
    std::fs::rename(vendored, &copy)?;
    Ok(copy)
}
