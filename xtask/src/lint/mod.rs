//! `cargo xtask lint-kernels`.

mod baseline;
mod compile;
mod listing;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Result, ensure};
use opencl_kernels::{Dialect, Program};
use walkdir::WalkDir;
use xshell::{Shell, cmd};

use self::compile::{Compilers, Target, capture};
use self::listing::Kernel;
use crate::workspace;

/// The folder of the `.cl` files, below the top of the checkout.
const FOLDER: &str = "kernels";
const SLOTH_KERNEL: &str = "encode_layer";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also count the squaring loop of the published crate sloth256-189.
    #[arg(long)]
    incumbent: bool,
    /// Only the programs whose names contain this.
    name: Option<String>,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let compilers = Compilers::install(sh, workspace::scratch("lint-kernels"))?;
    let all: Vec<_> = opencl_kernels::programs().copied().collect();
    let name = args.name.unwrap_or_default();
    let chosen: Vec<_> = all.iter().copied().filter(|each| each.name.contains(&name)).collect();
    ensure!(!chosen.is_empty(), "no program's name contains `{name}`");

    let mut faults = file_faults(sh, &all)?;
    println!("| Program | Kernel | Target | Registers | Instructions | Squaring loop |");
    println!("|---|---|---|--:|--:|--:|");
    for program in &chosen {
        faults.extend(program_faults(&compilers, program));
    }
    if args.incumbent {
        baseline::print(sh, &compilers)?;
    }
    ensure!(faults.is_empty(), "the kernels have faults:\n\n{}", faults.join("\n"));
    Ok(())
}

/// Finds the `.cl` files that are badly formatted or that no program uses.
fn file_faults(sh: &Shell, programs: &[Program]) -> Result<Vec<String>> {
    let (top, mut faults) = (sh.current_dir(), Vec::new());
    for entry in WalkDir::new(top.join(FOLDER)).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path().strip_prefix(&top)?;
        if path.extension().is_none_or(|extension| extension != "cl") {
            continue;
        }
        let mut used = programs.iter().flat_map(|program| program.files);
        if !used.any(|file| Path::new(FOLDER).join(file.path) == path) {
            faults.push(format!("{}:1: no program uses this file", path.display()));
        }
        let format = cmd!(sh, "clang-format-15 --dry-run --Werror --ferror-limit=3 {path}");
        if let Err(error) = capture(format) {
            faults.push(format!("{error}To mend it: clang-format-15 -i {}", path.display()));
        }
    }
    Ok(faults)
}

/// Compiles a program for each target that may be given it, and prints its rows.
fn program_faults(compilers: &Compilers, program: &Program) -> Vec<String> {
    let options: Vec<_> = ["-cl-std=CL1.2", "-Werror"]
        .into_iter()
        .chain(program.options.split_whitespace())
        .collect();
    let mut faults = Vec::new();
    for target in Target::ALL {
        if program.dialect == Dialect::Ptx && !matches!(target, Target::Nvidia(_)) {
            continue;
        }
        let kernels = match compilers.compile(program.name, &program.source(), &options, target) {
            Ok(kernels) => kernels,
            Err(error) => {
                let log = program.files.iter().fold(format!("{error:#}"), |log, file| {
                    log.replace(&format!("{}:", file.path), &format!("{FOLDER}/{}:", file.path))
                });
                // The other targets would mostly repeat it.
                faults.push(format!("{} does not compile for {target}:\n{log}", program.name));
                break;
            }
        };
        for kernel in kernels {
            let name = &kernel.name;
            print_row(program.name, target, &kernel, name == SLOTH_KERNEL);
            if kernel.spills {
                let place = definition(program, name);
                faults.push(format!("{place}: {name} spills registers on {target}"));
            }
        }
    }
    faults
}

fn print_row(program: &str, target: Target, kernel: &Kernel, is_sloth: bool) {
    let Kernel { name, registers, code, .. } = kernel;
    let width = kernel.simd_width.map(|width| format!(" SIMD{width}")).unwrap_or_default();
    let squaring = match code.squaring_loop() {
        _ if !is_sloth => String::new(),
        Some(length) => length.to_string(),
        None => "not found".into(),
    };
    let instructions = code.len();
    println!(
        "| {program} | {name} | {target}{width} | {registers} | {instructions} | {squaring} |"
    );
}

/// The file and line that define a kernel, or the program's name if a macro does.
fn definition(program: &Program, kernel: &str) -> String {
    let opening = format!("{kernel}(");
    let place = program.files.iter().find_map(|file| {
        let defines = |line: &str| line.split(' ').any(|word| word.starts_with(&opening));
        Some(format!("{FOLDER}/{}:{}", file.path, file.text.lines().position(defines)? + 1))
    });
    place.unwrap_or_else(|| program.name.into())
}
