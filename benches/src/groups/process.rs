//! From the start of a process to its first batch encoded, and the memory that this takes.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sloth_gpu::{OpenClBatch, OpenClEncoder};

use super::GIB;
use super::encoder::ensure_none_dropped;
use crate::incumbent::{GPU_MULTIPLE, NAME};
use crate::input::Input;
use crate::race::{Effort, Sample};
use crate::results::Row;
use crate::{Bench, machine};

/// The caches, the pieces, and whether the incumbent takes part; each of its runs calibrates.
const CASES: [(&str, usize, bool); 5] = [
    ("cold", GIB, true),
    ("warm", GIB, true),
    ("warm", 256, false),
    ("warm", 16_384, false),
    ("warm", 4 * GIB, false),
];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let machine = machine::with_devices(&bench.args.devices)?;
    let folder = tempfile::tempdir()?;
    for (caches, pieces, with_incumbent) in CASES {
        let id = format!("process/{caches}/{pieces}");
        if !bench.wants(&id) {
            continue;
        }
        let pieces = bench.cap(pieces);
        let start = |theirs: bool| {
            let folder = folder.path().join(if theirs { "theirs" } else { "ours" });
            match (caches, folder.exists()) {
                ("cold", true) => fs::remove_dir_all(&folder)?,
                ("warm", false) => drop(spawn(bench, theirs, bench.cap(GIB), &folder)?),
                _ => {}
            }
            spawn(bench, theirs, pieces, &folder)
        };
        let ours = Effort::rounds(3).measure(|| start(false))?;
        let theirs = bench.incumbent.filter(|_| with_incumbent);
        let theirs = theirs.map(|_| Effort::rounds(1).measure(|| start(true))).transpose()?;
        bench.record(Row {
            id,
            machine: machine.clone(),
            work: format!("start and encode, {caches} caches"),
            pieces,
            layers: 1,
            ours,
            baseline: theirs.map(|theirs| theirs.named(format!("{NAME}, GPU"))),
        })?;
    }
    Ok(())
}

/// Runs `child`, with our program cache and the drivers' own in `caches`.
fn spawn(bench: &Bench, theirs: bool, pieces: usize, caches: &Path) -> Result<Sample> {
    fs::create_dir_all(caches)?;
    let mut command = Command::new(env::current_exe()?);
    command.arg(format!("--child={pieces}")).arg(format!("--devices={}", bench.args.devices));
    command.args((!theirs).then_some("--no-incumbent")).stdout(Stdio::piped());
    command
        .envs(["OPENCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"].map(|name| (name, caches)));

    let start = Instant::now();
    let mut child = command.spawn()?;
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
    lines.next();
    let to_main = start.elapsed().as_secs_f64();
    let last = lines.map_while(Result::ok).filter(|line| line.starts_with('{')).last();
    let status = child.wait()?;
    ensure!(status.success(), "the child process ended with {status}");
    let sample: Sample = serde_json::from_str(&last.context("the child process gave no result")?)?;
    Ok(Sample { seconds: to_main + sample.seconds, ..sample })
}

/// Opens an encoder, told what is coming, and encodes once. Making and checking the input counts
/// neither as time nor as memory.
pub(crate) fn child(bench: &Bench, pieces: usize) -> Result<()> {
    println!("started");
    let multiple = if bench.incumbent.is_some() { GPU_MULTIPLE } else { 1 };
    let pieces = pieces.next_multiple_of(multiple);
    let input = Input::new(pieces);
    let before = machine::peak_memory(process::id())?;
    // The encoders outlive the timing.
    let (mut ours, mut theirs) = (None, None);
    let sample = input.encode(pieces, 1, |data, ivs| match bench.incumbent {
        Some(incumbent) => theirs.insert((incumbent.open_gpu)(Some(data.len()))?)(data, ivs, 1),
        None => {
            let builder = OpenClEncoder::builder().devices(bench.args.devices.clone());
            let encoder = builder.batch(OpenClBatch { size: data.len(), layers: 1 }).build()?;
            Ok(ours.insert(encoder).encode(data, ivs, 1)?)
        }
    })?;
    ours.iter().try_for_each(ensure_none_dropped)?;
    let memory = Some(machine::peak_memory(process::id())? - before);
    println!("{}", serde_json::to_string(&Sample { memory, ..sample })?);
    Ok(())
}
