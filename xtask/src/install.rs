//! Installs missing tools, after saying so. Only `apt` changes anything outside `target`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::workspace;

/// The OpenCL loader, and a driver that needs no GPU.
pub(crate) const POCL: &[&str] = &["ocl-icd-libopencl1", "pocl-opencl-icd"];
pub(crate) const POCL_ICD: &str = "/etc/OpenCL/vendors/pocl.icd";

/// Installs those of the Debian or Ubuntu `packages` that are missing.
///
/// Other systems are told what is needed and go on, since they may have it by another name.
pub(crate) fn apt(sh: &Shell, packages: &[&str]) -> Result<()> {
    if !succeeds(cmd!(sh, "dpkg-query --version")) {
        eprintln!("Assuming that this system has what Debian calls {}.", packages.join(", "));
        return Ok(());
    }
    let missing: Vec<_> = packages.iter().copied().filter(|name| !installed(sh, name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing with apt: {}", missing.join(" "));
    let sudo = (cmd!(sh, "id -u").read()? != "0").then_some("sudo");
    let apt = || cmd!(sh, "env {sudo...} env DEBIAN_FRONTEND=noninteractive apt-get -qq");
    // One dead third-party source fails the update, and need not stop the installation.
    apt().arg("update").ignore_status().run()?;
    apt().args(["install", "--yes", "--no-install-recommends"]).args(missing).run()?;
    Ok(())
}

/// Installs conda-forge packages, given as `name=version`, once, and returns their prefix.
pub(crate) fn conda(sh: &Shell, name: &str, specs: &[&str]) -> Result<PathBuf> {
    let prefix = workspace::scratch("tools").join(name);
    let (receipt, wanted) = (prefix.join("installed.txt"), specs.join(" "));
    if sh.read_file(&receipt).ok().as_ref() != Some(&wanted) {
        ensure!(
            succeeds(cmd!(sh, "micromamba --version")),
            "this task needs `micromamba` on the PATH, to fetch {wanted} from conda-forge"
        );
        eprintln!("Installing from conda-forge into {}: {wanted}", prefix.display());
        sh.remove_path(&prefix)?;
        cmd!(sh, "micromamba create --yes -c conda-forge -p {prefix} {specs...}").run()?;
        sh.write_file(receipt, wanted)?;
    }
    Ok(prefix)
}

fn installed(sh: &Shell, package: &str) -> bool {
    let query = cmd!(sh, "dpkg-query --show --showformat='${db:Status-Status} ' {package}");
    query.ignore_stderr().read().is_ok_and(|all| all.split(' ').any(|state| state == "installed"))
}

fn succeeds(command: Cmd) -> bool {
    command.quiet().ignore_stdout().ignore_stderr().run().is_ok()
}
