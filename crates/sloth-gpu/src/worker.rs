//! All that the rest of the crate knows of a device.

use std::ops::Range;
use std::task::Poll;

use memmap2::MmapMut;
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

/// A piece with its IV.
pub(crate) const STAGED_PIECE_SIZE: usize = PIECE_SIZE + IV_SIZE;

/// When a step's kernels ran, in seconds on the device's clock, if the driver tells.
pub(crate) type Span = Option<Range<f64>>;

/// A device that runs steps. Any call may block for ever, so a worker has a thread to itself and
/// never sees a caller's memory.
pub(crate) trait Worker {
    type Memory: SlotMemory;
    /// A step under way.
    type Running;

    fn abilities(&self) -> Abilities;

    /// Makes a slot of this memory. No step is running.
    fn pin(&mut self, memory: MmapMut) -> Result<Self::Memory, Fault>;

    /// Starts a step without waiting for it. The slots that it names have memory.
    fn start(
        &mut self,
        step: &Step,
        slots: &mut [Option<Self::Memory>],
    ) -> Result<Self::Running, Fault>;

    /// Whether the step has ended.
    fn poll(&mut self, running: &mut Self::Running) -> Result<Poll<Span>, Fault>;
}

/// Host memory that a device reaches at full speed.
pub(crate) trait SlotMemory {
    /// The pieces and then the IVs, initialised. They stay in place until `self` is dropped.
    fn bytes(&mut self) -> Result<&mut [u8], Fault>;
}

/// What a device can take.
#[derive(Clone, Debug)]
pub(crate) struct Abilities {
    /// The most steps that may run at once.
    pub(crate) queues: usize,
    /// Pieces in flight that keep it busy while some of them are being transferred.
    pub(crate) full_load: usize,
    /// Pieces in its largest buffer.
    pub(crate) largest_buffer: usize,
    /// Bytes of pinned memory, enough for a slot of one piece.
    pub(crate) budget: usize,
    /// The one with the best throughput, and then any with less latency.
    pub(crate) kernels: Vec<KernelTraits>,
}

impl Abilities {
    /// Its full load, as far as half of the budget holds that.
    pub(crate) fn affordable_load(&self) -> usize {
        self.full_load.min(self.budget / STAGED_PIECE_SIZE / 2)
    }
}

/// What is known of a kernel before it has done real work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelTraits {
    pub(crate) name: &'static str,
    /// Seconds for one layer of one piece.
    pub(crate) latency: f64,
    /// Pieces that the device should finish in that time when it is full.
    pub(crate) width: usize,
    /// Pieces in a work-group.
    pub(crate) group: usize,
}

/// Some consecutive layers of a launch. The first step uploads, and the last downloads.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// An index into [`Abilities::kernels`].
    pub(crate) kernel: usize,
    pub(crate) pieces: usize,
    pub(crate) layers: Range<usize>,
    pub(crate) is_last: bool,
    pub(crate) uploads: Vec<Transfer>,
    /// Never empty. No other launch under way has any of these slots.
    pub(crate) downloads: Vec<Transfer>,
}

/// Consecutive pieces of a slot, and the position of the first of them in their launch.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub(crate) slot: usize,
    pub(crate) pieces: Range<usize>,
    pub(crate) position: usize,
}

/// Why a device did not do as it was told.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Fault {
    pub(crate) reason: String,
    /// Fewer pieces may succeed.
    pub(crate) out_of_memory: bool,
}

impl Fault {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), out_of_memory: false }
    }
}
