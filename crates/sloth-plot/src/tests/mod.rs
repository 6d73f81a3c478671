//! Tests of whole operations. They are inside the crate so that they can watch and fail its
//! reads, writes and syncs.

mod damage;
mod power_cut;
mod reading;
mod writing;

use std::fs;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::format::{GROUP_BYTES as MIB, GROUP_SIZE as GROUP};
use crate::{CpuEncoder, Error, Existing, Job, Output, Source, Writer, Written};

const PIECE: usize = sloth_cpu::PIECE_SIZE;
const RESUME: Existing = Existing { replace: false, resume: true };
const REPLACE: Existing = Existing { replace: true, resume: false };

fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn job() -> Job {
    Job { base_iv: Some([9; 32]), first_index: 3, ..Job::default() }
}

/// Where `piece` starts in a plot with headers.
fn offset(piece: usize) -> usize {
    (piece + piece / 256 + 1) * PIECE
}

fn stream(bytes: &[u8]) -> Source {
    Source::stream("stream", Cursor::new(bytes.to_vec())).unwrap()
}

/// What a failing disk answers.
fn io_error() -> io::Error {
    io::Error::from_raw_os_error(if cfg!(windows) { 23 } else { 5 })
}

/// Collects what is written to a stream.
#[derive(Clone, Default)]
struct Collected(Arc<Mutex<Vec<u8>>>);

impl Collected {
    fn output(&self) -> Output {
        Output::stream("collected", self.clone())
    }

    fn bytes(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }
}

impl Write for Collected {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn plot_of(input: &[u8], job: Job) -> Vec<u8> {
    let plot = Collected::default();
    Writer::new(&stream(input), job, &CpuEncoder::default()).write(&plot.output()).unwrap();
    plot.bytes()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    fn file(&self, name: &str, bytes: &[u8]) -> Source {
        fs::write(self.path(name), bytes).unwrap();
        Source::open(self.path(name)).unwrap()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs `writer` into `plot`, and commits or abandons that.
    fn write(&self, writer: &Writer, existing: Existing) -> Result<Written, Error> {
        let output = Output::create(self.path("plot"), existing, &[writer.input])?;
        let written = writer.write(&output).and_then(|written| output.commit().map(|()| written));
        output.abandon();
        written
    }
}
