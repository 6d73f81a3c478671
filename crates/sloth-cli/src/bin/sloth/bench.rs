//! `sloth bench`: each device's rate at one layer, from memory to memory, results checked.

use std::time::{Duration, Instant};

use cl_cache::Cache;
use cl_cli::Console;
use cl_core::Selection;
use rayon::ThreadPoolBuilder;
use serde_json::json;
use sloth_cpu::{PIECE_SIZE, iv};

use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::{args, progress};

/// 512 MiB, which fills the largest GPUs.
const ENCODE_PIECES: usize = 1 << 17;
/// 128 MiB, which is more than most processors cache.
const DECODE_PIECES: usize = 1 << 15;

struct Row {
    work: &'static str,
    name: String,
    rate: Result<f64>,
}

pub(crate) fn run(args: &args::Bench, console: Console) -> Result<()> {
    let hardware = &args.hardware;
    let selection = &hardware.devices;
    let (devices, no_gpu) = match Cache::default().resolve(selection) {
        Ok(devices) => (devices, None),
        Err(why) if selection.is_automatic() => (Vec::new(), Some(why.to_string())),
        Err(why) => return Err(Failure::device(why)),
    };
    let mut encoders: Vec<(String, Selection)> = Vec::new();
    let only = |term: &str| term.parse().map_err(Failure::device);
    if selection.uses_host() {
        encoders.push((hardware.cpu_name(), only("cpu")?));
    }
    for device in &devices {
        encoders.push((device.to_string(), only(&device.number.to_string())?));
    }
    if encoders.len() > 1 {
        encoders.push(("all of these together".into(), selection.clone()));
    }

    let spinner = console.spinner();
    let mut rows = Vec::new();
    for (name, selection) in encoders {
        spinner.set_message(format!("measuring {name}"));
        rows.push(Row { work: "encode", name, rate: encode_rate(args, &selection) });
    }
    spinner.set_message("measuring decoding");
    rows.push(Row { work: "decode", name: hardware.cpu_name(), rate: decode_rate(args) });
    spinner.finish_and_clear();

    let mut lines: Vec<_> = rows.iter().map(describe).collect();
    lines.extend(no_gpu.as_ref().map(|why| format!("no GPU: {why}")));
    let results = rows.iter().map(|Row { work, name, rate }| {
        let error = rate.as_ref().err().map(|failure| &failure.message);
        json!({ "work": work, "name": name, "bytes_per_second": rate.as_ref().ok(), "error": error })
    });
    console.result(&json!({ "results": results.collect::<Vec<_>>(), "no_gpu": no_gpu }), &lines)?;
    rows.into_iter().try_for_each(|row| row.rate.map(drop))
}

fn describe(Row { work, name, rate }: &Row) -> String {
    let rate = rate.as_ref().map_or("failed".into(), |&rate| progress::rate(rate));
    format!("{work}  {rate:>12}  {name}")
}

fn encode_rate(args: &args::Bench, selection: &Selection) -> Result<f64> {
    let Engine { encoder, .. } = Engine::new(&args.hardware, selection, 1, None)?;
    encoder.wait_for_devices();
    measure(args.seconds, ENCODE_PIECES, |pieces, ivs| {
        encoder.encode(pieces, ivs, 1).map_err(Failure::device)
    })
}

fn decode_rate(args: &args::Bench) -> Result<f64> {
    let pool = ThreadPoolBuilder::new().num_threads(args.hardware.threads().get()).build();
    let (pool, backend) = (pool.map_err(Failure::device)?, args.hardware.backend());
    measure(args.seconds, DECODE_PIECES, |pieces, ivs| {
        pool.install(|| backend.decode_batch(pieces, ivs, 1)).map_err(Failure::device)
    })
}

/// The best rate in bytes a second. The batch grows until a call takes a tenth of the `time`.
fn measure(
    time: Duration,
    most_pieces: usize,
    work: impl Fn(&mut [u8], &[u8]) -> Result<()>,
) -> Result<f64> {
    let (mut pieces, mut ivs) = (Vec::new(), Vec::new());
    let (mut count, mut spent, mut best) = (16, Duration::ZERO, 0.0_f64);
    while spent < time {
        if pieces.len() < count * PIECE_SIZE {
            // The chain turns any filling into random blocks, as every piece has its own IV.
            pieces.resize(count * PIECE_SIZE, 0x5a);
            ivs = iv::for_pieces(&iv::from_public_key(&[0; 32]), 0..count as u64);
        }
        let started = Instant::now();
        work(&mut pieces, &ivs)?;
        let taken = started.elapsed();
        spent += taken;
        best = best.max(pieces.len() as f64 / taken.as_secs_f64());
        if taken < time / 10 && count < most_pieces {
            count = (count * if taken < time / 40 { 4 } else { 2 }).min(most_pieces);
            // Devices need some calls at a size before they show their rate.
            spent = Duration::ZERO;
        }
    }
    Ok(best)
}
