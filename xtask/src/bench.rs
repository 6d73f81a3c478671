//! `cargo xtask bench` and `cargo xtask bench-report`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::portability::{self, WASM};
use crate::{incumbent, install, workspace};

/// The baseline is C++ with OpenMP, and links to OpenCL.
const PACKAGES: &[&str] = &["g++", "ocl-icd-opencl-dev", "opencl-c-headers"];

/// For WebAssembly the baseline is C, and asks for `llvm-ar` by that name.
const WASM_PACKAGES: &[&str] = &["clang-15", "llvm"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only build target/bench/sloth-bench and its `sloth`, to be copied to another machine.
    #[arg(long)]
    build_only: bool,
    #[command(flatten)]
    program: ProgramArgs,
}

#[derive(clap::Args)]
pub(crate) struct ProgramArgs {
    /// Passed on to the program; `-- --help` lists them.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

pub(crate) fn run(sh: &Shell, Args { build_only, program }: Args) -> Result<()> {
    let (bench, mut args) = (build(sh)?, program.args);
    if args.is_empty() || args.iter().any(|arg| arg.starts_with("wasm")) {
        build_wasm(sh, &bench.with_extension("wasm"))?;
    }
    if build_only {
        return Ok(());
    }
    if !args.iter().any(|arg| arg.starts_with("--json")) {
        args.push(format!("--json={}", bench.with_file_name("results.json").display()));
    }
    let _callers = sh.push_dir(std::env::current_dir()?);
    Ok(cmd!(sh, "{bench} {args...}").run()?)
}

pub(crate) fn report(sh: &Shell, ProgramArgs { args }: ProgramArgs) -> Result<()> {
    let _callers = sh.push_dir(std::env::current_dir()?);
    Ok(cmd!(sh, "cargo run --quiet --package sloth-bench -- {args...}").run()?)
}

/// Builds the program in a workspace of its own, with our locked versions and release profile.
fn build(sh: &Shell) -> Result<PathBuf> {
    install::apt(sh, PACKAGES)?;
    let (root, target) = (workspace::root(), workspace::build_dir());
    let dependencies = format!(
        "sloth-bench = {{ path = {:?} }}\n\
         {} = {{ path = {:?}, features = [\"opencl\"] }}\n\
         openmp-sys = {{ version = \"1\", features = [\"static\"] }}\n",
        root.join("benches"),
        incumbent::NAME,
        incumbent::fetch(sh)?,
    );
    let manifest = sh.read_file("Cargo.toml")?;
    let profiles = manifest.find("\n[profile.release").map_or("", |start| &manifest[start..]);
    let main = sh.read_file("benches/incumbent/main.rs")?;
    {
        let _cwd = sh.push_dir(sh.create_dir(workspace::scratch("incumbent/bench"))?);
        workspace::write_package(sh, "bench", &(dependencies + profiles), &main)?;
        sh.copy_file(root.join("Cargo.lock"), "Cargo.lock")?;
        cmd!(sh, "cargo build --release --target-dir {target}").run()?;
    }
    cmd!(sh, "cargo build --release --locked --package sloth-cli --target-dir {target}").run()?;

    let (built, folder) = (target.join("release"), sh.create_dir(workspace::scratch("bench"))?);
    cmd!(sh, "strip -o {folder}/sloth-bench {built}/bench").run()?;
    cmd!(sh, "strip -o {folder}/sloth {built}/sloth").run()?;
    Ok(folder.join("sloth-bench"))
}

/// Builds the module of the group `wasm`, on cargo's default release profile.
fn build_wasm(sh: &Shell, module: &Path) -> Result<()> {
    install::apt(sh, WASM_PACKAGES)?;
    portability::install_node(sh)?;
    let (root, cross) = (workspace::root(), portability::cross_rust(sh)?);
    let manifest = format!(
        "sloth-cpu = {{ path = {:?}, default-features = false }}\n\
         {} = {{ path = {:?}, default-features = false }}\n\
         [lib]\nname = \"module\"\npath = {:?}\ncrate-type = [\"cdylib\"]\n",
        root.join("crates/sloth-cpu"),
        incumbent::NAME,
        incumbent::fetch(sh)?,
        root.join("benches/wasm/lib.rs"),
    );
    let _cwd = sh.push_dir(sh.create_dir(workspace::scratch("incumbent/wasm"))?);
    workspace::write_package(sh, "wasm", &manifest, "fn main() {}")?;
    sh.copy_file(root.join("Cargo.lock"), "Cargo.lock")?;
    let build = cross.unlocked_cargo(sh, "build").args(["--lib", "--release", "--target", WASM]);
    build.env("CC", "clang-15").env("CFLAGS", "-ffreestanding").run()?;
    Ok(sh.copy_file(cross.output.join(WASM).join("release/module.wasm"), module)?)
}
