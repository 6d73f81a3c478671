//! Runs the schedule on real threads and memory.

mod call;
#[cfg(test)]
mod fakes;
mod feeder;
mod memory;
mod stream;

use std::collections::HashMap;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use sloth_cpu::Backend;

use self::memory::{Batch, Region};
use crate::Report;
use crate::schedule::{JobId, Schedule, TaskKind};

/// How long closing waits for drivers that are not known to hang. A process that exits while a
/// thread is inside a driver may crash.
const CLOSING_GRACE: Duration = Duration::from_secs(2);
/// The longest that a waiting caller leaves the deadlines and its callback unattended.
const LONGEST_NAP: Duration = Duration::from_millis(20);

/// Owns the host threads, and closes when dropped.
#[derive(Debug)]
pub(crate) struct Engine {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
}

/// What all threads share. A hung device's thread may keep it for ever.
#[derive(Debug)]
pub(crate) struct Shared {
    state: Mutex<State>,
    /// Wakes host threads and callers.
    news: Condvar,
    backend: Backend,
    epoch: Instant,
}

#[derive(Debug)]
struct State {
    schedule: Schedule,
    batches: HashMap<JobId, Batch>,
    /// By device and slot.
    staging: HashMap<(usize, usize), Region>,
    /// The threads of the devices that still hold driver objects, by device.
    feeders: HashMap<usize, Thread>,
    /// A thread is looking for devices.
    is_searching: bool,
    no_gpu: Option<String>,
    is_closing: bool,
}

impl Engine {
    /// Starts all but one of `threads`: a caller is the last.
    pub(crate) fn new(schedule: Schedule, backend: Backend, threads: usize) -> io::Result<Self> {
        let state = Mutex::new(State {
            schedule,
            batches: HashMap::new(),
            staging: HashMap::new(),
            feeders: HashMap::new(),
            is_searching: false,
            no_gpu: None,
            is_closing: false,
        });
        let shared = Shared { state, news: Condvar::new(), backend, epoch: Instant::now() };
        let mut engine = Self { shared: Arc::new(shared), helpers: Vec::new() };
        for _ in 1..threads {
            let shared = engine.shared.clone();
            engine.helpers.push(spawn("sloth-host", move || shared.help())?);
        }
        Ok(engine)
    }
}

impl Deref for Engine {
    type Target = Arc<Shared>;

    fn deref(&self) -> &Arc<Shared> {
        &self.shared
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let mut state = self.lock();
        state.is_closing = true;
        self.news.notify_all();
        let deadline = Instant::now() + CLOSING_GRACE;
        while state.is_searching || state.feeders.keys().any(|&d| !state.schedule.is_stalled(d)) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { break };
            state = state.wait(Some(left));
        }
        drop(state);
        for helper in self.helpers.drain(..) {
            _ = helper.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> Locked<'_> {
        Locked {
            shared: self,
            guard: Some(self.state.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    /// The schedule's time. Read it under the lock, so that it never runs backwards.
    fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    fn help(&self) {
        let mut state = self.lock();
        while !state.is_closing {
            let worked;
            (state, worked) = self.work(state, None);
            if !worked {
                state = state.wait(None);
            }
        }
    }

    /// Does one task with the lock released, if there is one.
    #[allow(unsafe_code)]
    fn work<'a>(&'a self, mut state: Locked<'a>, only: Option<JobId>) -> (Locked<'a>, bool) {
        let Some(task) = state.schedule.next_task(self.now(), only) else { return (state, false) };
        let batch = state.batches[&task.job];
        let staging = match &task.kind {
            TaskKind::Fill(place) | TaskKind::Check(place) => {
                state.staging.get(&(place.device, place.slot)).copied()
            }
            TaskKind::Encode { .. } | TaskKind::Undo => None,
        };
        drop(state);
        // SAFETY: the task was just issued, and is finished only below.
        let outcome = unsafe { memory::perform(self.backend, &task, batch, staging) };
        let mut state = self.lock();
        state.schedule.finish_task(self.now(), task, outcome);
        if state.schedule.is_any_device_busy() {
            drop(state);
            // A device's thread that woke on this core would otherwise wait out a time slice.
            thread::yield_now();
            state = self.lock();
        }
        (state, true)
    }

    /// Runs `search` on a thread of its own, since loading drivers is slow. It gives the reason if
    /// it adds no device.
    pub(crate) fn search(
        self: &Arc<Self>,
        search: impl FnOnce(&Arc<Self>) -> Result<(), String> + Send + 'static,
    ) {
        let end = |shared: &Self, no_gpu| {
            let mut state = shared.lock();
            (state.is_searching, state.no_gpu) = (false, no_gpu);
            shared.news.notify_all();
        };
        self.lock().is_searching = true;
        let shared = self.clone();
        if let Err(error) =
            cl_cache::spawn("sloth-search", move || end(&shared, search(&shared).err()))
        {
            end(self, Some(format!("cannot start a thread: {error}")));
        }
    }

    pub(crate) fn wait_for_devices(&self) {
        let mut state = self.lock();
        while state.is_searching || state.schedule.is_any_device_preparing() {
            state = state.wait(Some(LONGEST_NAP));
            state.schedule.tick(self.now());
        }
    }

    /// Seconds that the CPU alone would take over all calls so far and `work` more layers of pieces.
    pub(crate) fn cpu_seconds_with(&self, work: f64) -> f64 {
        self.lock().schedule.cpu_seconds_with(work)
    }

    pub(crate) fn report(&self) -> Report {
        let state = self.lock();
        Report { workers: state.schedule.reports(), no_gpu: state.no_gpu.clone() }
    }
}

/// The lock on the state. Letting go of it wakes the threads that have something new to do.
struct Locked<'a> {
    shared: &'a Shared,
    /// `None` only while waiting.
    guard: Option<MutexGuard<'a, State>>,
}

impl Locked<'_> {
    fn wake_feeders(&self) {
        for (&device, thread) in &self.feeders {
            if self.schedule.has_order(device) || self.may_stop(device) {
                thread.unpark();
            }
        }
    }

    fn wait(mut self, timeout: Option<Duration>) -> Self {
        self.wake_feeders();
        let news = &self.shared.news;
        if self.schedule.take_news() {
            news.notify_all();
        }
        self.guard = self.guard.take().map(|guard| match timeout {
            None => news.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(time) => news.wait_timeout(guard, time).unwrap_or_else(PoisonError::into_inner).0,
        });
        self
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.wake_feeders();
        let has_news = self.schedule.take_news();
        self.guard = None;
        if has_news {
            self.shared.news.notify_all();
        }
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.guard.as_ref().expect("the lock is held")
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("the lock is held")
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.to_owned()).spawn(run)
}
