//! The CPU's threads, as the policy sees them.

use super::constants::*;
use super::share::Offer;
use super::speed::approach;

#[derive(Debug)]
pub(crate) struct Host {
    threads: usize,
    /// Pieces that a thread encodes at its full rate.
    lanes: usize,
    /// If not, it only copies and checks.
    encodes: bool,
    /// Seconds that a thread takes for a layer of a piece.
    encode_cost: f64,
    /// Tasks under way, and the pieces and the layers of pieces that they are encoding.
    tasks: usize,
    encoding_pieces: usize,
    encoding_work: f64,
}

impl Host {
    pub(crate) fn new(threads: usize, lanes: usize, encodes: bool) -> Self {
        let encode_cost = FIRST_ENCODE_COST;
        Self {
            threads,
            lanes,
            encodes,
            encode_cost,
            tasks: 0,
            encoding_pieces: 0,
            encoding_work: 0.0,
        }
    }

    pub(crate) fn encodes(&self) -> bool {
        self.encodes
    }

    pub(crate) fn is_encoding(&self) -> bool {
        self.encoding_pieces > 0
    }

    /// Layers of pieces a second, on all threads.
    pub(crate) fn rate(&self) -> f64 {
        self.threads as f64 / self.encode_cost
    }

    /// Counts a task that encodes so many pieces; none if it does something else.
    pub(crate) fn start_task(&mut self, pieces: usize, layers: usize) {
        self.tasks += 1;
        self.encoding_pieces += pieces;
        self.encoding_work += pieces as f64 * layers as f64;
    }

    /// `seconds` is its time, if it went through all its pieces.
    pub(crate) fn finish_task(&mut self, pieces: usize, layers: usize, seconds: Option<f64>) {
        let work = pieces as f64 * layers as f64;
        self.tasks -= 1;
        self.encoding_pieces -= pieces;
        self.encoding_work -= work;
        // Tasks that leave lanes empty count too, or a high estimate would keep all tasks too small
        // to correct it. From a third of the lanes, an empty one costs about half of a full one.
        if let Some(seconds) = seconds.filter(|_| 3 * pieces >= self.lanes && layers > 0) {
            let lanes = (pieces + self.lanes) as f64 / 2.0;
            approach(&mut self.encode_cost, seconds / lanes / layers as f64);
        }
    }

    pub(crate) fn free_threads(&self) -> usize {
        self.threads - self.tasks
    }

    pub(super) fn lanes(&self) -> usize {
        self.lanes
    }

    /// Pieces that give every thread one task at its full rate.
    pub(super) fn round(&self) -> usize {
        self.threads * self.lanes
    }

    pub(super) fn spare_threads(&self) -> usize {
        (self.threads + SPARE_THREAD_DIVISOR / 2) / SPARE_THREAD_DIVISOR
    }

    /// The time of a task that fills the lanes.
    pub(super) fn task_seconds(&self, layers: usize) -> f64 {
        self.encode_cost * layers as f64 * self.lanes as f64
    }

    pub(super) fn offer(&self, layers: usize) -> Option<Offer> {
        // Running tasks are half done on average, and the smallest takes a third of a full one's time.
        let backlog = self.encoding_work / self.rate() / 2.0 + self.task_seconds(layers) / 3.0;
        let rate = self.rate() / layers as f64;
        self.encodes.then_some(Offer { device: None, rate, backlog, soonest: backlog })
    }

    /// Pieces in the next task that encodes. A small share is spread over all threads.
    pub(super) fn encode_size(&self, share: usize) -> usize {
        (share + self.encoding_pieces).div_ceil(self.threads).min(self.lanes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_that_leave_lanes_empty_move_the_estimate_both_ways() {
        let mut host = Host::new(1, 24, true);
        for seconds in [4e-3, 4e-4] {
            for _ in 0..30 {
                host.start_task(16, 1);
                host.finish_task(16, 1, Some(seconds));
            }
            assert!((1.1..1.3).contains(&(host.task_seconds(1) / seconds)), "{host:?}");
        }
    }
}
