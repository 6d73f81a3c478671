//! The worker that drives one device.

use std::time::Duration;

use cl_cache::Cache;
use cl_core::{Context, Program};
use opencl_kernels::ethash::PORTABLE;

use super::dag::Dag;
use super::kernels::Kernels;
use super::launch_size::LaunchSize;
use super::pipeline::Pipeline;
use crate::search::host::Hashers;
use crate::search::job::{JobHandle, Task};
use crate::{DeviceError, Epoch, LightCache};

/// Enough for launches to reach their full length, and then for several of those.
const READ_LAUNCHES: u32 = 16;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) programs: Cache,
    pub(crate) buffer_limit: u64,
    pub(crate) timeout: Duration,
}

/// Everything that is held on the device.
pub(crate) struct DeviceWorker {
    kernels: Kernels,
    pipeline: Pipeline,
    dag: Option<Dag>,
    buffer_limit: u64,
}

impl DeviceWorker {
    pub(crate) fn open(context: &Context, settings: &Settings) -> Result<Self, DeviceError> {
        let prove = |program: &Program| Self::prove(program, settings);
        Ok(settings.programs.build(context, &PORTABLE.source(), PORTABLE.options, prove)?.tested)
    }

    /// Generates a tiny DAG in two buffers and hashes from it, both checked by the CPU.
    fn prove(program: &Program, settings: &Settings) -> Result<Self, DeviceError> {
        let mut kernels = Kernels::new(program, settings.timeout)?;
        let mut pipeline = Pipeline::new(&kernels)?;
        let cache = Epoch::custom([1; 32], 13 * 64, 7 * 128).and_then(LightCache::new);
        let cache = cache.map_err(|error| cl_core::Error::Invalid(error.to_string()))?;
        let mut dag = Dag::new(&kernels, cache.epoch(), 4 * 128)?;
        while dag.advance(&mut kernels, &cache)?.is_none() {}
        pipeline.self_test(&mut kernels, &dag, &cache)?;
        Ok(Self { kernels, pipeline, dag: None, buffer_limit: settings.buffer_limit })
    }

    /// Works on one job until that no longer needs it.
    pub(crate) fn work(&mut self, job: &JobHandle, hashers: &Hashers) -> Result<(), DeviceError> {
        if !job.is_active() {
            return Ok(());
        }
        let Self { kernels, pipeline, dag, buffer_limit } = self;
        let cache = job.cache();
        // Freed before the next is allocated: a device may have room for only one.
        dag.take_if(|dag| dag.epoch() != cache.epoch());
        let dag = match dag {
            Some(dag) => dag,
            None => dag.insert(Dag::new(kernels, cache.epoch(), *buffer_limit)?),
        };
        // A half-made DAG is kept, so that a run of short searches completes it.
        loop {
            let finished = dag.advance(kernels, cache)?;
            job.report(|device| {
                device.dataset = finished;
                device.dataset_rows = cache.epoch().rows.into();
                device.dataset_rows_done = dag.rows_done();
            });
            if !job.is_active() {
                return Ok(());
            }
            if finished.is_some() {
                break;
            }
        }
        match job.task() {
            Task::Prepare => Ok(()),
            Task::MeasureReads => measure_reads(kernels, dag, job),
            Task::Search(search) => pipeline.search(kernels, dag, search, job, hashers),
        }
    }
}

fn measure_reads(kernels: &mut Kernels, dag: &Dag, job: &JobHandle) -> Result<(), DeviceError> {
    let (mut size, mut best) = (LaunchSize::new(kernels), 0f64);
    for _ in 0..READ_LAUNCHES {
        let hashes = size.items();
        let took = kernels.read_rows(dag.rows(), hashes)?.wait()?;
        size.observe(hashes, took);
        best = best.max(f64::from(hashes) / took.as_secs_f64());
        job.report(|device| device.read_limit = Some(best));
    }
    Ok(())
}
