//! The worker that drives one OpenCL device.

mod dataset;
mod kernels;
mod pace;
mod pipeline;
mod results;

use std::sync::Arc;
use std::time::Duration;

use cl_cache::Cache;
use cl_core::{Context, Device, Program};
use opencl_kernels::ethash::PORTABLE;

use self::dataset::Dataset;
use self::kernels::Kernels;
use self::pace::Pace;
use self::pipeline::Pipeline;
use crate::search::{Hashers, Shift, Task, Worker};
use crate::{DeviceError, Epoch, LightCache};

/// Enough for the pace to reach full-length launches, and then for several of those.
const READ_LAUNCHES: u32 = 16;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) programs: Cache,
    pub(crate) buffer_limit: u64,
    pub(crate) timeout: Duration,
}

pub(crate) struct DeviceWorker {
    device: Device,
    settings: Settings,
    hashers: Arc<Hashers>,
    rig: Result<Rig, DeviceError>,
    /// The epoch of the latest job.
    epoch: Option<Epoch>,
}

/// Everything that is held on the device.
struct Rig {
    kernels: Kernels,
    pipeline: Pipeline,
    dataset: Option<Dataset>,
}

impl DeviceWorker {
    pub(crate) fn start(device: Device, settings: Settings, hashers: Arc<Hashers>) -> Self {
        let rig = Rig::open(&device, &settings);
        Self { device, settings, hashers, rig, epoch: None }
    }
}

impl Worker for DeviceWorker {
    fn work(&mut self, shift: &Shift) {
        if !shift.is_on() {
            return;
        }
        let epoch = *shift.job.cache.epoch();
        if self.epoch.replace(epoch).is_some_and(|old| old != epoch) {
            match &mut self.rig {
                // Freed before the next is allocated: a device may have room for only one.
                Ok(rig) => rig.dataset = None,
                Err(_) => self.rig = Rig::open(&self.device, &self.settings),
            }
        }
        let rig = self.rig.as_mut().map_err(|error| error.clone());
        if let Err(error) = rig.and_then(|rig| rig.work(shift, &self.settings, &self.hashers)) {
            // Leave first, because releasing a lost device's memory may hang.
            shift.leave(Some(error.clone()));
            self.rig = Err(error);
        }
    }
}

impl Rig {
    fn open(device: &Device, settings: &Settings) -> Result<Self, DeviceError> {
        let _guard = settings.programs.guard(device);
        let context = Context::new(device)?;
        let built =
            settings.programs.build(&context, &PORTABLE.source(), PORTABLE.options, |program| {
                Self::new(program, settings.timeout)?.self_test()
            })?;
        Self::new(&built.program, settings.timeout)
    }

    fn new(program: &Program, timeout: Duration) -> Result<Self, DeviceError> {
        let kernels = Kernels::new(program, timeout)?;
        Ok(Self { pipeline: Pipeline::new(&kernels)?, kernels, dataset: None })
    }

    /// Generates a tiny dataset in two buffers and hashes from it, both checked by the CPU.
    fn self_test(mut self) -> Result<(), DeviceError> {
        let cache = Epoch::custom([1; 32], 13 * 64, 7 * 128).and_then(LightCache::new);
        let cache = cache.map_err(|error| cl_core::Error::Invalid(error.to_string()))?;
        let mut dataset = Dataset::new(&self.kernels, cache.epoch(), 4 * 128)?;
        while dataset.advance(&mut self.kernels, &cache)?.is_none() {}
        self.pipeline.probe(&mut self.kernels, &dataset, &cache)
    }

    fn work(
        &mut self,
        shift: &Shift,
        settings: &Settings,
        hashers: &Hashers,
    ) -> Result<(), DeviceError> {
        let Self { kernels, pipeline, dataset } = self;
        let cache = &shift.job.cache;
        let dataset = match dataset {
            Some(dataset) => dataset,
            None => dataset.insert(Dataset::new(kernels, cache.epoch(), settings.buffer_limit)?),
        };
        // A half-made dataset is kept, so that a run of short searches completes it.
        let report = loop {
            if !shift.is_on() {
                return Ok(());
            }
            if let Some(report) = dataset.advance(kernels, cache)? {
                break report;
            }
        };
        shift.report(|device| device.dataset = Some(report));
        match &shift.job.task {
            Task::Prepare => Ok(()),
            Task::MeasureReads => measure_reads(kernels, dataset, shift),
            Task::Search(search) => pipeline.search(kernels, dataset, search, shift, hashers),
        }
    }
}

fn measure_reads(
    kernels: &mut Kernels,
    dataset: &Dataset,
    shift: &Shift,
) -> Result<(), DeviceError> {
    let (mut pace, mut best) = (Pace::new(kernels), 0f64);
    for _ in 0..READ_LAUNCHES {
        let hashes = pace.size();
        let took = kernels.read_rows(dataset.rows(), hashes)?.wait()?;
        pace.observe(hashes, took);
        best = best.max(f64::from(hashes) / took.as_secs_f64());
        shift.report(|device| device.read_limit = Some(best));
    }
    Ok(())
}
