//! Runs the schedule on real threads and memory. All share one lock, which no one holds while it
//! computes or calls a driver.

mod buffer;
mod call;
mod copy;
mod device;
mod host;
mod memory;
mod state;

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cl_cache::Ban;
use sloth_cpu::Backend;

pub(crate) use self::buffer::BufferMemory;
pub(crate) use self::memory::Checksum;
pub(crate) use self::state::{Locked, Shared};
use crate::Report;
use crate::schedule::Schedule;

/// How long closing waits for drivers that are not known to hang to free their memory.
const CLOSING_GRACE: Duration = Duration::from_secs(2);

/// Owns the host threads, and closes when dropped.
#[derive(Debug)]
pub(crate) struct Pipeline {
    shared: Arc<Shared>,
    hosts: Vec<JoinHandle<()>>,
}

impl Pipeline {
    pub(crate) fn new(schedule: Schedule, backend: Backend, threads: usize) -> io::Result<Self> {
        let shared = Arc::new(Shared::new(schedule, backend));
        let mut pipeline = Self { shared, hosts: Vec::new() };
        for _ in 0..threads {
            let shared = pipeline.shared.clone();
            let builder = thread::Builder::new().name("sloth-host".to_owned());
            pipeline.hosts.push(builder.spawn(move || shared.run_host())?);
        }
        Ok(pipeline)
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
        while state.schedule.policy.is_searching && !left().is_zero() {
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
    /// Runs `search` on a thread of its own, since loading drivers is slow. It gives the reason if
    /// it adds no device.
    pub(crate) fn search(
        self: &Arc<Self>,
        search: impl FnOnce(&Arc<Self>) -> Result<(), String> + Send + 'static,
    ) {
        let end = |shared: &Self, no_gpu| {
            let mut state = shared.lock();
            (state.schedule.policy.is_searching, state.report.no_gpu) = (false, no_gpu);
            state.wake_callers();
        };
        self.lock().schedule.policy.is_searching = true;
        let shared = self.clone();
        let run = move || end(&shared, search(&shared).err());
        if let Err(error) = cl_cache::spawn("sloth-search", run) {
            end(self, Some(format!("cannot start a thread: {error}")));
        }
    }

    pub(crate) fn set_bans(&self, bans: Vec<Ban>) {
        self.lock().report.bans = bans;
    }

    pub(crate) fn wait_for_devices(&self) {
        let mut state = self.lock();
        while state.schedule.policy.is_searching || state.schedule.is_any_device_preparing() {
            state = state.wait(None, Some(call::CALLBACK_INTERVAL));
        }
    }

    pub(crate) fn report(&self) -> Report {
        let state = self.lock();
        Report { workers: state.schedule.reports(), ..state.report.clone() }
    }
}
