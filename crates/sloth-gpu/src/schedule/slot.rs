//! A device's unit of staging memory, and the chunk that passes through it.

use std::ops::Range;

use super::job::JobId;
use crate::worker::Step;

#[derive(Debug, Default)]
pub(super) struct Slot {
    /// Pieces that its memory holds; zero if it has none.
    pub(super) capacity: usize,
    pub(super) stage: Stage,
    /// `None` in a running slot whose chunk was recalled: its answer will be ignored.
    pub(super) chunk: Option<Chunk>,
    /// Seconds for which the device has owed an answer.
    pub(super) waited: f64,
}

/// Host tasks touch the memory only while `Filling` or `Checking`, and the device only while
/// `Allocating` or `Running`.
#[derive(Debug, Default)]
pub(super) enum Stage {
    #[default]
    Free,
    Allocating {
        pieces: usize,
        since: f64,
    },
    Filling(Tasks),
    Ready,
    Running {
        step: Step,
        since: f64,
    },
    Checking(Tasks),
}

/// A chunk's pieces, being handed to host tasks in order.
#[derive(Debug)]
pub(super) struct Tasks {
    pub(super) unissued: Range<usize>,
    pub(super) running: usize,
    pub(super) found_wrong: bool,
}

impl Tasks {
    pub(super) fn over(pieces: &Range<usize>) -> Self {
        Self { unissued: pieces.clone(), running: 0, found_wrong: false }
    }

    pub(super) fn issue(&mut self, most: usize) -> Range<usize> {
        let start = self.unissued.start;
        self.unissued.start = self.unissued.end.min(start + most);
        self.running += 1;
        start..self.unissued.start
    }

    pub(super) fn are_over(&self) -> bool {
        self.running == 0 && self.unissued.is_empty()
    }
}

/// Consecutive pieces of one job, lent to one device.
#[derive(Debug)]
pub(super) struct Chunk {
    /// Counts up across the schedule, so that older chunks go first.
    pub(super) number: u64,
    pub(super) job: JobId,
    pub(super) pieces: Range<usize>,
    pub(super) layers: usize,
    pub(super) layers_done: usize,
    pub(super) kernel: usize,
    pub(super) lent: f64,
    /// When the plan expected it back.
    pub(super) due: f64,
}

impl Slot {
    pub(super) fn is_free(&self) -> bool {
        matches!(self.stage, Stage::Free)
    }

    pub(super) fn is_with_host(&self) -> bool {
        matches!(self.stage, Stage::Filling(_) | Stage::Checking(_))
    }

    pub(super) fn is_with_device(&self) -> bool {
        matches!(self.stage, Stage::Allocating { .. } | Stage::Running { .. })
    }

    /// Its chunk, if that can be taken back now: no host task is on it.
    pub(super) fn recallable(&self) -> Option<&Chunk> {
        self.chunk.as_ref().filter(|_| !self.is_with_host())
    }

    /// Between the steps of a chunk the memory may be lent to the device, so it is replaced.
    pub(super) fn abandon_chunk(&mut self) {
        let is_begun = self.chunk.take().is_some_and(|chunk| chunk.layers_done > 0);
        if !self.is_with_device() {
            self.stage = Stage::Free;
            self.capacity *= usize::from(!is_begun);
        }
    }

    pub(super) fn running_step(&self) -> Option<&Step> {
        if let Stage::Running { step, .. } = &self.stage { Some(step) } else { None }
    }

    /// The kernel and the layers of pieces that the device has yet to do for this slot.
    pub(super) fn work_left(&self) -> Option<(usize, f64)> {
        let (kernel, pieces, layers) = match (&self.chunk, self.running_step()) {
            (Some(c), _) => (c.kernel, c.pieces.len(), c.layers - c.layers_done),
            (None, step) => step.map(|step| (step.kernel, step.pieces, step.layers.len()))?,
        };
        Some((kernel, pieces as f64 * layers as f64))
    }
}
