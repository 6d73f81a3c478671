//! The groups of rows. Each makes one table.

mod command;
mod cpu;
mod disk;
pub(crate) mod encoder;
mod files;
mod pipeline;
pub(crate) mod process;
mod wasm;

use anyhow::{Result, ensure};

use crate::Bench;

type Group = (&'static str, fn(&Bench) -> Result<()>);

/// Groups that start processes come before those that leave a context open in this one.
pub(crate) const GROUPS: [Group; 11] = [
    ("cpu", cpu::one_core),
    ("all-cores", cpu::all_cores),
    ("wasm", wasm::run),
    ("process", process::run),
    ("four-cores", encoder::hold_to_four_cores),
    ("one-queue", encoder::hold_to_one_queue),
    ("encoder", encoder::on_defaults),
    ("pipeline", pipeline::run),
    ("kernel", encoder::kernel_alone),
    ("files", files::run),
    ("disk", disk::run),
];

pub(crate) fn parse_filter(filter: &str) -> Result<String> {
    let names = GROUPS.map(|(name, _)| name);
    let known = names.iter().any(|name| filter.split('/').next() == Some(name));
    ensure!(known, "the groups are {}", names.join(", "));
    Ok(filter.trim_end_matches('/').into())
}

/// The bytes in a GiB, as pieces.
const GIB: usize = (1 << 30) / sloth_cpu::PIECE_SIZE;
