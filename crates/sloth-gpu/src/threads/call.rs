//! Jobs on memory that a caller lends for as long as it waits.
#![allow(unsafe_code)]

use std::ops::ControlFlow;
use std::ptr::NonNull;
use std::time::Duration;

use rangemap::RangeSet;

use super::memory::{Function, JobMemory, Region, Target};
use super::state::{AbortOnPanic, Locked, Shared};
use crate::Progress;
use crate::ledger::{CallerId, Failure, JobId, JobKind};
use crate::policy::LIGHT_TASK;

/// The longest that a waiting caller leaves its callback uncalled, for each so many that wait.
/// Thousands that woke this often would keep the workers from the lock.
pub(super) const CALLBACK_INTERVAL: Duration = Duration::from_millis(20);
const CALLERS_AN_INTERVAL: usize = 100;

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
        let region = Region::of_batch(pieces, ivs);
        let target = Target::Pieces { region, checksums: None };
        let mut state = self.lock();
        let all = RangeSet::from_iter(Some(0..total));
        let job = BorrowingJob::submit(&mut state, JobKind::Encode { layers }, all, target);
        let mut call = Call { shared: self, job, region, layers, is_accepted: false };
        loop {
            let (done, result) = call.job.advance(state);
            result.transpose()?;
            if progress(Progress { done, total }).is_break() {
                return Err(Failure::Cancelled);
            }
            if result.is_some() {
                call.is_accepted = true;
                return Ok(());
            }
            state = self.lock();
        }
    }

    /// Runs `function` on the host threads, on ranges that together cover `pieces` once. A piece
    /// should cost about as much as checking so many layers. It aborts if the function panics.
    pub(super) fn apply(&self, pieces: RangeSet<usize>, layers: usize, function: &Function) {
        // SAFETY: only the lifetime changes, and the job has ended before this returns.
        let function = unsafe {
            std::mem::transmute::<NonNull<Function>, NonNull<Function<'static>>>(function.into())
        };
        let (kind, mut state) =
            (JobKind::Apply { pieces: LIGHT_TASK.div_ceil(layers) }, self.lock());
        BorrowingJob::submit(&mut state, kind, pieces, Target::Function(function)).finish(state);
    }
}

/// A job whose memory must stay borrowed until it has ended.
struct BorrowingJob {
    caller: CallerId,
    id: JobId,
    /// The pieces that were done, once it has ended.
    done: Option<RangeSet<usize>>,
}

impl BorrowingJob {
    fn submit(state: &mut Locked, kind: JobKind, pieces: RangeSet<usize>, target: Target) -> Self {
        let caller = state.schedule.ledger.add_caller();
        let id = state.schedule.ledger.submit(caller, kind, pieces, None);
        state.jobs.insert(id, JobMemory { target, owned: None });
        Self { caller, id, done: None }
    }

    /// Does one task or sleeps a while. Gives the pieces that are done, and the result if that
    /// ended the job.
    fn advance(&mut self, mut state: Locked) -> (usize, Option<Result<(), Failure>>) {
        if let Some(task) = state.schedule.next_task(Some(self.id)) {
            state = state.run(task);
        } else if state.schedule.ledger.job(self.id).result().is_none() {
            let intervals = 1 + state.waiting_callers() / CALLERS_AN_INTERVAL;
            state = state.wait(Some(self.caller), Some(CALLBACK_INTERVAL * intervals as u32));
        }
        let job = state.schedule.ledger.job(self.id);
        let (done, result) = (job.done(), job.result());
        if result.is_some() {
            state.jobs.remove(&self.id);
            self.done = Some(state.schedule.ledger.remove(self.id));
        }
        (done, result)
    }

    fn finish(&mut self, mut state: Locked) {
        let (_no_unwinding, shared) = (AbortOnPanic::new(), state.shared);
        while self.advance(state).1.is_none() {
            state = shared.lock();
        }
    }
}

/// Unless its result was accepted, a call decodes its finished pieces again when it is dropped,
/// also when the callback panics. That needs no second copy of the batch.
struct Call<'a> {
    shared: &'a Shared,
    job: BorrowingJob,
    region: Region,
    layers: usize,
    is_accepted: bool,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Self { shared, region, layers, is_accepted, ref mut job } = *self;
        if is_accepted {
            return;
        }
        if job.done.is_none() {
            let mut state = shared.lock();
            state.schedule.ledger.fail(job.id, Failure::Cancelled);
            job.finish(state);
        }
        shared.apply(job.done.take().unwrap_or_default(), layers, &move |range| {
            // SAFETY: the batch is still borrowed, and no two runs get the same piece.
            let (pieces, ivs) =
                unsafe { (region.pieces(range.clone()).as_mut(), region.ivs(range).as_ref()) };
            shared.backend.decode_serial(pieces, ivs, layers).expect("whole pieces");
        });
    }
}
