//! The CPU's threads, as the schedule sees them.

use std::time::Duration;

use super::pace::Cost;
use super::plan::HostOffer;
use crate::WorkerReport;

/// Seconds for a layer of a piece until tasks have been timed: a typical core with AVX-512.
const FIRST_ENCODE_COST: Cost = Cost(70e-6);
const FIRST_CHECK_COST: Cost = Cost(1e-6);
/// Layers of pieces in a task that copies or decodes: half a MiB, which hides the lock's cost.
const LIGHT_TASK: usize = 128;

#[derive(Debug)]
pub(crate) struct Host {
    threads: usize,
    /// Pieces that a thread encodes at its full rate.
    lanes: usize,
    /// If not, the CPU only copies and checks.
    pub(super) encodes: bool,
    encode_cost: Cost,
    pub(super) check_cost: Cost,
    /// Encoding tasks under way, their pieces, and the sum of their expected ends.
    running: usize,
    running_pieces: usize,
    ends: f64,
    busy_since: f64,
    pub(super) report: WorkerReport,
}

impl Host {
    pub(crate) fn new(name: String, threads: usize, lanes: usize, encodes: bool) -> Self {
        Self {
            threads,
            lanes,
            encodes,
            encode_cost: FIRST_ENCODE_COST,
            check_cost: FIRST_CHECK_COST,
            running: 0,
            running_pieces: 0,
            ends: 0.0,
            busy_since: 0.0,
            report: WorkerReport { name, ..WorkerReport::default() },
        }
    }

    /// Seconds that all threads would take to encode so many layers of pieces.
    pub(super) fn seconds_for(&self, work: f64) -> f64 {
        work * self.encode_cost.0 / self.threads as f64
    }

    /// What one of `jobs` can expect, while devices hold `device_pieces` of it.
    pub(super) fn offer(
        &self,
        now: f64,
        layers: usize,
        jobs: usize,
        device_pieces: usize,
    ) -> Option<HostOffer> {
        let per_piece = self.encode_cost.0 * layers as f64;
        // Copying a piece in costs about as much as checking one layer of it.
        let per_device_piece = self.check_cost.0 * (layers as f64 + 1.0);
        let running = (self.ends - now * self.running as f64).max(0.0);
        self.encodes.then_some(HostOffer {
            threads: self.threads as f64 / jobs as f64,
            per_piece,
            per_task: per_piece * self.lanes as f64,
            per_device_piece,
            backlog: running / jobs as f64 + per_device_piece * device_pieces as f64,
        })
    }

    /// Pieces in the next encoding task. A share of under two rounds is spread evenly in one.
    pub(super) fn encode_size(&self, share: usize) -> usize {
        let per_thread = (share + self.running_pieces).div_ceil(self.threads);
        if per_thread < 2 * self.lanes { per_thread } else { self.lanes }
    }

    /// Pieces in a task that copies or decodes a part of `pieces`.
    pub(super) fn light_size(&self, pieces: usize, layers: usize) -> usize {
        let layers_each = (pieces.saturating_mul(layers) / self.threads).clamp(32, LIGHT_TASK);
        layers_each.div_ceil(layers)
    }

    /// Returns the task's expected end, which [`Self::end_encode`] wants back.
    pub(super) fn begin_encode(&mut self, now: f64, pieces: usize, layers: usize) -> f64 {
        if self.running == 0 {
            (self.busy_since, self.ends) = (now, 0.0);
        }
        let end = now + self.encode_cost.0 * pieces as f64 * layers as f64;
        self.running += 1;
        self.running_pieces += pieces;
        self.ends += end;
        end
    }

    pub(super) fn end_encode(&mut self, now: f64, pieces: usize, expected_end: f64) {
        self.running -= 1;
        self.running_pieces -= pieces;
        self.ends -= expected_end;
        self.report.busy += Duration::from_secs_f64(now - self.busy_since);
        self.busy_since = now;
    }

    pub(super) fn record_encoded(&mut self, pieces: usize, layers: usize, seconds: f64) {
        self.report.pieces += pieces as u64;
        if pieces >= self.lanes {
            self.encode_cost.record(seconds, pieces * layers);
        }
    }
}
