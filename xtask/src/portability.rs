//! `cargo xtask portability`: the minimum Rust, Windows, WebAssembly, aarch64, older x86 CPUs, and
//! an unoptimised build.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::{install, workspace};

const MINIMUM_RUST: &str = env!("CARGO_PKG_RUST_VERSION");
/// The newest Rust for which conda-forge has both of the cross targets.
const CROSS_RUST: &str = "1.94";

const WINDOWS: &str = "x86_64-pc-windows-msvc";
pub(crate) const WASM: &str = "wasm32-unknown-unknown";
const AARCH64: &str = "aarch64-unknown-linux-gnu";

/// The field suite, the known answers and the list of back ends: quick enough for a slow build.
const SLOTH_TESTS: [&str; 4] =
    ["--package=sloth-cpu", "--package=known-answers", "--lib", "--test=back_ends"];

const RUN_WASM: &str = "new WebAssembly.Instance(new WebAssembly.Module(\
    fs.readFileSync(process.argv[1]))).exports.check_known_answers()";

pub(crate) fn run(sh: &Shell) -> Result<()> {
    install::apt(sh, &["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    install_node(sh)?;
    minimum_rust(sh)?.cargo(sh, "check").run()?;
    windows(sh)?;
    let cross = cross_rust(sh)?;
    webassembly(sh, &cross)?;
    aarch64(sh, &cross)?;
    older_x86(sh)?;
    unoptimised(sh)
}

pub(crate) fn install_node(sh: &Shell) -> Result<()> {
    if cmd!(sh, "node --version").quiet().read().is_err() {
        install::apt(sh, &["nodejs"])?;
    }
    Ok(())
}

pub(crate) fn cross_rust(sh: &Shell) -> Result<Toolchain> {
    Toolchain::install(sh, CROSS_RUST, &[WASM, AARCH64])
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

/// `sloth-cpu` as a dependant's debug build has it, which this workspace's own profile hides.
fn unoptimised(sh: &Shell) -> Result<()> {
    let test = minimum_rust(sh)?.cargo(sh, "test").args(SLOTH_TESTS);
    let output = test.args(["--config", "profile.dev.package.sloth-cpu.opt-level=0"]).read()?;
    println!("{output}");
    let was_noticed = output.contains("an_unoptimised_build_chooses_portable ... ok");
    ensure!(was_noticed, "sloth-cpu did not notice that it was unoptimised");
    Ok(())
}

/// Narrows `cargo test` to [`SLOTH_TESTS`], under an emulator.
fn emulated<'a>(test: Cmd<'a>, target: &str, runner: &str) -> Cmd<'a> {
    test.args(SLOTH_TESTS)
        .args(["--release", "--target", target])
        .env(target_variable(target, "RUNNER"), runner)
}

fn target_variable(target: &str, setting: &str) -> String {
    format!("CARGO_TARGET_{}_{setting}", target.to_uppercase().replace('-', "_"))
}

/// A Rust from conda-forge, with a build folder of its own.
pub(crate) struct Toolchain {
    bin: PathBuf,
    pub(crate) output: PathBuf,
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
        self.unlocked_cargo(sh, command).arg("--locked")
    }

    pub(crate) fn unlocked_cargo<'a>(&self, sh: &'a Shell, command: &str) -> Cmd<'a> {
        let Self { bin, output } = self;
        cmd!(sh, "{bin}/cargo {command} --target-dir {output}").env("RUSTC", bin.join("rustc"))
    }
}
