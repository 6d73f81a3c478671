//! All that the engine and the schedule know of a device.

use std::ops::Range;

use sloth_cpu::{IV_SIZE, PIECE_SIZE};

/// Staging holds a chunk's pieces and then its IVs.
pub(crate) const STAGED_PIECE_SIZE: usize = PIECE_SIZE + IV_SIZE;

/// A device with numbered slots of staging memory. Any call may block for ever, so a worker has a
/// thread to itself and never sees the caller's memory.
pub(crate) trait Worker {
    fn abilities(&self) -> Abilities;

    /// Replaces the slot's memory with room for so many pieces.
    fn allocate(&mut self, slot: usize, pieces: usize) -> Result<(), Fault>;

    /// The memory of a slot that has just been allocated, or has finished a chunk's last step. It
    /// stays in place until the next call on that slot.
    fn staging(&mut self, slot: usize) -> Result<&mut [u8], Fault>;

    /// Starts a step without waiting for it.
    fn launch(&mut self, slot: usize, step: &Step) -> Result<(), Fault>;

    /// Whether the slot's step has finished.
    fn poll(&mut self, slot: usize) -> Result<bool, Fault>;

    /// Gives up a slot's memory after a fault.
    fn discard(&mut self, slot: usize);
}

/// What a device can take.
#[derive(Clone, Debug)]
pub(crate) struct Abilities {
    /// Two or more.
    pub(crate) slots: usize,
    /// Steps that may run at once; two or more.
    pub(crate) queues: usize,
    pub(crate) largest_chunk: usize,
    /// The one with the best throughput, and then any with less latency.
    pub(crate) kernels: Vec<KernelTraits>,
}

/// A first guess at a kernel's speed; the schedule corrects it from real work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelTraits {
    pub(crate) name: &'static str,
    /// Seconds for one layer of one piece.
    pub(crate) latency: f64,
    /// Pieces that the device finishes in that time when it is full.
    pub(crate) width: usize,
    /// Pieces in a work-group.
    pub(crate) group: usize,
}

/// Some consecutive layers of a chunk.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// An index into [`Abilities::kernels`].
    pub(crate) kernel: usize,
    pub(crate) pieces: usize,
    /// The step with layer 0 reads the staging memory.
    pub(crate) layers: Range<usize>,
    /// The last step writes the staging memory.
    pub(crate) is_last: bool,
}

/// Why a device did not do as it was told.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Fault {
    pub(crate) reason: String,
    /// A smaller chunk may succeed.
    pub(crate) out_of_memory: bool,
}

impl Fault {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), out_of_memory: false }
    }
}
