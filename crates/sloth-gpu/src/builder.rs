//! The encoder's options.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use cl_cache::Cache;
use cl_core::{Device, Selection};
use sloth_cpu::{Backend, PIECE_SIZE};

use crate::opencl::OpenClWorker;
use crate::policy::Host;
use crate::schedule::Schedule;
use crate::threads::{Pipeline, Shared};
use crate::worker::STAGED_PIECE_SIZE;
use crate::{OpenCLEncodeError, OpenClEncoder};

/// The batches to expect: a hint to start devices and allocate ahead. Any other size works too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenClBatch {
    /// Bytes of pieces in a batch, a multiple of 4096.
    pub size: usize,
    /// Layers of each piece. Memory does not depend on it.
    pub layers: usize,
}

impl OpenClEncoder {
    /// An encoder on every real GPU and the CPU; on the CPU alone if there is no GPU or no OpenCL.
    pub fn new(batch: Option<OpenClBatch>) -> Result<Self, OpenCLEncodeError> {
        EncoderBuilder { batch, ..Self::builder() }.build()
    }

    /// The options, at their defaults.
    pub fn builder() -> EncoderBuilder {
        EncoderBuilder::default()
    }
}

/// The options of an [`OpenClEncoder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct EncoderBuilder {
    selection: Selection,
    threads: NonZeroUsize,
    backend: Backend,
    batch: Option<OpenClBatch>,
    memory_budget: usize,
    require_gpu: bool,
    device_timeout: Duration,
    cache: Cache,
}

impl Default for EncoderBuilder {
    fn default() -> Self {
        Self {
            selection: Selection::default(),
            threads: NonZeroUsize::MAX,
            backend: Backend::best(),
            batch: None,
            memory_budget: 1 << 30,
            require_gpu: false,
            device_timeout: Duration::from_secs(10),
            cache: Cache::default(),
        }
    }
}

impl EncoderBuilder {
    /// Who encodes. The default, `auto`, is every real GPU and the CPU. A selection without `cpu`
    /// or `auto`, such as `gpu`, keeps the CPU for copying and checking.
    pub fn devices(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Caps the threads that encode, copy and check at any one time, callers included. The default,
    /// and the most, is one a core.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
    }

    /// The CPU back end for encoding and checking. The default is the fastest.
    pub fn cpu_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Starts the devices at once, and has them allocate for batches of this size.
    pub fn batch(self, batch: OpenClBatch) -> Self {
        Self { batch: Some(batch), ..self }
    }

    /// Caps the bytes of pinned host memory for each device, which holds as much again itself.
    /// The default is 1 GiB. Memory is taken only when batches need it.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: bytes, ..self }
    }

    /// Makes it an error if there is no GPU, or if every device is dropped later.
    pub fn require_gpu(self, require_gpu: bool) -> Self {
        Self { require_gpu, ..self }
    }

    /// How long a device may be silent, beyond a generous time for its work, before it is dropped.
    /// Starting may take twelve times as long. The default is 10 s. A call that has other workers
    /// does not wait for this.
    pub fn device_timeout(self, device_timeout: Duration) -> Self {
        Self { device_timeout, ..self }
    }

    /// Where compiled programs and crash records are kept. The default is the user's cache folder.
    pub fn cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    /// Makes the encoder. Devices that are named or required are looked up here, but all start in
    /// the background.
    pub fn build(self) -> Result<OpenClEncoder, OpenCLEncodeError> {
        let hint = self.batch.map_or(0, |batch| batch.size);
        if !hint.is_multiple_of(PIECE_SIZE) {
            return Err(OpenCLEncodeError::InvalidPieces(hint));
        }
        let (bytes, least) = (self.memory_budget, 2 * STAGED_PIECE_SIZE);
        if bytes < least {
            return Err(OpenCLEncodeError::BudgetTooSmall { bytes, least });
        }
        let can_defer = self.selection.is_automatic() && !self.require_gpu;
        let resolution = (!can_defer).then(|| self.cache.resolution(&self.selection));
        let (devices, bans) = match resolution {
            Some(resolution) => (resolution.devices?, resolution.bans),
            None => Default::default(),
        };
        if self.require_gpu && !devices.iter().any(|device| device.is_gpu()) {
            return Err(OpenCLEncodeError::NoGpu);
        }

        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let (threads, backend) = (self.threads.min(cores).get(), self.backend);
        let name = format!("CPU ({backend})");
        let host = Host::new(threads, backend.lanes(), self.selection.uses_host());
        let timeout = self.device_timeout.as_secs_f64();
        let schedule = Schedule::new(name, host, self.require_gpu, timeout, hint / PIECE_SIZE);
        let mut pipeline =
            Pipeline::new(schedule, backend, threads).map_err(OpenCLEncodeError::Thread)?;
        pipeline.set_bans(bans);
        self.start(&pipeline, devices);

        let has_hint = self.batch.is_some();
        if can_defer && self.selection.uses_opencl() {
            pipeline.defer_search(move |pipeline| self.search(pipeline));
        }
        if has_hint {
            pipeline.start_search();
        }
        Ok(OpenClEncoder { pipeline })
    }

    /// Looks for the selected devices and starts them, or says why there are none.
    fn search(&self, pipeline: &Arc<Shared>) -> Result<(), String> {
        let resolution = self.cache.resolution(&self.selection);
        pipeline.set_bans(resolution.bans);
        self.start(pipeline, resolution.devices.map_err(|why| why.to_string())?);
        Ok(())
    }

    fn start(&self, pipeline: &Arc<Shared>, devices: Vec<Device>) {
        for device in devices {
            let (cache, budget) = (self.cache.clone(), self.memory_budget);
            pipeline.add_device(device.name.clone(), device.number, |link| {
                let failed = link.clone();
                self.cache.start(
                    "sloth-device",
                    &device,
                    move |context| OpenClWorker::open(context, &cache, budget),
                    move |worker| {
                        link.drive(worker);
                        Ok(())
                    },
                    move |fault| failed.fail(fault),
                )
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_as_many_as_asked_for_and_never_more_than_cores() {
        let cores = std::thread::available_parallelism().unwrap().get();
        for (asked, expected) in [(1, 1), (cores, cores), (64 * cores, cores)] {
            let builder = OpenClEncoder::builder().threads(asked.try_into().unwrap());
            let encoder = builder.build().unwrap();
            assert_eq!(encoder.pipeline.lock().schedule.workers.host.free_threads(), expected);
        }
    }
}
