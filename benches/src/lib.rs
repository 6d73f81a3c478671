//! Measures the workspace and the published crate `sloth256-189` in turn, on the same random
//! input, and checks every output. `cargo xtask bench` builds and runs it.

mod groups;
mod incumbent;
mod input;
mod machine;
mod race;
pub mod report;
mod results;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use cl_core::Selection;
use clap::Parser;

use crate::groups::{GROUPS, process};
pub use crate::incumbent::{GpuEncoder, Incumbent};
use crate::results::Row;

/// Measures Sloth encoders beside sloth256-189, and checks every output.
#[derive(Parser)]
#[command(name = "sloth-bench")]
struct Args {
    /// Groups (cpu, all-cores, wasm, process, four-cores, one-queue, encoder, pipeline, kernel,
    /// files, disk) or rows, such as encoder/1024x1 or cpu/decode. The default is everything.
    #[arg(value_parser = groups::parse_filter)]
    only: Vec<String>,
    /// The results. It is saved after each row, and keeps the other rows that it has.
    #[arg(long, default_value = "results.json")]
    json: PathBuf,
    /// Measure without sloth256-189.
    #[arg(long)]
    no_incumbent: bool,
    /// Our devices, as for `sloth --devices`.
    #[arg(long, default_value_t)]
    devices: Selection,
    /// Cut larger batches and files down to this, for a trial on a slow machine.
    #[arg(long, default_value_t = 16 << 20, value_parser = clap::value_parser!(u32).range(32..))]
    max_pieces: u32,
    /// Memory-backed storage with room for a file of 64 GiB.
    #[arg(long, default_value = "/dev/shm")]
    dir: PathBuf,
    /// A folder on a real disk, with room for four files of 3 GiB.
    #[arg(long, default_value = ".")]
    disk: PathBuf,
    /// Set on the copy of this program that measures this group under a limit.
    #[arg(long, hide = true)]
    held: Option<String>,
    /// Set on a copy of this program that encodes so many pieces once.
    #[arg(long, hide = true)]
    child: Option<usize>,
}

/// What every group needs.
struct Bench {
    args: Args,
    incumbent: Option<Incumbent>,
    /// Whether the running group has given a row.
    recorded: AtomicBool,
}

impl Bench {
    fn new(args: Args, incumbent: Incumbent) -> Self {
        Self { incumbent: (!args.no_incumbent).then_some(incumbent), args, recorded: false.into() }
    }

    /// Whether the row, or some row of the group, was asked for.
    fn wants(&self, id: &str) -> bool {
        let agrees = |filter: &String| filter.split('/').zip(id.split('/')).all(|(a, b)| a == b);
        self.args.only.is_empty() || self.args.only.iter().any(agrees)
    }

    fn cap(&self, pieces: usize) -> usize {
        pieces.min(self.args.max_pieces as usize)
    }

    fn record(&self, row: Row) -> Result<()> {
        println!("{:<28} {}", row.id, report::cells(&row).join(" | "));
        self.recorded.store(true, Relaxed);
        results::merge(&self.args.json, [row])
    }

    fn run(&self) -> Result<()> {
        if let Some(pieces) = self.args.child {
            return process::child(self, pieces);
        }
        if let Some(group) = &self.args.held {
            return groups::encoder::held(self, group);
        }
        // Time on a GPU is dear, so one failure does not cost the groups after it.
        let mut failed = Vec::new();
        for (name, run) in GROUPS.into_iter().filter(|(name, _)| self.wants(name)) {
            let outcome = run(self).and_then(|()| {
                ensure!(self.recorded.swap(false, Relaxed), "no such row on this machine");
                Ok(())
            });
            if let Err(error) = outcome {
                eprintln!("{name}: {error:#}");
                failed.push(name);
            }
        }
        ensure!(failed.is_empty(), "these groups failed: {}", failed.join(", "));
        Ok(())
    }
}

/// The whole program, given the baseline.
pub fn main(incumbent: Incumbent) -> ExitCode {
    match Bench::new(Args::parse(), incumbent).run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HONEST: Incumbent = Incumbent {
        encode: |piece, iv, layers| Ok(sloth_cpu::encode(piece, iv, layers)?),
        decode: |piece, iv, layers| Ok(sloth_cpu::decode(piece, iv, layers)?),
        open_gpu: |_| {
            Ok(Box::new(|pieces, ivs, layers| Ok(sloth_cpu::encode_batch(pieces, ivs, layers)?)))
        },
    };

    fn run(incumbent: Incumbent, only: &str) -> Result<Vec<Row>> {
        let folder = tempfile::tempdir()?;
        let mut args = Args::parse_from(["sloth-bench", "--devices=cpu", "--max-pieces=32", only]);
        args.json = folder.path().join("results.json");
        let bench = Bench::new(args, incumbent);
        bench.run()?;
        results::load(&bench.args.json)
    }

    #[test]
    fn measures_just_the_row_that_is_asked_for() {
        let rows = run(HONEST, "cpu/decode/256/portable").unwrap();
        assert_eq!(rows.len(), 1);
        assert_eq!((rows[0].id.as_str(), rows[0].pieces), ("cpu/decode/256/portable", 32));
        assert!(rows[0].ours.runs >= 5 && rows[0].baseline.is_some());
        assert!(run(HONEST, "cpu/decode/255").is_err());
    }

    #[test]
    fn a_wrong_output_gives_no_row() {
        let idle = |_: &mut [u8], _: &[u8], _| Ok(());
        assert!(run(Incumbent { encode: idle, ..HONEST }, "cpu/encode/19").is_err());
        assert!(run(Incumbent { decode: idle, ..HONEST }, "cpu/decode/256").is_err());
        assert!(run(Incumbent { decode: idle, ..HONEST }, "cpu/verify/256").is_err());
        let open_gpu = |_| Ok(Box::new(|_: &mut [u8], _: &[u8], _| Ok(())) as GpuEncoder);
        assert!(run(Incumbent { open_gpu, ..HONEST }, "encoder/256x1").is_err());
    }
}
