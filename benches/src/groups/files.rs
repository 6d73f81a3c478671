//! `sloth encode` where no disk holds it back: from a file in memory to the null device.

use anyhow::Result;

use super::GIB;
use super::command::Folder;
use crate::Bench;
use crate::input::Input;
use crate::race::{Effort, Sample};

/// Pieces and layers, the largest first, so that one input serves for all.
const LARGE: [(usize, usize); 5] =
    [(64 * GIB, 1), (16 * GIB, 1), (4 * GIB, 64), (GIB, 1), (GIB / 4, 256)];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (devices, dir) = (&bench.args.devices.to_string(), &bench.args.dir);
    if bench.wants("files/small") {
        small(&Folder::new(bench, dir, 256)?, devices)?;
    }
    if bench.wants("files/cpu") {
        // About a second on any number of cores.
        on_the_cpu(&Folder::new(bench, dir, rayon::current_num_threads() * GIB / 16)?)?;
    }
    let id = |(pieces, layers): (usize, usize)| format!("files/null/{pieces}x{layers}");
    let wanted: Vec<_> = LARGE.into_iter().filter(|&row| bench.wants(&id(row))).collect();
    let Some(&(most, _)) = wanted.first() else { return Ok(()) };
    let mut folder = Folder::new(bench, dir, most)?;
    for (pieces, layers) in wanted {
        folder.shorten(pieces)?;
        folder.layers = layers;
        let rounds = if pieces > 16 * GIB { 1 } else { 3 };
        let ours = Effort::rounds(rounds).measure(|| encode(&folder, devices))?;
        folder.record(&id((pieces, layers)), "sloth encode", ours, None)?;
    }
    Ok(())
}

fn encode(folder: &Folder, devices: &str) -> Result<Sample> {
    folder.sloth(&format!("encode input /dev/null --layers {} --devices {devices}", folder.layers))
}

/// Whether having a GPU slows down a job that is too small for it.
fn small(folder: &Folder, devices: &str) -> Result<()> {
    let both = Effort::STEADY
        .race(vec![Box::new(|| encode(folder, devices)), Box::new(|| encode(folder, "cpu"))])?;
    folder.record("files/small", "sloth encode", both[0], Some(both[1].named("--devices cpu")))
}

fn on_the_cpu(folder: &Folder) -> Result<()> {
    let input = Input::new(folder.pieces);
    let library = |data: &mut [u8], ivs: &[u8]| Ok(sloth_cpu::encode_batch(data, ivs, 1)?);
    let both = Effort::rounds(3).race(vec![
        Box::new(|| encode(folder, "cpu")),
        Box::new(|| input.encode(folder.pieces, 1, library)),
    ])?;
    folder.record(
        "files/cpu",
        "sloth encode --devices cpu",
        both[0],
        Some(both[1].named("encode_batch")),
    )
}
