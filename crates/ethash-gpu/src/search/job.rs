//! What the caller's thread and the workers share during one call.
//!
//! Each call makes a new job, and a worker can report only to the job that it took the work from.
//! So a late result never reaches another header, target or epoch.

use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::ledger::{Ledger, Span};
use crate::{
    DeviceError, DeviceReport, Error, Goal, LightCache, Nonces, Outcome, Partial, Progress, Seal,
    Search,
};

/// How often the caller is asked whether to go on.
const TICK: Duration = Duration::from_millis(10);

/// Where a worker's thread leaves the error that ended it.
pub(super) type Failure = Arc<OnceLock<DeviceError>>;

/// What to do once the DAG is ready.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Prepare,
    MeasureReads,
    Search(Search),
}

pub(super) struct Job {
    cache: LightCache,
    task: Task,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    ledger: Ledger,
    reports: Vec<DeviceReport>,
    workers: Vec<WorkerState>,
    is_closed: bool,
}

#[derive(Default)]
struct WorkerState {
    has_left: bool,
    /// The time that the caller has waited since the worker's last heartbeat. Summed from ticks, so
    /// that a suspended process does not blame its devices.
    silence: Duration,
    first_span: Option<Instant>,
}

impl State {
    /// Leaves the worker's spans to the others.
    fn remove_worker(&mut self, worker: usize, failure: Option<DeviceError>) {
        if !self.workers[worker].has_left {
            self.workers[worker].has_left = true;
            self.reports[worker].failure = failure;
            self.ledger.recall(worker, |_| true);
        }
    }

    fn remove_failed_workers(&mut self, failures: &[Failure], timeout: Duration) {
        for (worker, failure) in failures.iter().enumerate() {
            if let Some(error) = failure.get() {
                self.remove_worker(worker, Some(error.clone()));
            } else if self.workers[worker].silence > timeout {
                self.remove_worker(worker, Some(DeviceError::Stalled(timeout)));
            }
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
        let worker = |report: &DeviceReport| WorkerState {
            has_left: report.failure.is_some(),
            ..WorkerState::default()
        };
        let workers = reports.iter().map(worker).collect();
        let state = Mutex::new(State { ledger, reports, workers, is_closed: false });
        Self { cache, task, state, changed: Condvar::new() }
    }

    /// Waits on the caller's thread for the job to end. Makes no driver call, so that no device
    /// can delay a stop.
    pub(super) fn supervise(
        &self,
        failures: &[Failure],
        timeout: Duration,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Outcome, Error> {
        let _close_even_on_panic = Closer(self);
        let (mut solutions, mut is_stopped) = (Vec::new(), false);
        loop {
            let mut state = self.lock();
            state.remove_failed_workers(failures, timeout);
            let all_left = state.workers.iter().all(|worker| worker.has_left);
            let is_complete = match self.task {
                Task::Search(_) => state.ledger.is_complete(),
                _ => all_left && state.reports.iter().any(|report| report.failure.is_none()),
            };
            if is_complete || is_stopped || all_left {
                solutions.extend(state.ledger.take_final_solutions());
                let partial = Partial { solutions, remaining: state.ledger.remaining() };
                return match (is_complete, is_stopped) {
                    (true, _) if partial.solutions.is_empty() => Ok(Outcome::Exhausted),
                    (true, _) => Ok(Outcome::Found(partial.solutions)),
                    (false, true) => Ok(Outcome::Stopped(partial)),
                    _ => Err(Error::NoDeviceLeft { devices: state.reports.clone(), partial }),
                };
            }

            let asleep = Instant::now();
            state = self.wait_for_change(state);
            let waited = asleep.elapsed().min(2 * TICK);
            for worker in &mut state.workers {
                worker.silence += waited;
            }
            solutions.extend(state.ledger.take_final_solutions());
            let (searched, devices) = (state.ledger.searched(), state.reports.clone());
            drop(state);
            let now = Progress { searched, solutions: &solutions, devices: &devices };
            is_stopped = progress(now).is_break();
        }
    }

    pub(super) fn reports(&self) -> Vec<DeviceReport> {
        self.lock().reports.clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for_change<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.changed.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner).0
    }
}

struct Closer<'a>(&'a Job);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

/// One worker's access to a job. Its calls serve as the worker's heartbeat.
pub(crate) struct JobHandle {
    job: Arc<Job>,
    worker: usize,
}

impl JobHandle {
    pub(super) fn new(job: Arc<Job>, worker: usize) -> Self {
        Self { job, worker }
    }

    pub(crate) fn cache(&self) -> &LightCache {
        &self.job.cache
    }

    pub(crate) fn task(&self) -> &Task {
        &self.job.task
    }

    /// Whether the job is still open, with this worker in it.
    pub(crate) fn is_active(&self) -> bool {
        self.heartbeat().is_some()
    }

    /// Takes up to `most` nonces, if any are waiting.
    pub(crate) fn take(&self, most: u64) -> Option<Span> {
        let mut state = self.heartbeat()?;
        let span = state.ledger.lend(self.worker, most)?;
        state.workers[self.worker].first_span.get_or_insert_with(Instant::now);
        Some(span)
    }

    /// Sleeps for up to a tick. A worker with nothing to take stays in the job, because another may
    /// yet fail and leave it a span.
    pub(crate) fn wait_for_work(&self) {
        if let Some(state) = self.heartbeat() {
            drop(self.job.wait_for_change(state));
        }
    }

    pub(crate) fn others_have_left(&self) -> bool {
        let state = self.job.lock();
        state.workers.iter().enumerate().all(|(n, worker)| n == self.worker || worker.has_left)
    }

    pub(crate) fn give_back(&self, span: &Span) {
        self.job.lock().ledger.recall(self.worker, |lent| lent == span);
    }

    pub(crate) fn finish(&self, span: Span, solutions: Vec<Seal>) {
        let Some(mut state) = self.heartbeat() else { return };
        let hashes = span.end - span.start;
        if state.ledger.settle(self.worker, span, solutions) {
            let since = state.workers[self.worker].first_span;
            let report = &mut state.reports[self.worker];
            report.hashes += hashes;
            report.elapsed = since.map_or(Duration::ZERO, |since| since.elapsed());
        }
        if state.ledger.is_complete() {
            self.job.changed.notify_all();
        }
    }

    pub(crate) fn report(&self, edit: impl FnOnce(&mut DeviceReport)) {
        if let Some(mut state) = self.heartbeat() {
            edit(&mut state.reports[self.worker]);
        }
    }

    pub(super) fn leave(self) {
        self.job.lock().remove_worker(self.worker, None);
        self.job.changed.notify_all();
    }

    /// Gives the state, unless the job is closed or the worker is out of it.
    fn heartbeat(&self) -> Option<MutexGuard<'_, State>> {
        let mut state = self.job.lock();
        state.workers[self.worker].silence = Duration::ZERO;
        let is_active = !state.is_closed && !state.workers[self.worker].has_left;
        is_active.then_some(state)
    }
}
