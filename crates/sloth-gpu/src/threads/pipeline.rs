//! Starting and closing: the host threads, and the search for devices.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use cl_cache::Ban;
use sloth_cpu::Backend;

use super::call::CALLBACK_INTERVAL;
use super::state::Shared;
use crate::ledger::Failure;
use crate::schedule::Schedule;
use crate::{OpenCLEncodeError, Report};

/// How long closing waits for drivers that are not known to hang to free their memory.
const CLOSING_GRACE: Duration = Duration::from_secs(2);

/// Drivers take a good part of a second to start, so they are left alone until the CPU has been
/// given this many seconds of work.
const WORTH_A_DRIVER: f64 = 0.2;

/// Adds devices, or says why there are none.
type Search = Box<dyn FnOnce(&Arc<Shared>) -> Result<(), String> + Send>;

/// Owns the host threads, and closes when dropped.
pub(crate) struct Pipeline {
    shared: Arc<Shared>,
    hosts: Vec<JoinHandle<()>>,
    /// The search that has been put off, and the layers of pieces that were given meanwhile.
    deferred: Mutex<Option<(Search, f64)>>,
}

impl Pipeline {
    pub(crate) fn new(schedule: Schedule, backend: Backend, threads: usize) -> io::Result<Self> {
        let shared = Arc::new(Shared::new(schedule, backend));
        let mut pipeline = Self { shared, hosts: Vec::new(), deferred: Mutex::new(None) };
        for _ in 0..threads {
            let shared = pipeline.shared.clone();
            let builder = thread::Builder::new().name("sloth-host".to_owned());
            pipeline.hosts.push(builder.spawn(move || shared.run_host())?);
        }
        Ok(pipeline)
    }

    pub(crate) fn defer_search(
        &mut self,
        search: impl FnOnce(&Arc<Shared>) -> Result<(), String> + Send + 'static,
    ) {
        self.deferred = Mutex::new(Some((Box::new(search), 0.0)));
    }

    /// Counts so many layers of pieces towards starting the drivers.
    pub(crate) fn add_work(&self, work: f64) {
        self.deferred().iter_mut().for_each(|(_, given)| *given += work);
        self.expect_work(0.0);
    }

    /// Starts the drivers if they are worth it for the work so far and so much more.
    pub(crate) fn expect_work(&self, work: f64) {
        let Some(given) = self.deferred().as_ref().map(|&(_, given)| given) else { return };
        let rate = self.lock().schedule.workers.host.rate();
        if given + work >= WORTH_A_DRIVER * rate {
            self.start_search();
        }
    }

    /// Runs the search that was put off, on a thread of its own, since loading drivers is slow.
    pub(crate) fn start_search(&self) {
        // Held until the state shows the search, so that no other caller misses it.
        let mut deferred = self.deferred();
        let Some((search, _)) = deferred.take() else { return };
        let end = |shared: &Shared, no_gpu| {
            let mut state = shared.lock();
            (state.schedule.workers.is_searching, state.report.no_gpu) = (false, no_gpu);
            state.wake_callers();
        };
        self.lock().schedule.workers.is_searching = true;
        let shared = self.shared.clone();
        let run = move || end(&shared, search(&shared).err());
        if let Err(error) = cl_cache::spawn("sloth-search", run) {
            end(self, Some(format!("cannot start a thread: {error}")));
        }
    }

    fn deferred(&self) -> MutexGuard<'_, Option<(Search, f64)>> {
        self.deferred.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.shared.fmt(f)
    }
}

impl Deref for Pipeline {
    type Target = Arc<Shared>;

    fn deref(&self) -> &Arc<Shared> {
        &self.shared
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let (mut state, deadline) = (self.lock(), Instant::now() + CLOSING_GRACE);
        state.close();
        let left = || deadline.saturating_duration_since(Instant::now());
        while state.schedule.workers.is_searching && !left().is_zero() {
            state = state.wait(None, Some(left()));
        }
        let answering =
            state.device_threads.iter().filter(|(device, _)| !state.schedule.may_be_hung(**device));
        let answering: Vec<_> = answering.map(|(_, thread)| thread.clone()).collect();
        drop(state);
        for thread in answering {
            thread.wait(left());
        }
        for host in self.hosts.drain(..) {
            _ = host.join();
        }
    }
}

impl Shared {
    pub(crate) fn set_bans(&self, bans: Vec<Ban>) {
        self.lock().report.bans = bans;
    }

    pub(crate) fn wait_for_devices(&self) {
        let mut state = self.lock();
        while state.schedule.workers.is_searching || state.schedule.is_any_device_preparing() {
            state = state.wait(None, Some(CALLBACK_INTERVAL));
        }
    }

    pub(crate) fn report(&self) -> Report {
        let state = self.lock();
        Report { workers: state.schedule.reports(), ..state.report.clone() }
    }

    pub(crate) fn error(&self, failure: Failure) -> OpenCLEncodeError {
        match failure {
            Failure::Unencodable { piece } => OpenCLEncodeError::DataBiggerThanPrime { piece },
            Failure::Cancelled => OpenCLEncodeError::Cancelled,
            Failure::NoDevice => {
                let workers = self.report().workers.into_iter();
                let reasons = workers.filter_map(|w| Some(format!("{}: {}", w.name, w.dropped?)));
                OpenCLEncodeError::DevicesFailed(reasons.collect())
            }
        }
    }
}
