//! The searcher, which starts the workers and hands them jobs.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cl_cache::{Ban, Cache, Resolution};
use cl_core::Selection;

use super::host::{Hashers, Host};
use super::job::{Job, Task};
use super::threads::WorkerThread;
use crate::device::worker::Settings;
use crate::{DeviceError, DeviceReport, Epoch, Error, LightCache, Outcome, Progress, Search};

/// Long enough for a compiler to finish.
const DROP_TIMEOUT: Duration = Duration::from_secs(10);

/// The options of a [`Searcher`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SearcherBuilder {
    selection: Selection,
    threads: Option<NonZeroUsize>,
    settings: Settings,
}

impl SearcherBuilder {
    /// The devices. The default, `auto`, is every GPU, with the CPU taking over when none works.
    pub fn devices(mut self, selection: Selection) -> Self {
        self.selection = selection;
        self
    }

    /// How many threads verify hits and search on the CPU. The default is one for each core.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Where compiled kernels are kept. The default is the user's cache folder.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.settings.programs = cache;
        self
    }

    /// Splits the DAG into buffers of at most `bytes`, even on a device that allows larger.
    pub fn buffer_limit(mut self, bytes: u64) -> Self {
        self.settings.buffer_limit = bytes;
        self
    }

    /// How long a device may go without answering before it is dropped. The default is 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Finds the devices. They compile their kernels in the background, so build the light cache
    /// after this call.
    pub fn build(self) -> Result<Searcher, Error> {
        let Self { selection, threads, settings } = self;
        let Resolution { devices, bans, .. } = settings.programs.resolution(&selection);
        let (devices, no_gpu) = match devices {
            Ok(devices) => (devices, None),
            Err(error) if selection.is_automatic() => (Vec::new(), Some(error)),
            Err(error) => return Err(Error::Devices(error)),
        };
        let hashers = Arc::new(Hashers::new(threads)?);
        let (mut workers, mut reports) = (Vec::new(), Vec::new());
        for (index, device) in devices.iter().enumerate() {
            let started = WorkerThread::for_device(index, device, &settings, &hashers, None);
            workers.push(started.map_err(Error::Thread)?);
            let (name, number) = (device.name.clone(), Some(device.number));
            reports.push(DeviceReport { name, number, ..DeviceReport::default() });
        }
        if selection.uses_host() {
            let host = Host { hashers: hashers.clone(), standby: selection.is_automatic() };
            workers.push(WorkerThread::for_host(workers.len(), host).map_err(Error::Thread)?);
            reports.push(DeviceReport { name: "cpu".into(), ..DeviceReport::default() });
        }
        Ok(Searcher { workers, reports, epoch: None, no_gpu, bans, settings, hashers })
    }
}

/// Searches for nonces on a set of devices, each of which keeps the DAG of the latest epoch.
///
/// A device that fails leaves its nonces to the others, and stays out until the epoch changes.
/// Dropping the searcher waits, for up to 10 s, until the working devices have freed their memory.
#[derive(Debug)]
pub struct Searcher {
    workers: Vec<WorkerThread>,
    reports: Vec<DeviceReport>,
    /// That of the latest call.
    epoch: Option<Epoch>,
    no_gpu: Option<cl_core::Error>,
    bans: Vec<Ban>,
    settings: Settings,
    hashers: Arc<Hashers>,
}

impl Searcher {
    /// The default options, to be changed.
    pub fn builder() -> SearcherBuilder {
        let timeout = Duration::from_secs(60);
        let settings = Settings { programs: Cache::default(), buffer_limit: u64::MAX, timeout };
        SearcherBuilder { selection: Selection::default(), threads: None, settings }
    }

    /// Searches to the end. Devices that hold another epoch's DAG replace it first.
    pub fn search(&mut self, cache: &LightCache, search: &Search) -> Result<Outcome, Error> {
        self.search_with(cache, search, |_| ControlFlow::Continue(()))
    }

    /// Searches like [`search`](Self::search), and calls `progress` on this thread about every
    /// 10 ms, also while DAGs are generated.
    ///
    /// When it answers `Break`, the call returns at once, and the devices end the launches that
    /// they have: two of about 25 ms each.
    pub fn search_with(
        &mut self,
        cache: &LightCache,
        search: &Search,
        mut progress: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Outcome, Error> {
        self.run(cache, Task::Search(*search), &mut progress)
    }

    /// Generates the DAGs ahead of a search, and waits until each device has one or has failed.
    pub fn prepare(&mut self, cache: &LightCache) -> Result<(), Error> {
        self.prepare_with(cache, |_| ControlFlow::Continue(())).map(drop)
    }

    /// Prepares with a callback like [`search_with`](Self::search_with)'s. Gives `Break` if that
    /// stopped it; the next call goes on with the half-made DAGs.
    pub fn prepare_with(
        &mut self,
        cache: &LightCache,
        mut progress: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        self.run(cache, Task::Prepare, &mut progress).map(was_stopped)
    }

    /// Prepares, then times a kernel that does only a search's reads of the DAG, and puts each
    /// device's best rate in its [report](Self::reports).
    pub fn measure_read_limits(&mut self, cache: &LightCache) -> Result<(), Error> {
        self.measure_read_limits_with(cache, |_| ControlFlow::Continue(())).map(drop)
    }

    /// Measures with a callback, like [`prepare_with`](Self::prepare_with).
    pub fn measure_read_limits_with(
        &mut self,
        cache: &LightCache,
        mut progress: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        self.run(cache, Task::MeasureReads, &mut progress).map(was_stopped)
    }

    /// What each device did in the latest call.
    pub fn reports(&self) -> &[DeviceReport] {
        &self.reports
    }

    /// Why an automatic selection found no device, and left the search to the CPU.
    pub fn no_gpu(&self) -> Option<&cl_core::Error> {
        self.no_gpu.as_ref()
    }

    /// The devices and drivers that were left out because they keep crashing this program.
    pub fn bans(&self) -> &[Ban] {
        &self.bans
    }

    fn run(
        &mut self,
        cache: &LightCache,
        task: Task,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Outcome, Error> {
        let same_epoch = self.epoch.is_none_or(|epoch| epoch == *cache.epoch());
        if !same_epoch {
            for (index, worker) in self.workers.iter_mut().enumerate() {
                worker
                    .restart_if_failed(index, &self.settings, &self.hashers)
                    .map_err(Error::Thread)?;
            }
        }
        self.epoch = Some(*cache.epoch());
        let blank = self.reports.iter().map(|report| DeviceReport {
            name: report.name.clone(),
            number: report.number,
            failure: report.failure.clone().filter(|_| same_epoch),
            ..DeviceReport::default()
        });
        let job = Arc::new(Job::new(cache.clone(), task, blank.collect()));
        for worker in &self.workers {
            worker.send(&job);
        }
        let failures: Vec<_> = self.workers.iter().map(|worker| worker.failure.clone()).collect();
        let outcome = job.supervise(&failures, self.settings.timeout, progress);
        self.reports = job.reports();
        outcome
    }
}

fn was_stopped(outcome: Outcome) -> ControlFlow<()> {
    match outcome {
        Outcome::Stopped(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    }
}

impl Drop for Searcher {
    fn drop(&mut self) {
        let deadline = Instant::now() + DROP_TIMEOUT.min(self.settings.timeout);
        // All are closed before any is waited for.
        let threads: Vec<_> = self.workers.drain(..).map(WorkerThread::close).collect();
        for (thread, report) in threads.iter().zip(&self.reports) {
            if let Some(thread) = thread
                && !matches!(report.failure, Some(DeviceError::Stalled(_)))
            {
                thread.wait(deadline.saturating_duration_since(Instant::now()));
            }
        }
    }
}
