//! One call of `encode`, on the caller's thread.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::memory::{Batch, Region};
use super::{LONGEST_NAP, Shared};
use crate::Progress;
use crate::schedule::{Failure, JobId};

/// A waiting caller looks at the deadlines after this fraction of the call's time so far.
const NAP_DIVISOR: u32 = 16;
const SHORTEST_NAP: Duration = Duration::from_millis(1);

impl Shared {
    /// Encodes `total` pieces, which is at least one, in at least one layer.
    pub(crate) fn encode(
        &self,
        pieces: &mut [u8],
        ivs: &[u8],
        total: usize,
        layers: usize,
        progress: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        let batch = Batch { pieces: Region::writable(pieces), ivs: Region::read_only(ivs) };
        let mut call = {
            let mut state = self.lock();
            let job = state.schedule.submit(total, layers);
            state.batches.insert(job, batch);
            Call { shared: self, job, started: Instant::now(), is_accepted: false }
        };
        let mut most_done = 0;
        loop {
            let (done, result) = call.advance();
            // The count falls while a failed call is being undone.
            most_done = most_done.max(done);
            result.transpose()?;
            if progress(Progress { done: most_done, total }).is_break() {
                return Err(Failure::Cancelled);
            }
            if result.is_some() {
                call.is_accepted = true;
                return Ok(());
            }
        }
    }
}

/// Keeps the caller's buffers borrowed until no task can touch them. Unless the result was
/// accepted it undoes the work first, also when the callback panics.
struct Call<'a> {
    shared: &'a Shared,
    job: JobId,
    started: Instant,
    is_accepted: bool,
}

impl Call<'_> {
    /// Does one of the job's tasks or takes a nap, and returns the job's status.
    fn advance(&self) -> (usize, Option<Result<(), Failure>>) {
        let mut state = self.shared.lock();
        state.schedule.tick(self.shared.now());
        let (mut state, worked) = self.shared.work(state, Some(self.job));
        if !worked && state.schedule.status(self.job).1.is_none() {
            let nap = (self.started.elapsed() / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP);
            state = state.wait(Some(nap));
        }
        state.schedule.status(self.job)
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if !self.is_accepted {
            self.shared.lock().schedule.cancel(self.job);
            while self.advance().1.is_none() {}
        }
        let mut state = self.shared.lock();
        state.schedule.remove(self.job);
        state.batches.remove(&self.job);
    }
}
