//! `cargo xtask portability`: the minimum Rust, Windows, WebAssembly, aarch64 and older x86 CPUs.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::{install, workspace};

const MINIMUM_RUST: &str = env!("CARGO_PKG_RUST_VERSION");
/// The newest Rust for which conda-forge has both of the cross targets.
const CROSS_RUST: &str = "1.94";

const WINDOWS: &str = "x86_64-pc-windows-msvc";
const WASM: &str = "wasm32-unknown-unknown";
const AARCH64: &str = "aarch64-unknown-linux-gnu";

const RUN_WASM: &str = "new WebAssembly.Instance(new WebAssembly.Module(\
    fs.readFileSync(process.argv[1]))).exports.check_known_answers()";

pub(crate) fn run(sh: &Shell) -> Result<()> {
    install::apt(sh, &["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    if cmd!(sh, "node --version").quiet().read().is_err() {
        install::apt(sh, &["nodejs"])?;
    }
    minimum_rust(sh)?.cargo(sh, "check").run()?;
    windows(sh)?;
    let cross = Toolchain::install(sh, CROSS_RUST, &[WASM, AARCH64])?;
    webassembly(sh, &cross)?;
    aarch64(sh, &cross)?;
    older_x86(sh)
}

/// Checks the published crates for Windows.
pub(crate) fn windows(sh: &Shell) -> Result<()> {
    Ok(minimum_rust(sh)?.cargo(sh, "check").args(["--target", WINDOWS]).run()?)
}

fn minimum_rust(sh: &Shell) -> Result<Toolchain> {
    Toolchain::install(sh, MINIMUM_RUST, &[WINDOWS])
}

fn webassembly(sh: &Shell, cross: &Toolchain) -> Result<()> {
    let build = cross.cargo(sh, "rustc").args(["--package", "known-answers", "--target", WASM]);
    build.args(["--release", "--crate-type", "cdylib"]).run()?;
    let module = cross.output.join(WASM).join("release/known_answers.wasm");
    cmd!(sh, "node --eval {RUN_WASM} {module}").run()?;
    eprintln!("The known answers hold in WebAssembly.");
    Ok(())
}

fn aarch64(sh: &Shell, cross: &Toolchain) -> Result<()> {
    let test = emulated(cross.cargo(sh, "test"), AARCH64, "qemu-aarch64 -L /usr/aarch64-linux-gnu");
    Ok(test.env(target_variable(AARCH64, "LINKER"), "aarch64-linux-gnu-gcc").run()?)
}

/// Detection must keep a CPU away from instructions that it lacks.
fn older_x86(sh: &Shell) -> Result<()> {
    let minimum = minimum_rust(sh)?;
    for runner in ["qemu-x86_64 -cpu Nehalem", "qemu-x86_64 -cpu Nehalem,+xsave,+avx,+avx2"] {
        emulated(minimum.cargo(sh, "test"), "x86_64-unknown-linux-gnu", runner).run()?;
    }
    Ok(())
}

/// Narrows `cargo test` to the field suite and the known answers, under an emulator.
fn emulated<'a>(test: Cmd<'a>, target: &str, runner: &str) -> Cmd<'a> {
    test.args(["--package", "sloth-cpu", "--package", "known-answers"])
        .args(["--lib", "--release", "--target", target])
        .env(target_variable(target, "RUNNER"), runner)
}

fn target_variable(target: &str, setting: &str) -> String {
    format!("CARGO_TARGET_{}_{setting}", target.to_uppercase().replace('-', "_"))
}

/// A Rust from conda-forge, with a build folder of its own.
struct Toolchain {
    bin: PathBuf,
    output: PathBuf,
}

impl Toolchain {
    fn install(sh: &Shell, version: &str, targets: &[&str]) -> Result<Self> {
        let mut specs = vec![format!("rust={version}")];
        specs.extend(targets.iter().map(|target| format!("rust-std-{target}={version}")));
        let specs: Vec<_> = specs.iter().map(String::as_str).collect();
        let name = format!("rust-{version}");
        let bin = install::conda(sh, &name, &specs)?.join("bin");
        Ok(Self { bin, output: workspace::scratch(&name) })
    }

    fn cargo<'a>(&self, sh: &'a Shell, command: &str) -> Cmd<'a> {
        let Self { bin, output } = self;
        cmd!(sh, "{bin}/cargo {command} --locked --target-dir {output}")
            .env("RUSTC", bin.join("rustc"))
    }
}
