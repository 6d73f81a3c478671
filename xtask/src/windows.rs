//! `cargo xtask windows`: builds for Windows, and runs the result under Wine.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::toolchain::{CROSS_RUST, Toolchain, target_variable};
use crate::{install, workspace};

/// The one Windows target that links without Microsoft's libraries.
pub(crate) const TARGET: &str = "x86_64-pc-windows-gnu";

/// Rust's standard library imports this function, which Wine 8 lacks. An older one does the same.
const RANDOM_LIBRARY: &str =
    "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n";

pub(crate) fn run(sh: &Shell) -> Result<()> {
    let (compiler, wine) = (Compiler::install(sh)?, Wine::install(sh)?);
    let test = compiler.cargo(sh, "test").args(["--package=sloth-cli", "--package=sloth-plot"]);
    let test = test.args(["--tests", "--no-fail-fast", "--", "--include-ignored"]);
    Ok(wine.configure(test).env(target_variable(TARGET, "RUNNER"), "wine").run()?)
}

/// conda-forge has no standard library for the target, so this builds it from its source.
pub(crate) struct Compiler(Toolchain);

impl Compiler {
    pub(crate) fn install(sh: &Shell) -> Result<Self> {
        install::apt(sh, &["gcc-mingw-w64-x86-64-win32"])?;
        let toolchain =
            Toolchain::install(sh, "rust-windows", CROSS_RUST, &["rust-src".to_owned()])?;
        let (rustc, rustlib) =
            (toolchain.prefix.join("bin/rustc"), toolchain.prefix.join("lib/rustlib"));
        // Cargo builds all of the library but the two objects that every program starts with.
        for name in ["rsbegin", "rsend"] {
            let source = rustlib.join(format!("src/rust/library/rtstartup/{name}.rs"));
            let object = sh.create_dir(rustlib.join(TARGET).join("lib"))?.join(format!("{name}.o"));
            let options = ["--emit=obj", "-O", "-Cpanic=abort", "--crate-type=lib"];
            let compile = cmd!(sh, "{rustc} --target {TARGET} {options...} -o {object} {source}");
            compile.env("RUSTC_BOOTSTRAP", "1").run()?;
        }
        Ok(Self(toolchain))
    }

    pub(crate) fn cargo<'a>(&self, sh: &'a Shell, command: &str) -> Cmd<'a> {
        let cargo = self.0.cargo(sh, command).env("RUSTC_BOOTSTRAP", "1");
        cargo.args(["-Zbuild-std", "--release", "--target", TARGET])
    }

    /// The folder of the programs that it has built.
    pub(crate) fn output(&self) -> PathBuf {
        self.0.output.join(TARGET).join("release")
    }
}

/// A Wine with a folder of its own, which passes OpenCL calls on to PoCL.
pub(crate) struct Wine {
    prefix: PathBuf,
}

impl Wine {
    pub(crate) fn install(sh: &Shell) -> Result<Self> {
        // Without the preloader, Linux now and then puts the heap at an address that Windows fixes,
        // and the program ends with status 1 before it has started.
        let packages = ["wine", "wine64", "wine64-preloader", "gcc-mingw-w64-x86-64-win32"];
        install::apt(sh, &[&packages, install::POCL].concat())?;
        let wine = Self { prefix: sh.create_dir(workspace::scratch("tools/wine"))? };
        let library = wine.prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
        if !library.exists() {
            wine.configure(cmd!(sh, "wine wineboot --init")).run()?;
        }
        if !library.exists() {
            let exports = wine.prefix.join("exports.def");
            sh.write_file(&exports, RANDOM_LIBRARY)?;
            cmd!(sh, "x86_64-w64-mingw32-gcc -shared -nostdlib -Wl,-e0 -o {library} {exports}")
                .run()?;
        }
        Ok(wine)
    }

    /// Wine ends a process's other threads with SIGQUIT, and a handler of PoCL's compiler can turn
    /// that into the death of the process. A parent inside Wine still gets the true status.
    pub(crate) fn command<'a>(&self, sh: &'a Shell, program: &str) -> Cmd<'a> {
        self.configure(cmd!(sh, "wine cmd /c {program}"))
    }

    fn configure<'a>(&self, command: Cmd<'a>) -> Cmd<'a> {
        let command = command.env("WINEPREFIX", &self.prefix).env("WINEDEBUG", "-all");
        command.env("OCL_ICD_VENDORS", install::POCL_ICD)
    }
}
