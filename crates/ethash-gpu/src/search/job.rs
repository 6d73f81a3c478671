//! What the caller's thread and the workers share during one call.
//!
//! Each call makes a new job, and a worker can report only to the job that it took the work from.
//! So a late result never reaches another header, target or epoch.

use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::ledger::{Ledger, Span};
use crate::{
    DeviceError, DeviceReport, Error, Goal, LightCache, Nonces, Outcome, Progress, Seal, Search,
};

/// How often the caller is asked whether to go on.
const TICK: Duration = Duration::from_millis(10);

/// What to do once the dataset is ready.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Prepare,
    MeasureReads,
    Search(Search),
}

pub(crate) struct Job {
    pub(crate) cache: LightCache,
    pub(crate) task: Task,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    ledger: Ledger,
    reports: Vec<DeviceReport>,
    attendance: Vec<Attendance>,
    closed: bool,
}

#[derive(Default)]
struct Attendance {
    left: bool,
    /// The time that the caller has waited since the worker last called in. Summed from ticks, so
    /// that a suspended process does not blame its devices.
    silence: Duration,
    first_span: Option<Instant>,
}

impl State {
    fn dismiss(&mut self, worker: usize, failure: Option<DeviceError>) {
        if !std::mem::replace(&mut self.attendance[worker].left, true) {
            self.reports[worker].failure = failure;
            self.ledger.recall(worker, |_| true);
        }
    }
}

impl Job {
    /// A worker whose report already has a failure takes no part.
    pub(super) fn new(cache: LightCache, task: Task, reports: Vec<DeviceReport>) -> Self {
        let ledger = match task {
            Task::Search(search) => Ledger::new(search.nonces, search.goal),
            _ => Ledger::new(Nonces { start: 0, count: 0 }, Goal::All),
        };
        let attend = |report: &DeviceReport| Attendance {
            left: report.failure.is_some(),
            ..Attendance::default()
        };
        let attendance = reports.iter().map(attend).collect();
        let state = Mutex::new(State { ledger, reports, attendance, closed: false });
        Self { cache, task, state, changed: Condvar::new() }
    }

    /// Waits on the caller's thread for the job to end. Makes no driver call, so that no device
    /// can delay a stop.
    pub(super) fn supervise(
        &self,
        timeout: Duration,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Outcome, Error> {
        let _close_even_on_panic = Closer(self);
        let mut stopped = false;
        loop {
            let mut state = self.lock();
            let all_left = state.attendance.iter().all(|worker| worker.left);
            let complete = match self.task {
                Task::Search(_) => state.ledger.is_complete(),
                _ => all_left && state.reports.iter().any(|report| report.failure.is_none()),
            };
            if complete || stopped || all_left {
                let partial = state.ledger.close();
                return match (complete, stopped) {
                    (true, _) if partial.solutions.is_empty() => Ok(Outcome::Exhausted),
                    (true, _) => Ok(Outcome::Found(partial.solutions)),
                    (false, true) => Ok(Outcome::Stopped(partial)),
                    _ => Err(Error::NoDeviceLeft { devices: state.reports.clone(), partial }),
                };
            }

            let asleep = Instant::now();
            state = self.nap(state);
            let waited = asleep.elapsed().min(2 * TICK);
            for worker in 0..state.attendance.len() {
                state.attendance[worker].silence += waited;
                if state.attendance[worker].silence > timeout {
                    state.dismiss(worker, Some(DeviceError::Stalled(timeout)));
                }
            }
            let (searched, devices) = (state.ledger.searched(), state.reports.clone());
            drop(state);
            stopped = progress(Progress { searched, devices: &devices }).is_break();
        }
    }

    pub(super) fn reports(&self) -> Vec<DeviceReport> {
        self.lock().reports.clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn nap<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.changed.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner).0
    }
}

struct Closer<'a>(&'a Job);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.lock().closed = true;
        self.0.changed.notify_all();
    }
}

/// One worker's view of a job. Every call is a sign of life.
pub(crate) struct Shift {
    pub(crate) job: Arc<Job>,
    pub(super) worker: usize,
}

impl Shift {
    /// Whether the worker is still wanted.
    pub(crate) fn is_on(&self) -> bool {
        self.call_in().is_some()
    }

    /// Takes up to `most` nonces, if any are waiting.
    pub(crate) fn take(&self, most: u64) -> Option<Span> {
        let mut state = self.call_in()?;
        let span = state.ledger.lend(self.worker, most)?;
        state.attendance[self.worker].first_span.get_or_insert_with(Instant::now);
        Some(span)
    }

    /// Rests for a moment, then says whether the worker is still wanted. A worker with nothing to
    /// take stays, because another may yet fail and leave it a span.
    pub(crate) fn idle(&self) -> bool {
        if let Some(state) = self.call_in() {
            drop(self.job.nap(state));
        }
        self.is_on()
    }

    pub(crate) fn others_have_left(&self) -> bool {
        let state = self.job.lock();
        state.attendance.iter().enumerate().all(|(n, worker)| n == self.worker || worker.left)
    }

    pub(crate) fn give_back(&self, span: &Span) {
        self.job.lock().ledger.recall(self.worker, |lent| lent == span);
    }

    pub(crate) fn finish(&self, span: Span, solutions: Vec<Seal>) {
        let Some(mut state) = self.call_in() else { return };
        let hashes = span.end - span.start;
        if state.ledger.settle(self.worker, span, solutions) {
            let since = state.attendance[self.worker].first_span;
            let report = &mut state.reports[self.worker];
            report.hashes += hashes;
            report.elapsed = since.map_or(Duration::ZERO, |since| since.elapsed());
        }
        if state.ledger.is_complete() {
            self.job.changed.notify_all();
        }
    }

    pub(crate) fn report(&self, edit: impl FnOnce(&mut DeviceReport)) {
        if let Some(mut state) = self.call_in() {
            edit(&mut state.reports[self.worker]);
        }
    }

    /// Ends the shift, and leaves the worker's spans to the others.
    pub(crate) fn leave(&self, failure: Option<DeviceError>) {
        self.job.lock().dismiss(self.worker, failure);
        self.job.changed.notify_all();
    }

    fn call_in(&self) -> Option<MutexGuard<'_, State>> {
        let mut state = self.job.lock();
        state.attendance[self.worker].silence = Duration::ZERO;
        (!state.closed && !state.attendance[self.worker].left).then_some(state)
    }
}
