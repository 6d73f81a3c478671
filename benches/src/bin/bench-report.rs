//! What `cargo xtask bench-report` runs.

use std::path::{Path, PathBuf};

use clap::Parser;

/// Makes the tables in docs/performance.md and the README's chart from benches/results.json.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench-report")]
struct Args {
    /// Results of `cargo xtask bench` to merge in first. A later row replaces an earlier one with
    /// the same id and machine.
    runs: Vec<PathBuf>,
    /// Change nothing, and fail if something is out of date.
    #[arg(long, conflicts_with = "runs")]
    check: bool,
}

fn main() -> anyhow::Result<()> {
    let Args { runs, check } = Args::parse();
    sloth_bench::report::update(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), &runs, check)
}
