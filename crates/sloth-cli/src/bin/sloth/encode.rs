//! `sloth encode`.

use std::mem::ManuallyDrop;
use std::time::Instant;

use cl_cli::{Console, interrupt};
use indicatif::DecimalBytes;
use serde_json::json;
use sloth_cli::format::pieces_in;
use sloth_cli::{Error, Scheme, Writer};
use sloth_cpu::PIECE_SIZE;

use crate::engine::{self, Engine};
use crate::failure::{Failure, Result, Status};
use crate::input::Input;
use crate::output::Output;
use crate::plot::{self, Share};
use crate::resume::{Plan, Unfinished, WINDOW_LATENCY};
use crate::{args, progress};

pub(crate) fn run(args: &args::Encode, console: Console) -> Result<()> {
    let started = Instant::now();
    if let Some(threads) = args.hardware.threads {
        // The pool that reads, hashes and writes large windows.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get());
        pool.build_global().map_err(std::io::Error::other)?;
    }
    let indices = args.plot.open_indices(&[&args.input])?;
    let input = Input::open(&args.input)?;
    let source = input.source()?;
    if let Some(bytes) = source.size().filter(|size| args.plot.raw && size % PIECE_SIZE as u64 > 0)
    {
        // Before sharding, so that every shard fails and not only the last.
        return Err(Error::PartialPiece { name: input.name, bytes }.into());
    }
    let (source, share) = Share::take(source, args.shard)?;
    let inputs: Vec<_> = [&input].into_iter().chain(&indices).collect();
    let output = Output::open(&args.output, args.force, &inputs)?;
    let staged = output.staged();
    if args.resume && staged.is_none() {
        return Err(Failure::usage("--resume needs OUT to be a regular file"));
    }

    // Until this run has begun, the files are an earlier run's or else empty.
    let empty = staged.filter(|staged| staged.earlier.is_none()).map(|staged| staged.paths.clone());
    let discard_empty = move || empty.iter().for_each(|paths| paths.discard());
    let on_signal = discard_empty.clone();
    interrupt::set_cleanup(move || {
        on_signal();
        None
    });
    let prepare = || {
        let plan = Plan::new(args, &inputs, staged)?;
        let scheme = args.plot.scheme(plan.job.base_iv, indices.as_ref(), share.as_ref())?;
        let remaining = source.size().map(|size| size.saturating_sub(plan.skipped()));
        let (devices, layers) = (&args.hardware.devices, plan.job.layers);
        let engine = Engine::new(&args.hardware, devices, layers, remaining)?;
        if engine::may_pick_a_gpu(devices, layers, remaining) {
            cl_cli::warn_of_crashed_drivers(console);
        }
        let unfinished = staged.map(|staged| Unfinished::start(staged, &plan, args)).transpose()?;
        // Dropping the engine would wait for a driver that is still starting.
        Ok((plan, scheme, ManuallyDrop::new(engine), unfinished))
    };
    let (plan, scheme, engine, unfinished) =
        prepare().inspect_err(|_: &Failure| discard_empty())?;
    console.detail(plot::describe(&scheme));

    let skipped = plan.skipped();
    let verb = if skipped > 0 { "resuming" } else { "encoding" };
    let bar = progress::bar(console, verb, source.size(), skipped);
    let run = unfinished.clone();
    interrupt::set_cleanup(move || run?.abandon(true));
    let write = || {
        let writer = Writer {
            input: &source,
            scheme: &scheme,
            output: &output.sink()?,
            encoder: &|pieces, ivs| engine.encode(pieces, ivs),
            threads: args.hardware.threads(),
            backend: args.hardware.backend(),
            latency: args.max_loss.mul_f64(WINDOW_LATENCY),
            written: &|bytes| {
                bar.set_position(bytes);
                unfinished.iter().try_for_each(|run| run.written(bytes))
            },
        };
        let length = plan.carry_out(&writer, staged)?;
        inputs.iter().try_for_each(|input| input.check_unchanged())?;
        unfinished.iter().try_for_each(Unfinished::finish)?;
        output.commit().map(|()| length)
    };
    let written = write();
    interrupt::disarm();
    bar.finish_and_clear();
    let length = written.map_err(|failure: Failure| {
        // Bad input will not get better, but a refusal must not cost an earlier run's work.
        let can_recover = failure.status != Status::Usage;
        match unfinished.and_then(|run| run.abandon(can_recover || skipped > 0)) {
            Some(advice) if can_recover => failure.advise(&advice),
            _ => failure,
        }
    })?;
    summarize(console, &scheme, &engine, length, skipped, started)
}

fn summarize(
    console: Console,
    scheme: &Scheme,
    engine: &Engine,
    length: u64,
    skipped: u64,
    started: Instant,
) -> Result<()> {
    let time = started.elapsed();
    let usage = engine.report(console);
    let mut line = format!("encoded {}", progress::throughput(length - skipped, time));
    if !usage.names.is_empty() {
        line += &format!(" on {}", usage.names);
    }
    if skipped > 0 {
        line += &format!(", resuming after {}", DecimalBytes(skipped));
    }
    let fields = json!({
        "bytes": length,
        "pieces": pieces_in(length),
        "resumed_bytes": skipped,
        "seconds": time.as_secs_f64(),
        "devices": usage.json,
        "no_gpu": usage.no_gpu,
    });
    Ok(console.summary(&plot::with_parameters(fields, scheme), line)?)
}
