//! The worker for an OpenCL device.

mod buffers;
mod program;
mod rate;
mod tuning;

use std::collections::HashMap;
use std::ops::Range;
use std::task::Poll;

use cl_cache::Cache;
use cl_core::{Buffer, Context, Event, PinnedBuffer, PooledQueue, Queue, QueuePool};
use memmap2::MmapMut;
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use self::buffers::BufferPool;
use self::program::SlothKernel;
pub use self::rate::kernel_rate;
use crate::worker::{
    Abilities, Fault, STAGED_PIECE_SIZE, SlotMemory, Span, Step, Transfer, Worker,
};

impl From<cl_core::Error> for Fault {
    fn from(error: cl_core::Error) -> Self {
        Self { out_of_memory: error.is_out_of_memory(), reason: error.to_string() }
    }
}

#[derive(Debug)]
pub(crate) struct OpenClWorker {
    queues: QueuePool,
    /// For self-tests and pinning.
    setup_queue: Queue,
    kernels: Vec<SlothKernel>,
    abilities: Abilities,
    buffers: BufferPool,
    /// The device memory of launches that are between two steps, by their first staging slot.
    half_done: HashMap<usize, Buffer<u8>>,
}

type Pinned = PinnedBuffer<u8>;

#[derive(Debug)]
pub(crate) struct Running {
    /// Discarded after a fault.
    queue: Option<PooledQueue>,
    /// Kept for another step only if this one succeeds.
    buffer: Option<Buffer<u8>>,
    /// The launch's first staging slot, unless this is its last step.
    continues: Option<usize>,
    /// The first layer's kernel, and the last's if that is another.
    kernels: Vec<Event>,
    last_command: Event,
}

impl OpenClWorker {
    pub(crate) fn open(context: &Context, cache: &Cache, budget: usize) -> Result<Self, Fault> {
        let (device, setup_queue) = (context.device(), Queue::with_profiling(context)?);
        let queues = QueuePool::with_profiling(context, tuning::QUEUES);
        // NVIDIA deals out its channels as queues are made.
        (0..tuning::QUEUES.get()).map(|_| queues.take()).collect::<Result<Vec<_>, _>>()?;
        let mut kernels = vec![SlothKernel::for_bulk(&setup_queue, cache)?];
        let quick = tuning::quick_variant(device);
        kernels.extend(quick.and_then(|quick| SlothKernel::load(&setup_queue, cache, quick).ok()));
        let abilities =
            tuning::abilities(device, budget, kernels.iter().map(|k| k.traits).collect());
        let (buffers, half_done) = (BufferPool::new(context, &abilities), HashMap::new());
        Ok(Self { queues, setup_queue, kernels, abilities, buffers, half_done })
    }

    fn enqueue(
        &mut self,
        queue: &Queue,
        step: &Step,
        slots: &mut [Option<Pinned>],
    ) -> Result<Running, Fault> {
        let key = step.downloads[0].slot;
        let buffer = if step.layers.start == 0 {
            // A launch that was taken back between two steps has left its buffer.
            let left = step.downloads.iter().filter_map(|part| self.half_done.remove(&part.slot));
            left.for_each(|buffer| self.buffers.give_back(buffer));
            let buffer = self.buffers.take(step.pieces)?;
            for upload in &step.uploads {
                let (pinned, pieces, ivs) = locate(slots, upload);
                let ivs_at = step.pieces * PIECE_SIZE + upload.position * IV_SIZE;
                queue.upload(pinned, pieces, &buffer, upload.position * PIECE_SIZE)?;
                queue.upload(pinned, ivs, &buffer, ivs_at)?;
            }
            buffer
        } else {
            self.half_done.remove(&key).expect("the step before left its buffer")
        };
        let kernel = &mut self.kernels[step.kernel];
        let mut kernels = Vec::new();
        for layer in step.layers.clone() {
            kernels.truncate(1);
            kernels.push(kernel.launch(queue, &buffer, step.pieces, layer)?);
        }
        let mut last_command = kernels[kernels.len() - 1].clone();
        for download in step.downloads.iter().filter(|_| step.is_last) {
            let (pinned, pieces, _) = locate(slots, download);
            last_command =
                queue.download(pinned, pieces, &buffer, download.position * PIECE_SIZE)?;
        }
        let continues = (!step.is_last).then_some(key);
        Ok(Running { queue: None, buffer: Some(buffer), continues, kernels, last_command })
    }

    /// Discards a failed step's queue, and frees what it can if memory has run out.
    fn give_up(&mut self, queue: Option<PooledQueue>, fault: Fault) -> Fault {
        queue.into_iter().for_each(PooledQueue::discard);
        if fault.out_of_memory {
            self.buffers.shrink();
        }
        fault
    }
}

impl SlotMemory for Pinned {
    fn bytes(&mut self) -> Result<&mut [u8], Fault> {
        Ok(self.as_mut_slice()?)
    }
}

/// A transfer's slot, and the bytes in it of the pieces and of their IVs.
fn locate<'a>(
    slots: &'a mut [Option<Pinned>],
    Transfer { slot, pieces, .. }: &Transfer,
) -> (&'a mut Pinned, Range<usize>, Range<usize>) {
    let pinned = slots[*slot].as_mut().expect("the slot has memory");
    let first_iv = pinned.len() / STAGED_PIECE_SIZE * PIECE_SIZE;
    let bytes = |base, size| base + pieces.start * size..base + pieces.end * size;
    (pinned, bytes(0, PIECE_SIZE), bytes(first_iv, IV_SIZE))
}

impl Worker for OpenClWorker {
    type Memory = Pinned;
    type Running = Running;

    fn abilities(&self) -> Abilities {
        self.abilities.clone()
    }

    fn pin(&mut self, memory: MmapMut) -> Result<Pinned, Fault> {
        Ok(PinnedBuffer::from_memory(&self.setup_queue, memory)?)
    }

    fn start(&mut self, step: &Step, slots: &mut [Option<Pinned>]) -> Result<Running, Fault> {
        let queue = self.queues.take()?;
        match self.enqueue(&queue, step, slots) {
            Ok(running) => Ok(Running { queue: Some(queue), ..running }),
            Err(fault) => Err(self.give_up(Some(queue), fault)),
        }
    }

    fn poll(&mut self, running: &mut Running) -> Result<Poll<Span>, Fault> {
        // The first poll flushes the queue. NVIDIA can report a download done before its kernel.
        for event in [&running.last_command].into_iter().chain(&running.kernels) {
            if !event
                .is_complete()
                .map_err(|error| self.give_up(running.queue.take(), error.into()))?
            {
                return Ok(Poll::Pending);
            }
        }
        if let Some(buffer) = running.buffer.take() {
            match running.continues {
                Some(key) => _ = self.half_done.insert(key, buffer),
                None => self.buffers.give_back(buffer),
            }
        }
        let profiles: Result<Vec<_>, _> = running.kernels.iter().map(Event::profile).collect();
        let span = profiles
            .ok()
            .map(|all| all[0].started as f64 / 1e9..all[all.len() - 1].ended as f64 / 1e9);
        Ok(Poll::Ready(span))
    }
}
