//! The DAG on a device, generated a launch at a time.

use std::time::{Duration, Instant};

use cl_core::Buffer;

use super::kernels::{Kernels, MAX_PARTS, Rows};
use super::launch_size::LaunchSize;
use crate::words::Item;
use crate::{DatasetReport, DeviceError, Epoch, LightCache, ROW_SIZE};

/// Rows compared with the CPU in each part, besides its first and last.
const SPOT_CHECKS: usize = 30;

pub(super) struct Dag {
    epoch: Epoch,
    parts: u32,
    /// Absent until the first step, and after the device has run out of memory.
    rows: Option<Rows>,
    /// Present while rows remain to be generated.
    generation: Option<Generation>,
    spent: Duration,
}

struct Generation {
    cache: Buffer<Item>,
    size: LaunchSize,
    part: usize,
    next_item: u32,
}

impl Dag {
    /// Plans the fewest buffers that will do, or refuses the device.
    pub(super) fn new(
        kernels: &Kernels,
        epoch: &Epoch,
        buffer_limit: u64,
    ) -> Result<Self, DeviceError> {
        let device = kernels.context().device();
        let rows_per_part = buffer_limit.min(device.max_allocation) / ROW_SIZE;
        let in_parts = rows_per_part.saturating_mul(u64::from(MAX_PARTS) * ROW_SIZE);
        let room = device.global_memory.saturating_sub(epoch.cache_size()).min(in_parts);
        if epoch.dataset_size() > room {
            return Err(DeviceError::TooSmall { dataset_size: epoch.dataset_size(), room });
        }
        let parts = u64::from(epoch.rows).div_ceil(rows_per_part).next_power_of_two() as u32;
        Ok(Self { epoch: *epoch, parts, rows: None, generation: None, spent: Duration::ZERO })
    }

    pub(super) fn epoch(&self) -> &Epoch {
        &self.epoch
    }

    /// The rows generated so far. It starts again if the device runs out of memory.
    pub(super) fn rows_done(&self) -> u64 {
        let Some(rows) = &self.rows else { return 0 };
        let Some(Generation { part, next_item, .. }) = self.generation else {
            return self.epoch.rows.into();
        };
        let in_earlier_parts: u64 = rows.parts()[..part].iter().map(|it| it.len() as u64).sum();
        (in_earlier_parts + u64::from(next_item)) / 2
    }

    /// Takes one bounded step if any is left. Reports once the DAG is complete and checked.
    pub(super) fn advance(
        &mut self,
        kernels: &mut Kernels,
        cache: &LightCache,
    ) -> Result<Option<DatasetReport>, DeviceError> {
        if self.rows.is_some() && self.generation.is_none() {
            return Ok(Some(DatasetReport { buffers: self.parts as _, generated_in: self.spent }));
        }
        let started = Instant::now();
        match self.step(kernels, cache) {
            // Drivers allocate at the first launch, and may then refuse a size that they list.
            Err(DeviceError::OpenCl(cause)) if cause.is_out_of_memory() => {
                (self.rows, self.generation) = (None, None);
                if self.parts == MAX_PARTS {
                    let dataset_size = cache.epoch().dataset_size();
                    let memory = kernels.context().device().global_memory;
                    return Err(DeviceError::OutOfMemory { dataset_size, memory, cause });
                }
                self.parts *= 2;
            }
            other => other?,
        }
        self.spent += started.elapsed();
        Ok(None)
    }

    /// The rows, once `advance` has reported.
    pub(super) fn rows(&self) -> &Rows {
        self.rows.as_ref().filter(|_| self.generation.is_none()).expect("the DAG is complete")
    }

    fn step(&mut self, kernels: &mut Kernels, cache: &LightCache) -> Result<(), DeviceError> {
        let (Some(rows), Some(generation)) = (&self.rows, &mut self.generation) else {
            self.rows = Some(Rows::new(kernels.context(), cache.epoch().rows, self.parts)?);
            let cache = Buffer::from_slice(kernels.context(), cache.items())?;
            self.generation =
                Some(Generation { cache, size: LaunchSize::new(kernels), part: 0, next_item: 0 });
            return Ok(());
        };
        let Generation { size, part, next_item, .. } = generation;
        let Some(buffer) = rows.parts().get(*part) else {
            self.generation = None;
            return Ok(());
        };
        let count = size.items().min(buffer.len() as u32 - *next_item);
        if count == 0 {
            spot_check(kernels, rows, *part, cache)?;
            (*part, *next_item) = (*part + 1, 0);
        } else {
            let launch =
                kernels.generate(&generation.cache, rows, *part, *next_item..*next_item + count)?;
            size.observe(count, launch.wait()?);
            *next_item += count;
        }
        Ok(())
    }
}

fn spot_check(
    kernels: &Kernels,
    rows: &Rows,
    part: usize,
    cache: &LightCache,
) -> Result<(), DeviceError> {
    let buffer = &rows.parts()[part];
    let Some(last) = (buffer.len() / 2).checked_sub(1) else { return Ok(()) };
    let random = (0..SPOT_CHECKS.min(last)).map(|_| fastrand::usize(..last));
    for position in [0, last].into_iter().chain(random) {
        let found = kernels.queue.read(buffer, 2 * position..2 * position + 2, kernels.timeout)?;
        let row = (position * rows.parts().len() + part) as u32;
        if found != cache.dag_row(row) {
            return Err(DeviceError::WrongResult("a row of its DAG"));
        }
    }
    Ok(())
}
