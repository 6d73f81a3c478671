//! Starting the workers, and handing them jobs.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use cl_cache::Cache;
use cl_core::Selection;

use super::host::Host;
use super::job::Job;
use super::{Hashers, Shift, Task, Worker};
use crate::device::{DeviceWorker, Settings};
use crate::{DeviceError, DeviceReport, Epoch, Error, LightCache, Outcome, Progress, Search};

/// Long enough for a compiler to finish: some crash if the process exits under them.
const DROP_PATIENCE: Duration = Duration::from_secs(10);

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

    /// Splits the dataset into buffers of at most `bytes`, even on a device that allows larger.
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
        let (devices, no_gpu) = match settings.programs.resolve(&selection) {
            Ok(devices) => (devices, None),
            Err(error) if selection.is_automatic() => (Vec::new(), Some(error)),
            Err(error) => return Err(Error::Devices(error)),
        };
        let hashers = Arc::new(Hashers::new(threads)?);
        let mut searcher = Searcher {
            posts: Vec::new(),
            reports: Vec::new(),
            epoch: None,
            no_gpu,
            timeout: settings.timeout,
        };
        for device in devices {
            let (settings, hashers) = (settings.clone(), hashers.clone());
            let (name, number) = (device.name.clone(), Some(device.number));
            searcher.hire(name, number, || DeviceWorker::start(device, settings, hashers))?;
        }
        if selection.uses_host() {
            let standby = selection.is_automatic();
            searcher.hire("cpu".into(), None, move || Host { hashers, standby })?;
        }
        Ok(searcher)
    }
}

/// Searches for nonces on a set of devices, each of which keeps the dataset of the latest epoch.
///
/// A device that fails leaves its nonces to the others, and stays out until the epoch changes.
/// Dropping the searcher waits, for up to 10 s, until the working devices have freed their memory.
#[derive(Debug)]
pub struct Searcher {
    posts: Vec<Post>,
    reports: Vec<DeviceReport>,
    /// That of the latest call.
    epoch: Option<Epoch>,
    no_gpu: Option<cl_core::Error>,
    timeout: Duration,
}

/// The two ends of a worker's thread.
#[derive(Debug)]
struct Post {
    /// Weak, so that the jobs which a hung thread never takes keep no light cache alive.
    jobs: mpsc::Sender<Weak<Job>>,
    /// Disconnects when the thread has dropped its worker.
    alive: mpsc::Receiver<()>,
}

impl Searcher {
    /// The default options, to be changed.
    pub fn builder() -> SearcherBuilder {
        let timeout = Duration::from_secs(60);
        let settings = Settings { programs: Cache::default(), buffer_limit: u64::MAX, timeout };
        SearcherBuilder { selection: Selection::default(), threads: None, settings }
    }

    /// Searches to the end. Devices that hold another epoch's dataset replace it first.
    pub fn search(&mut self, cache: &LightCache, search: &Search) -> Result<Outcome, Error> {
        self.search_with(cache, search, |_| ControlFlow::Continue(()))
    }

    /// Searches like [`search`](Self::search), and calls `progress` on this thread about every
    /// 10 ms, also while datasets are generated.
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

    /// Generates the datasets ahead of a search, and waits until each device has one or has failed.
    pub fn prepare(&mut self, cache: &LightCache) -> Result<(), Error> {
        self.run(cache, Task::Prepare, &mut |_| ControlFlow::Continue(())).map(drop)
    }

    /// Prepares, then times a kernel that does only a search's reads of the dataset, and puts each
    /// device's best rate in its [report](Self::reports).
    pub fn measure_read_limits(&mut self, cache: &LightCache) -> Result<(), Error> {
        self.run(cache, Task::MeasureReads, &mut |_| ControlFlow::Continue(())).map(drop)
    }

    /// What each device did in the latest call.
    pub fn reports(&self) -> &[DeviceReport] {
        &self.reports
    }

    /// Why an automatic selection found no device, and left the search to the CPU.
    pub fn no_gpu(&self) -> Option<&cl_core::Error> {
        self.no_gpu.as_ref()
    }

    fn hire<W: Worker>(
        &mut self,
        name: String,
        number: Option<usize>,
        start: impl FnOnce() -> W + Send + 'static,
    ) -> Result<(), Error> {
        let ((jobs, inbox), (lifeline, alive)) = (mpsc::channel::<Weak<Job>>(), mpsc::channel());
        let index = self.posts.len();
        let serve = move || {
            let _lifeline = lifeline;
            let mut worker = start();
            for job in inbox.iter().filter_map(|job| job.upgrade()) {
                let shift = Shift { job, worker: index };
                worker.work(&shift);
                shift.leave(None);
            }
        };
        thread::Builder::new()
            .name(format!("ethash-{index}"))
            .spawn(serve)
            .map_err(Error::Thread)?;
        self.posts.push(Post { jobs, alive });
        self.reports.push(DeviceReport { name, number, ..DeviceReport::default() });
        Ok(())
    }

    fn run(
        &mut self,
        cache: &LightCache,
        task: Task,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Outcome, Error> {
        let same_epoch = self.epoch.replace(*cache.epoch()) == Some(*cache.epoch());
        let blank = self.reports.iter().map(|report| DeviceReport {
            name: report.name.clone(),
            number: report.number,
            failure: report.failure.clone().filter(|_| same_epoch),
            ..DeviceReport::default()
        });
        let job = Arc::new(Job::new(cache.clone(), task, blank.collect()));
        for post in &self.posts {
            // A thread that has died is found out by its silence, like one that hangs.
            let _ = post.jobs.send(Arc::downgrade(&job));
        }
        let outcome = job.supervise(self.timeout, progress);
        self.reports = job.reports();
        outcome
    }
}

impl Drop for Searcher {
    fn drop(&mut self) {
        let deadline = Instant::now() + DROP_PATIENCE.min(self.timeout);
        // Collected first, which closes every job channel before any thread is waited for.
        let threads: Vec<_> = self.posts.drain(..).map(|post| post.alive).collect();
        for (alive, report) in threads.iter().zip(&self.reports) {
            if !matches!(report.failure, Some(DeviceError::Stalled(_))) {
                let _ = alive.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            }
        }
    }
}
