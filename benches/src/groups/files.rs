//! The `sloth` command that lies beside this program, from file to file.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sloth_cpu::{Backend, PIECE_SIZE};
use tempfile::TempDir;

use super::{GIB, encoder};
use crate::input::{self, CHUNK, Input};
use crate::race::{Effort, Sample};
use crate::results::{Baseline, Measure, Row};
use crate::{Bench, machine};

/// A folder that holds a file of random pieces, named `input`.
struct Files<'a> {
    bench: &'a Bench,
    folder: TempDir,
    pieces: usize,
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let devices = bench.args.devices.to_string();
    if bench.wants("files/small") {
        small(&Files::new(bench, 256)?, &devices)?;
    }
    if bench.wants("files/cpu") {
        // About a second on any number of cores.
        on_the_cpu(&Files::new(bench, rayon::current_num_threads() * GIB / 16)?)?;
    }
    if bench.wants("files/large") {
        large(&Files::new(bench, 16 * GIB)?, &devices)?;
    }
    Ok(())
}

/// Whether having a GPU slows down a job that is too small for it.
fn small(files: &Files, devices: &str) -> Result<()> {
    let encode = |devices| files.encode_and_verify(devices);
    let both =
        Effort::STEADY.race(vec![Box::new(|| encode(devices)), Box::new(|| encode("cpu"))])?;
    files.record("small", "sloth encode", both[0], both[1].named("--devices cpu"))
}

fn on_the_cpu(files: &Files) -> Result<()> {
    let input = Input::new(files.pieces);
    let library = |data: &mut [u8], ivs: &[u8]| Ok(sloth_cpu::encode_batch(data, ivs, 1)?);
    let both = Effort::rounds(3).race(vec![
        Box::new(|| files.encode_and_verify("cpu")),
        Box::new(|| input.encode(files.pieces, 1, library)),
    ])?;
    files.record("cpu", "sloth encode --devices cpu", both[0], both[1].named("encode_batch"))
}

/// Each command beside the slower of the library in memory and a parallel copy of the file.
fn large(files: &Files, devices: &str) -> Result<()> {
    let once = Effort::rounds(1);
    let library = library_rates(files.bench, files.pieces)?;
    let copy = once.measure(|| input::time(|| files.copy("input", "copy")))?;
    files.remove("copy")?;
    let encode =
        once.measure(|| files.sloth(&["encode", "input", "plot", "--devices", devices]))?;
    let verify = once.measure(|| files.sloth(&["verify", "plot", "input"]))?;
    let decode = once.measure(|| files.sloth(&["decode", "plot", "decoded"]))?;
    files.compare("input", "decoded")?;

    let commands = [("encode", encode), ("decode", decode), ("verify", verify)];
    for ((name, ours), library) in commands.into_iter().zip(library) {
        let slower = match library.seconds > copy.seconds {
            true => library.named("the library"),
            false => copy.named("a parallel copy"),
        };
        files.record(&format!("large/{name}"), &format!("sloth {name}"), ours, slower)?;
    }
    Ok(())
}

/// Encode, decode and verify in memory: measured on up to a GiB, and scaled to `all` pieces.
fn library_rates(bench: &Bench, all: usize) -> Result<Vec<Measure>> {
    let pieces = all.min(GIB);
    let (input, ours) = (Input::new(pieces), encoder::start(bench, Backend::best())?);
    let encoded = input.encoded(pieces)?;
    let measures = Effort::STEADY.race(vec![
        Box::new(|| encoder::time(&input, &ours, pieces, 1)),
        Box::new(|| input.decode(&encoded, |data, ivs| Ok(sloth_cpu::decode_batch(data, ivs, 1)?))),
        Box::new(|| {
            input.verify(&encoded, |data, originals, ivs| {
                Ok(sloth_cpu::verify_batch(data, originals, ivs, 1)?)
            })
        }),
    ])?;
    Ok(measures.iter().map(|measure| measure.scaled(all as f64 / pieces as f64)).collect())
}

impl<'a> Files<'a> {
    fn new(bench: &'a Bench, pieces: usize) -> Result<Self> {
        let folder = tempfile::tempdir_in(&bench.args.dir)?;
        let files = Self { bench, folder, pieces: bench.cap(pieces) };
        files.each_chunk(|offset, chunk| {
            input::fill(chunk, offset / CHUNK);
            Ok(files.open("input", offset)?.write_all(chunk)?)
        })?;
        Ok(files)
    }

    fn record(&self, id: &str, work: &str, ours: Measure, baseline: Baseline) -> Result<()> {
        self.bench.record(Row {
            id: format!("files/{id}"),
            machine: machine::with_devices(&self.bench.args.devices)?,
            work: work.into(),
            pieces: self.pieces,
            layers: 1,
            ours,
            baseline: Some(baseline),
        })
    }

    fn encode_and_verify(&self, devices: &str) -> Result<Sample> {
        let sample = self.sloth(&["encode", "input", "plot", "--devices", devices])?;
        self.sloth(&["verify", "plot", "input"])?;
        self.remove("plot")?;
        Ok(sample)
    }

    /// Times the command, and samples its peak memory if it runs for long enough.
    fn sloth(&self, args: &[&str]) -> Result<Sample> {
        let program = env::current_exe()?.with_file_name("sloth");
        let mut command = Command::new(&program);
        command.args(args).arg("--quiet").current_dir(&self.folder);
        thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let mut watcher = None;
            let sample = input::time(|| {
                let mut child =
                    command.spawn().with_context(|| format!("{}", program.display()))?;
                let id = child.id();
                watcher = Some(scope.spawn(move || {
                    let mut peak = None;
                    while ended.recv_timeout(Duration::from_millis(100))
                        == Err(RecvTimeoutError::Timeout)
                    {
                        peak = machine::peak_memory(id).ok().or(peak);
                    }
                    peak
                }));
                let status = child.wait()?;
                ensure!(status.success(), "`sloth {}` ended with {status}", args.join(" "));
                Ok(())
            });
            drop(running);
            Ok(Sample { memory: watcher.and_then(|watcher| watcher.join().ok()?), ..sample? })
        })
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.each_chunk(|offset, chunk| {
            self.open(from, offset)?.read_exact(chunk)?;
            Ok(self.open(to, offset)?.write_all(chunk)?)
        })
    }

    fn compare(&self, one: &str, other: &str) -> Result<()> {
        let len = |name| fs::metadata(self.path(name)).map(|file| file.len());
        ensure!(len(one)? == len(other)?, "{one} and {other} differ in length");
        self.each_chunk(|offset, chunk| {
            let mut second = vec![0; chunk.len()];
            self.open(one, offset)?.read_exact(chunk)?;
            self.open(other, offset)?.read_exact(&mut second)?;
            ensure!(*chunk == second, "{one} and {other} differ after byte {offset}");
            Ok(())
        })
    }

    /// Calls `run` on all cores, with the offset of each chunk and a buffer of its length.
    fn each_chunk(&self, run: impl Fn(usize, &mut [u8]) -> Result<()> + Sync) -> Result<()> {
        let len = self.pieces * PIECE_SIZE;
        (0..len).into_par_iter().step_by(CHUNK).try_for_each_init(
            || vec![0; CHUNK],
            |buffer, offset| run(offset, &mut buffer[..CHUNK.min(len - offset)]),
        )
    }

    fn open(&self, name: &str, offset: usize) -> Result<File> {
        let mut options = File::options();
        let mut file = options.read(true).write(true).create(true).open(self.path(name))?;
        file.seek(SeekFrom::Start(offset as u64))?;
        Ok(file)
    }

    fn remove(&self, name: &str) -> Result<()> {
        Ok(fs::remove_file(self.path(name))?)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
