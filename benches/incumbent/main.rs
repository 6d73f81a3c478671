//! The benchmark program. `cargo xtask bench` builds it outside the workspace, because the
//! baseline needs OpenCL headers, a repaired kernel, and other features than the tests' oracle.

use sloth_bench::Incumbent;
use sloth256_189::cpu;
use sloth256_189::opencl::{OpenClBatch, OpenClEncoder};

fn main() -> std::process::ExitCode {
    sloth_bench::main(Incumbent {
        encode: |piece, iv, layers| Ok(cpu::encode(piece, iv, layers)?),
        decode: |piece, iv, layers| Ok(cpu::decode(piece, iv, layers)?),
        open_gpu: |hint| {
            let hint = hint.map(|size| OpenClBatch { size, layers: 1 });
            let mut encoder = OpenClEncoder::new(hint)?;
            Ok(Box::new(move |pieces, ivs, layers| Ok(encoder.encode(pieces, ivs, layers)?)))
        },
    })
}
