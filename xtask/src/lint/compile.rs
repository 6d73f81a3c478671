//! Offline compilers for GPUs that need not be there.
//!
//! The drivers use other front ends, so the counts show regressions and do not predict speed.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use regex_lite::Regex;
use xshell::{Cmd, Shell, cmd};

use super::listing::{self, Kernel};
use crate::install;

const PACKAGES: &[&str] = &[
    "clang-15",
    "clang-format-15",
    "intel-opencl-icd",
    "libclc-15",
    "llvm-15",
    "llvm-spirv-15",
    "spirv-tools",
];
/// CUDA 13 no longer knows sm_61.
const CUDA: &[&str] = &["cuda-nvcc-tools=12.9", "cuda-nvdisasm=12.9"];

#[derive(Clone, Copy)]
pub(super) enum Target {
    Amd(&'static str),
    Nvidia(&'static str),
    SpirV,
    Intel(&'static str),
}

impl Target {
    pub(super) const ALL: [Self; 8] = [
        Self::Amd("gfx906"),
        Self::Amd("gfx1030"),
        Self::Amd("gfx1100"),
        Self::Nvidia("sm_61"),
        Self::Nvidia("sm_86"),
        Self::Nvidia("sm_90"),
        Self::SpirV,
        Self::Intel("dg2"),
    ];
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Amd(chip) | Self::Nvidia(chip) | Self::Intel(chip) => f.write_str(chip),
            Self::SpirV => f.write_str("spir-v"),
        }
    }
}

pub(super) struct Compilers {
    cuda: PathBuf,
    /// Each compilation leaves its listing in a folder below this one.
    output: PathBuf,
}

impl Compilers {
    pub(super) fn install(sh: &Shell, output: PathBuf) -> Result<Self> {
        install::apt(sh, PACKAGES)?;
        Ok(Self { cuda: install::conda(sh, "cuda", CUDA)?.join("bin"), output })
    }

    /// Returns the machine code of each kernel; SPIR-V has none, and is validated instead.
    pub(super) fn compile(
        &self,
        name: &str,
        source: &str,
        options: &[&str],
        target: Target,
    ) -> Result<Vec<Kernel>> {
        let sh = &Shell::new()?;
        let folder = self.output.join(name).join(target.to_string());
        sh.remove_path(&folder)?;
        sh.change_dir(sh.create_dir(folder)?);
        sh.write_file("program.cl", source)?;
        let kernels = match target {
            Target::Amd(chip) => amd(sh, options, chip)?,
            Target::Nvidia(chip) => self.nvidia(sh, options, chip)?,
            Target::Intel(chip) => intel(sh, options, chip)?,
            Target::SpirV => return spir_v(sh, options).map(|()| Vec::new()),
        };
        ensure!(!kernels.is_empty(), "no kernel was found in the compiler's output");
        Ok(kernels)
    }

    fn nvidia(&self, sh: &Shell, options: &[&str], chip: &str) -> Result<Vec<Kernel>> {
        let (ptxas, nvdisasm) = (self.cuda.join("ptxas"), self.cuda.join("nvdisasm"));
        // PTX for the oldest chip serves the newer ones, which this clang does not all know.
        let to_ptx = || {
            with_libclc(clang(sh, options, "nvptx64-nvidia-nvcl"), "nvptx64--nvidiacl")
                .args(["-march=sm_61", "-Xclang", "-target-feature", "-Xclang", "+ptx75"])
                .args(["-D__NV_CL_C_VERSION=120", "-S", "-o", "program.ptx"])
        };
        let assemble = || capture(cmd!(sh, "{ptxas} -arch={chip} -Werror -v program.ptx -o cubin"));
        capture(to_ptx())?;
        let Ok(usage) = assemble() else {
            capture(to_ptx().arg("-gline-directives-only"))?;
            let log = assemble().unwrap_or_else(|error| error.to_string());
            return Err(anyhow!(locate_ptx_errors(&log, &sh.read_file("program.ptx")?)));
        };
        listing::nvidia(&usage, &keep(sh, cmd!(sh, "{nvdisasm} -c cubin"))?)
    }
}

fn amd(sh: &Shell, options: &[&str], chip: &str) -> Result<Vec<Kernel>> {
    // Through to an object file: `-S` accepts invalid inline assembly.
    let clang = with_libclc(clang(sh, options, "amdgcn-amd-amdhsa"), "amdgcn--amdhsa");
    capture(clang.arg(format!("-mcpu={chip}")).args(["-nogpulib", "-c", "-o", "program.o"]))?;
    let notes = capture(cmd!(sh, "llvm-readelf-15 --notes program.o"))?;
    listing::amd(&notes, &keep(sh, cmd!(sh, "llvm-objdump-15 -d --symbolize-operands program.o"))?)
}

fn spir_v(sh: &Shell, options: &[&str]) -> Result<()> {
    // The optimiser invents types and intrinsics that SPIR-V lacks.
    capture(clang(sh, options, "spir64").args(["-O0", "-emit-llvm", "-c", "-o", "program.bc"]))?;
    capture(cmd!(sh, "llvm-spirv-15 program.bc -o program.spv"))?;
    capture(cmd!(sh, "spirv-val program.spv")).map(drop)
}

fn intel(sh: &Shell, options: &[&str], chip: &str) -> Result<Vec<Kernel>> {
    let (options, dump) = (options.join(" "), sh.create_dir("dump")?);
    let ocloc = cmd!(sh, "ocloc compile -file program.cl -device {chip} -options {options}");
    capture(ocloc.env("IGC_ShaderDumpEnable", "1").env("IGC_DumpToCustomDir", &dump))?;
    let mut files = sh.read_dir(dump)?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "asm"));
    files.iter().map(|path| listing::intel(&path.to_string_lossy(), &sh.read_file(path)?)).collect()
}

fn clang<'a>(sh: &'a Shell, options: &[&str], triple: &str) -> Cmd<'a> {
    cmd!(sh, "clang-15 -x cl -O3 -Wall -Wextra -target {triple} {options...} program.cl")
}

fn with_libclc<'a>(clang: Cmd<'a>, library: &str) -> Cmd<'a> {
    clang
        .args(["-Dasm=__asm__", "-Wno-linker-warnings", "-Xclang", "-mlink-builtin-bitcode"])
        .args(["-Xclang", &format!("/usr/lib/clc/{library}.bc")])
}

/// Rewrites the PTX lines in a log of `ptxas` as the source lines that they came from.
fn locate_ptx_errors(log: &str, ptx: &str) -> String {
    let source_of = |ptx_line: usize| {
        let before = ptx.lines().take(ptx_line);
        let directive = before.filter_map(|line| line.trim().strip_prefix(".loc\t")).last()?;
        let mut fields = directive.split_whitespace();
        let (file, line) = (fields.next()?, fields.next()?);
        let path = Regex::new(&format!(r#"\.file\s+{file} .*"(.*)""#)).ok()?.captures(ptx)?;
        Some(format!("{}:{line}:", &path[1]))
    };
    let place = Regex::new(r"ptxas program.ptx, line (\d+);").expect("a valid pattern");
    let located = place.replace_all(log, |found: &regex_lite::Captures| {
        found[1].parse().ok().and_then(source_of).unwrap_or_else(|| found[0].into())
    });
    located.into_owned()
}

/// Runs a disassembler and leaves its listing for people to read.
fn keep(sh: &Shell, disassembler: Cmd) -> Result<String> {
    let listing = capture(disassembler)?;
    sh.write_file("listing.txt", &listing)?;
    Ok(listing)
}

/// Everything that a command prints, which is also the error if it fails.
pub(super) fn capture(command: Cmd) -> Result<String> {
    let output = command.ignore_status().output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), text);
    Ok(text)
}
