//! The library's encoder, set up from the options, and its report in words.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cl_cli::{Console, counted};
use cl_core::Selection;
use serde_json::{Value, json};
use sloth_cli::{EncodeError, Writer};
use sloth_cpu::PIECE_SIZE;
use sloth_gpu::{OpenCLEncodeError, OpenClBatch, OpenClEncoder, WorkerReport};

use crate::args::Hardware;
use crate::failure::{Failure, Result};
use crate::progress;

/// Bytes times layers below which the CPU finishes before a driver would have started.
const HINT_FROM: u64 = 256 << 20;
/// The calls that are in flight at once count as one batch.
const HINT_LIMIT: u64 = 2 * Writer::MAX_CALL_BYTES as u64;
/// Calls that run together end together. With a window held back, the cores have work while
/// the others are written and read again.
const MOST_CALLS: usize = 3;

pub(crate) struct Engine {
    pub(crate) encoder: OpenClEncoder,
    layers: usize,
    /// One lock for each call that may run at once.
    turns: Vec<Mutex<()>>,
    calls: AtomicUsize,
}

/// Who did the work.
pub(crate) struct Usage {
    pub(crate) names: String,
    pub(crate) json: Value,
    pub(crate) no_gpu: Option<String>,
}

impl Engine {
    /// `size` is the bytes to encode, where that is known.
    pub(crate) fn new(
        hardware: &Hardware,
        devices: &Selection,
        layers: u32,
        size: Option<u64>,
    ) -> Result<Self> {
        let (calls, threads) = share_out(hardware);
        let mut builder = OpenClEncoder::builder()
            .devices(devices.clone())
            .threads(threads)
            .cpu_backend(hardware.backend());
        if let Some(size) = size.filter(|&size| is_large(size, layers)) {
            let size = (size.min(HINT_LIMIT) as usize).next_multiple_of(PIECE_SIZE);
            builder = builder.batch(OpenClBatch { size, layers: layers as usize });
        }
        let encoder = builder.build().map_err(Failure::device)?;
        let turns = (0..calls).map(|_| Mutex::default()).collect();
        Ok(Self { encoder, layers: layers as usize, turns, calls: AtomicUsize::new(0) })
    }

    pub(crate) fn encode(
        &self,
        pieces: &mut [u8],
        ivs: &[u8],
    ) -> std::result::Result<(), EncodeError> {
        let _turn = self.turns[self.calls.fetch_add(1, Relaxed) % self.turns.len()].lock();
        self.encoder.encode(pieces, ivs, self.layers).map_err(|error| match error {
            OpenCLEncodeError::DataBiggerThanPrime { piece } => EncodeError::Unencodable { piece },
            other => EncodeError::Other(other.to_string()),
        })
    }

    /// Also tells the user of any device that misbehaved: its owner will want to know.
    pub(crate) fn report(&self, console: Console) -> Usage {
        let report = self.encoder.report();
        for worker in &report.workers {
            let (name, rate) = (&worker.name, progress::rate(worker.bytes_per_second()));
            console.detail(format_args!("{name}: {} at {rate}", counted(worker.pieces, "piece")));
            if let Some(why) = &worker.dropped {
                console.warn(format_args!("{name} was dropped: {why}"));
            } else if let Some(fault) = worker.last_fault.as_ref().filter(|_| worker.retried > 0) {
                let pieces = counted(worker.retried, "piece");
                console
                    .warn(format_args!("{name} had {pieces} done again; the last cause: {fault}"));
            }
        }
        if let Some(why) = &report.no_gpu {
            console.detail(format_args!("no GPU was used: {why}"));
        }
        let used = report.workers.iter().filter(|worker| worker.pieces > 0);
        Usage {
            names: used.map(|worker| &*worker.name).collect::<Vec<_>>().join(" + "),
            json: report.workers.iter().map(to_json).collect(),
            no_gpu: report.no_gpu,
        }
    }
}

/// Whether automatic selection may look for GPUs during this job.
pub(crate) fn may_pick_a_gpu(devices: &Selection, layers: u32, size: Option<u64>) -> bool {
    size.is_none_or(|size| is_large(size, layers))
        && devices.uses_opencl()
        && !devices.names_devices()
        && !cl_core::switch_is_set("OPENCL_DISABLE")
}

/// Whether a job is worth starting a GPU for.
fn is_large(size: u64, layers: u32) -> bool {
    size.saturating_mul(layers.into()) >= HINT_FROM
}

/// How many calls may run at once, and the encoder's threads. Each call computes on its own
/// thread too, so more calls than cores would only leave more work unfinished at a crash.
fn share_out(hardware: &Hardware) -> (usize, NonZeroUsize) {
    let threads = hardware.threads();
    if hardware.threads.is_none() {
        return (threads.get().min(MOST_CALLS), threads);
    }
    // A cap is kept to strictly: the calls come out of it.
    let calls = (threads.get() / 4).clamp(1, MOST_CALLS);
    (calls, NonZeroUsize::MIN.saturating_add(threads.get() - calls))
}

fn to_json(worker: &WorkerReport) -> Value {
    json!({
        "name": worker.name,
        "number": worker.device,
        "pieces": worker.pieces,
        "bytes_per_second": worker.bytes_per_second(),
        "retried": worker.retried,
    "late": worker.late,
        "dropped": worker.dropped,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_calls_stay_within_the_thread_cap() {
        for cap in 1..40 {
            let hardware = Hardware { threads: NonZeroUsize::new(cap), ..Hardware::default() };
            let (calls, threads) = share_out(&hardware);
            assert_eq!(calls + threads.get() - 1, cap);
        }
    }
}
