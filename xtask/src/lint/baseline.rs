//! The incumbent's kernel through the same compilers, put together as its host code does.

use anyhow::Result;
use xshell::Shell;

use super::compile::{Compilers, Target};
use super::print_row;
use crate::incumbent::{self, NAME};

pub(super) fn print(sh: &Shell, compilers: &Compilers) -> Result<()> {
    let folder = incumbent::fetch(sh)?.join("src/opencl");
    let join = |files: &[&str]| -> Result<String> {
        files.iter().map(|file| Ok(sh.read_file(folder.join(file))? + "\n")).collect()
    };
    let nvidia = join(&["mod256-189.cu", "nvidia_specific.cl", "encode.cl"])?;
    let others = join(&["non_nvidia.cl", "encode.cl"])?;
    for target in Target::ALL {
        let (source, options, note): (_, &[&str], _) = match target {
            Target::Amd("gfx906") => (&others, &["-w", "-D__AMD_GPU__", "-DVCC_T=u64"], ""),
            // Its AMD assembly overlaps operands in a way that this chip's assembler refuses.
            Target::Amd("gfx1100") => (&others, &["-w", "-D__INTEL_GPU__"], ", plain C"),
            Target::Amd(_) => (&others, &["-w", "-D__AMD_GPU__", "-DVCC_T=u32"], ""),
            // It casts between address spaces, which clang allows only from 2.0 on.
            Target::Nvidia(_) => (&nvidia, &["-w", "-cl-std=CL2.0"], ""),
            Target::Intel(_) => (&others, &["-w", "-D__INTEL_GPU__"], ""),
            Target::SpirV => continue,
        };
        for kernel in compilers.compile(NAME, source, options, target)? {
            print_row(&format!("{NAME}{note}"), target, &kernel, true);
        }
    }
    Ok(())
}
