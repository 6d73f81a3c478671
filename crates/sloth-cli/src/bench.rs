//! `sloth bench`: the rates of the real writer and reader, with no disk to wait for.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cl_cache::Cache;
use cl_cli::Console;
use cl_core::Selection;
use serde_json::json;
use sloth_cpu::PIECE_SIZE;
use sloth_plot::format::Parameters;
use sloth_plot::{Error, Job, Layout, Output, Plot, Progress, Reader, Scheme, Source, Writer};

use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::{args, progress};

/// 256 MiB, which is more than a processor caches, so that reading it costs what a file does.
const INPUT_PIECES: usize = 1 << 16;
/// Longer than any run gets.
const ENDLESS: u64 = 1 << 55;
/// Results come in bursts, so a run lasts at least so many times what is in flight.
const ROUNDS: u64 = 3;

struct Row {
    work: &'static str,
    name: String,
    /// In bytes of input a second.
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
    let pattern = pattern()?;
    let mut rows = Vec::new();
    for (name, selection) in encoders {
        spinner.set_message(format!("measuring {name}"));
        rows.push(Row { work: "encode", name, rate: encode_rate(args, &selection, &pattern) });
    }
    spinner.set_message("measuring decoding");
    rows.push(Row { work: "decode", name: hardware.cpu_name(), rate: decode_rate(args, &pattern) });

    let mut lines: Vec<_> = rows.iter().map(describe).collect();
    lines.extend(no_gpu.as_ref().map(|why| format!("no GPU: {why}")));
    let results = rows.iter().map(|Row { work, name, rate }| {
        let error = rate.as_ref().err().map(|failure| &failure.message);
        json!({ "work": work, "name": name, "bytes_per_second": rate.as_ref().ok(), "error": error })
    });
    let results: Vec<_> = results.collect();
    console
        .result(&json!({ "layers": args.layers, "results": results, "no_gpu": no_gpu }), &lines)?;
    rows.into_iter().try_for_each(|row| row.rate.map(drop))
}

/// Any filling will do: the chain turns it into random blocks, as every piece has its own IV.
fn pattern() -> Result<Arc<Vec<u8>>> {
    let (mut pattern, bytes) = (Vec::new(), INPUT_PIECES * PIECE_SIZE);
    pattern
        .try_reserve_exact(bytes)
        .map_err(|cause| Error::Memory { bytes, cause: cause.into() })?;
    pattern.resize(bytes, 0x5a);
    Ok(Arc::new(pattern))
}

fn describe(Row { work, name, rate }: &Row) -> String {
    let rate = rate.as_ref().map_or("failed".into(), |&rate| progress::rate(rate));
    format!("{work}  {rate:>12}  {name}")
}

fn encode_rate(args: &args::Bench, selection: &Selection, pattern: &Arc<Vec<u8>>) -> Result<f64> {
    let engine = Engine::new(&args.hardware, selection)?;
    engine.wait_for_devices();
    let stopwatch = Stopwatch::new(args.seconds);
    let (input, job) = (stopwatch.input(pattern), Job { layers: args.layers, ..Job::default() });
    let progress = |progress: Progress| stopwatch.note(progress.done);
    let writer = Writer { progress: &progress, ..Writer::new(&input, job, &engine) };
    let rate = stopwatch.rate(writer.write(&Output::stream("nothing", io::sink())));
    engine.close();
    rate
}

fn decode_rate(args: &args::Bench, pattern: &Arc<Vec<u8>>) -> Result<f64> {
    let stopwatch = Stopwatch::new(args.seconds);
    // Any bytes are a raw plot.
    let parameters = Parameters { layers: args.layers, base_iv: [1; 32], first_index: 0 };
    let plot = Plot::with_scheme(stopwatch.input(pattern), Scheme::new(parameters, Layout::Raw)?)?;
    let progress = |done| stopwatch.note(done);
    let reader = Reader { cpu: args.hardware.cpu(), progress: &progress, ..Reader::new(&plot) };
    stopwatch.rate(reader.decode(&Output::stream("nothing", io::sink())))
}

/// Times a run in its steady state, and then ends it through its input.
struct Stopwatch {
    time: Duration,
    /// When so many bytes were done, from the first result on.
    marks: Mutex<Vec<(Instant, u64)>>,
    /// The bytes that had been read by the first result, and so fill the pipeline once.
    in_flight: OnceLock<u64>,
    input: Arc<InputState>,
}

#[derive(Default)]
struct InputState {
    read_to: AtomicU64,
    is_stopped: AtomicBool,
}

impl Stopwatch {
    fn new(time: Duration) -> Self {
        Self { time, marks: Mutex::default(), in_flight: OnceLock::new(), input: Arc::default() }
    }

    /// `pattern` over and over.
    fn input(&self, pattern: &Arc<Vec<u8>>) -> Source {
        let (pattern, state) = (Arc::clone(pattern), Arc::clone(&self.input));
        Source::computed("the test input", ENDLESS, move |offset, buffer| {
            if state.is_stopped.load(Relaxed) {
                return Err(Error::Stopped);
            }
            state.read_to.fetch_max(offset + buffer.len() as u64, Relaxed);
            let start = offset as usize % (pattern.len() - buffer.len());
            buffer.copy_from_slice(&pattern[start..][..buffer.len()]);
            Ok(())
        })
    }

    fn note(&self, done: u64) {
        if done > 0 {
            let mut marks = self.marks.lock().unwrap();
            marks.push((Instant::now(), done));
            let in_flight = *self.in_flight.get_or_init(|| self.input.read_to.load(Relaxed));
            if marks[0].0.elapsed() >= self.time && done >= ROUNDS * in_flight {
                self.input.is_stopped.store(true, Relaxed);
            }
        }
    }

    /// The rate of the `run` that this stopped, leaving out its start.
    fn rate<T>(&self, run: std::result::Result<T, Error>) -> Result<f64> {
        if let Some(error) = run.err().filter(|error| !matches!(error, Error::Stopped)) {
            return Err(error.into());
        }
        let (marks, in_flight) =
            (self.marks.lock().unwrap(), self.in_flight.get().copied().unwrap_or(0));
        let (ended, all) = *marks.last().expect("the run was stopped by a mark");
        let warm = marks.iter().rev().find(|&&(_, done)| done <= in_flight.max(all / 3));
        let (began, skipped) = *warm.unwrap_or(&marks[0]);
        Ok((all - skipped) as f64 / (ended - began).as_secs_f64())
    }
}
