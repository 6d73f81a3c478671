//! The worker for an OpenCL device.

mod program;
mod rate;
mod tuning;

use cl_cache::Cache;
use cl_core::{Buffer, Context, Device, Event, KernelArg, PinnedBuffer, Queue};
use sloth_cpu::PIECE_SIZE;

use self::program::SlothKernel;
pub use self::rate::kernel_rate;
use crate::worker::{Abilities, Fault, STAGED_PIECE_SIZE, Step, Worker};

impl From<cl_core::Error> for Fault {
    fn from(error: cl_core::Error) -> Self {
        Self { out_of_memory: error.is_out_of_memory(), reason: error.to_string() }
    }
}

#[derive(Debug)]
pub(crate) struct OpenClWorker {
    slots: Vec<Option<Slot>>,
    idle_queues: Vec<Queue>,
    /// Pinning waits for its queue, so it has one that runs no kernel after the self-tests.
    setup_queue: Queue,
    kernels: Vec<SlothKernel>,
    largest_chunk: usize,
}

#[derive(Debug)]
struct Slot {
    staging: PinnedBuffer<u8>,
    /// `None` with unified memory, where kernels work on the staging itself.
    on_device: Option<Buffer<u8>>,
    /// The step under way. Its last command comes last.
    running: Option<(Queue, Event)>,
}

impl OpenClWorker {
    pub(crate) fn open(device: &Device, cache: &Cache, budget: usize) -> Result<Self, Fault> {
        let _guard = cache.guard(device);
        let setup_queue = Queue::with_profiling(&Context::new(device)?)?;
        let idle_queues = (0..tuning::QUEUES)
            .map(|_| Queue::new(setup_queue.context()))
            .collect::<Result<_, _>>()?;
        let mut kernels = vec![SlothKernel::for_bulk(&setup_queue, cache)?];
        let quick = tuning::quick_variant(device);
        kernels.extend(quick.and_then(|quick| SlothKernel::load(&setup_queue, cache, quick).ok()));
        let (slots, largest_chunk) = tuning::staging(device, budget);
        let slots = std::iter::repeat_with(|| None).take(slots).collect();
        Ok(Self { slots, idle_queues, setup_queue, kernels, largest_chunk })
    }
}

fn allocated(slot: &mut Option<Slot>) -> Result<&mut Slot, Fault> {
    slot.as_mut().ok_or_else(|| Fault::new("a slot has no memory"))
}

impl Worker for OpenClWorker {
    fn abilities(&self) -> Abilities {
        Abilities {
            slots: self.slots.len(),
            queues: tuning::QUEUES,
            largest_chunk: self.largest_chunk,
            kernels: self.kernels.iter().map(|kernel| kernel.traits).collect(),
        }
    }

    fn allocate(&mut self, slot: usize, pieces: usize) -> Result<(), Fault> {
        self.discard(slot);
        let (context, bytes) = (self.setup_queue.context(), pieces * STAGED_PIECE_SIZE);
        let is_discrete = !context.device().unified_memory;
        let on_device = is_discrete.then(|| Buffer::new(context, bytes)).transpose()?;
        let staging = PinnedBuffer::new(&self.setup_queue, bytes)?;
        self.slots[slot] = Some(Slot { staging, on_device, running: None });
        Ok(())
    }

    fn staging(&mut self, slot: usize) -> Result<&mut [u8], Fault> {
        Ok(allocated(&mut self.slots[slot])?.staging.as_mut_slice()?)
    }

    fn launch(&mut self, slot: usize, step: &Step) -> Result<(), Fault> {
        let Slot { staging, on_device, running } = allocated(&mut self.slots[slot])?;
        // A queue that has failed is not put back.
        let queue = match self.idle_queues.pop() {
            Some(queue) => queue,
            None => Queue::new(self.setup_queue.context())?,
        };
        if step.layers.start == 0 {
            match on_device {
                Some(buffer) => queue.upload(staging, ..step.pieces * STAGED_PIECE_SIZE, buffer, 0),
                None => queue.lend(staging),
            }?;
        }
        let data: &dyn KernelArg = on_device.as_ref().map_or(&*staging, |buffer| buffer);
        let mut last = None;
        for layer in step.layers.clone() {
            let kernel = &mut self.kernels[step.kernel];
            last = Some(kernel.launch(&queue, data, staging.len(), step.pieces, layer)?);
        }
        if step.is_last {
            last = Some(match on_device {
                Some(buffer) => queue.download(staging, ..step.pieces * PIECE_SIZE, buffer, 0),
                None => queue.reclaim(staging),
            }?);
        }
        *running = last.map(|event| (queue, event));
        Ok(())
    }

    fn poll(&mut self, slot: usize) -> Result<bool, Fault> {
        let running = &mut allocated(&mut self.slots[slot])?.running;
        // The first poll flushes the queue.
        if !running.as_ref().map_or(Ok(true), |(_, event)| event.is_complete())? {
            return Ok(false);
        }
        self.idle_queues.extend(running.take().map(|(queue, _)| queue));
        Ok(true)
    }

    fn discard(&mut self, slot: usize) {
        self.slots[slot] = None;
    }
}
