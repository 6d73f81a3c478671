//! `cargo xtask portability`: the minimum Rust, Windows, macOS, WebAssembly, aarch64, older x86
//! CPUs, and an unoptimised build.

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::install;
use crate::toolchain::{CROSS_RUST, Toolchain, target_variable};

const MINIMUM_RUST: &str = env!("CARGO_PKG_RUST_VERSION");

const WINDOWS: &str = "x86_64-pc-windows-msvc";
const MACOS: &str = "aarch64-apple-darwin";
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
    minimum_rust(sh)?.cargo(sh, "check").args(["--target", WINDOWS]).run()?;
    let cross = cross_rust(sh)?;
    cross.cargo(sh, "check").args(["--target", MACOS]).run()?;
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
    with_targets(sh, CROSS_RUST, &[WASM, AARCH64, MACOS])
}

fn minimum_rust(sh: &Shell) -> Result<Toolchain> {
    with_targets(sh, MINIMUM_RUST, &[WINDOWS])
}

fn with_targets(sh: &Shell, version: &str, targets: &[&str]) -> Result<Toolchain> {
    let components: Vec<_> = targets.iter().map(|target| format!("rust-std-{target}")).collect();
    Toolchain::install(sh, &format!("rust-{version}"), version, &components)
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
