//! What an encoder tells its caller.

use std::time::Duration;

use cl_cache::Ban;
use sloth_cpu::PIECE_SIZE;

/// How far a call has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Pieces that are encoded and checked.
    pub done: usize,
    /// Pieces in the batch.
    pub total: usize,
}

/// Who has done what since the encoder was made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The CPU if it encodes, then each OpenCL device that has been started.
    pub workers: Vec<WorkerReport>,
    /// Why automatic selection found no GPU, once it has looked.
    pub no_gpu: Option<String>,
    /// Drivers that were left out because they have crashed or hung.
    pub bans: Vec<Ban>,
}

/// One worker's part of a [`Report`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WorkerReport {
    /// The device's name, or the CPU's back end.
    pub name: String,
    /// The OpenCL device's number; `None` for the CPU.
    pub device: Option<usize>,
    /// The OpenCL programs that passed their self-test on it.
    pub programs: Vec<&'static str>,
    /// Pieces that it encoded, even if their call later failed.
    pub pieces: u64,
    /// How long it had work.
    pub busy: Duration,
    /// Pieces that it got wrong or failed on, and that were handed out again.
    pub retried: u64,
    /// Pieces that were handed out again because it was late with them. A few mean nothing.
    pub late: u64,
    /// Its latest fault.
    pub last_fault: Option<String>,
    /// Why it is no longer used.
    pub dropped: Option<String>,
    /// The pinned memory that it holds now.
    pub memory: usize,
}

impl WorkerReport {
    /// Bytes encoded a second while it had work. A byte counts once, whatever its layers.
    pub fn bytes_per_second(&self) -> f64 {
        let seconds = self.busy.as_secs_f64();
        if seconds > 0.0 { self.pieces as f64 * PIECE_SIZE as f64 / seconds } else { 0.0 }
    }
}
