//! Runs the `sloth` command that lies beside this program, in a folder of its own.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sloth_cpu::PIECE_SIZE;
use tempfile::TempDir;

use crate::input::{self, CHUNK};
use crate::race::Sample;
use crate::results::{Baseline, Measure, Row};
use crate::{Bench, machine};

/// A folder that holds a file of random pieces, named `input`.
pub(super) struct Folder<'a> {
    bench: &'a Bench,
    folder: TempDir,
    pub(super) pieces: usize,
    pub(super) layers: usize,
}

impl<'a> Folder<'a> {
    pub(super) fn new(bench: &'a Bench, parent: &Path, pieces: usize) -> Result<Self> {
        let folder = Self {
            bench,
            folder: tempfile::tempdir_in(parent)?,
            pieces: bench.cap(pieces),
            layers: 1,
        };
        folder.each_chunk(|offset, chunk| {
            input::fill(chunk, offset / CHUNK);
            Ok(folder.open("input", offset)?.write_all(chunk)?)
        })?;
        folder.open("input", 0)?.sync_all()?;
        Ok(folder)
    }

    /// Cuts the input down to so many pieces.
    pub(super) fn shorten(&mut self, pieces: usize) -> Result<()> {
        self.pieces = self.pieces.min(pieces);
        Ok(self.open("input", 0)?.set_len((self.pieces * PIECE_SIZE) as u64)?)
    }

    pub(super) fn record(
        &self,
        id: &str,
        work: &str,
        ours: Measure,
        baseline: Option<Baseline>,
    ) -> Result<()> {
        let (id, work, pieces, layers) = (id.into(), work.into(), self.pieces, self.layers);
        let machine = machine::with_devices(&self.bench.args.devices)?;
        self.bench.record(Row { id, machine, work, pieces, layers, ours, baseline })
    }

    /// Times `sloth` with the words of `line`.
    pub(super) fn sloth(&self, line: &str) -> Result<Sample> {
        self.sloth_ending_with(0, line)
    }

    pub(super) fn sloth_ending_with(&self, status: i32, line: &str) -> Result<Sample> {
        let mut command = Command::new(env::current_exe()?.with_file_name("sloth"));
        if status != 0 {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        self.time(command.args(line.split_whitespace()).arg("--quiet"), status)
    }

    /// Times a command, and samples its peak memory if it runs for long enough.
    pub(super) fn time(&self, command: &mut Command, expected_status: i32) -> Result<Sample> {
        command.current_dir(&self.folder);
        thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let mut watcher = None;
            let sample = input::time(|| {
                let mut child = command.spawn().with_context(|| format!("{command:?}"))?;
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
                ensure!(status.code() == Some(expected_status), "{command:?} ended with {status}");
                Ok(())
            });
            drop(running);
            Ok(Sample { memory: watcher.and_then(|watcher| watcher.join().ok()?), ..sample? })
        })
    }

    /// Requires a file to be the same as the input.
    pub(super) fn compare_with_input(&self, name: &str) -> Result<()> {
        ensure!(
            fs::metadata(self.path(name))?.len() == (self.pieces * PIECE_SIZE) as u64,
            "{name} has another length"
        );
        self.each_chunk(|offset, chunk| {
            let mut found = vec![0; chunk.len()];
            input::fill(chunk, offset / CHUNK);
            self.open(name, offset)?.read_exact(&mut found)?;
            ensure!(*chunk == found, "{name} differs from the input after byte {offset}");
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

    pub(super) fn open(&self, name: &str, offset: usize) -> Result<File> {
        let mut options = File::options();
        let mut file = options.read(true).write(true).create(true).open(self.path(name))?;
        file.seek(SeekFrom::Start(offset as u64))?;
        Ok(file)
    }

    /// Also waits for the disk to be done with that, which would else slow the next run.
    pub(super) fn remove(&self, name: &str) -> Result<()> {
        fs::remove_file(self.path(name))?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
