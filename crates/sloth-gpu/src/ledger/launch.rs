//! Pieces of any jobs that a device encodes together.

use std::collections::VecDeque;

use super::job::Lease;
use crate::worker::{Step, Transfer};

/// The device, and a number that counts up across all devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LaunchId {
    pub(crate) device: usize,
    pub(crate) number: u64,
}

/// Host tasks touch a launch's staging only while `Filling` or `Checking`, and the device only
/// while `Running`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaunchStage {
    Filling,
    Ready,
    Running,
    Checking,
}

/// Leased pieces, with the sole right to their place in a staging slot.
#[derive(Debug)]
pub(crate) struct Part {
    pub(super) lease: Lease,
    pub(super) launch: LaunchId,
    pub(super) slot: usize,
    pub(super) offset: usize,
}

impl Part {
    pub(crate) fn lease(&self) -> &Lease {
        &self.lease
    }

    pub(crate) fn device(&self) -> usize {
        self.launch.device
    }

    /// The slot, and the place in it of the first piece.
    pub(crate) fn staging(&self) -> (usize, usize) {
        (self.slot, self.offset)
    }
}

#[derive(Debug, Default)]
pub(super) struct Parts {
    queue: VecDeque<Part>,
    pieces: usize,
}

impl Parts {
    pub(super) fn push(&mut self, part: Part) {
        self.pieces += part.lease.pieces().len();
        self.queue.push_back(part);
    }

    /// Takes up to `most` pieces from the first part.
    fn pop(&mut self, most: usize) -> Option<Part> {
        let first = self.queue.front_mut()?;
        let part = Part { lease: first.lease.split_front(most), ..*first };
        first.offset += part.lease.pieces().len();
        self.pieces -= part.lease.pieces().len();
        if first.lease.pieces().is_empty() {
            self.queue.pop_front();
        }
        Some(part)
    }
}

/// The sole right of a device's thread to run a step. Only it can end the stage `Running`.
#[derive(Debug)]
pub(crate) struct StepLease {
    pub(super) launch: LaunchId,
    pub(super) step: Step,
}

impl StepLease {
    pub(crate) fn launch(&self) -> LaunchId {
        self.launch
    }

    pub(crate) fn step(&self) -> &Step {
        &self.step
    }
}

/// A part that no task has can be taken back at any stage, since a job's bytes change only in the
/// check. The device then encodes its place for nothing.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(super) id: LaunchId,
    pub(super) stage: LaunchStage,
    /// The running step, or else the last one; at first it has no layers.
    pub(super) step: Step,
    pub(super) layers: usize,
    /// Parts that have yet to be copied into staging.
    pub(super) unfilled: Parts,
    pub(super) unchecked: Parts,
    /// Parts that tasks have.
    pub(super) tasks: usize,
    pub(super) is_wrong: bool,
}

impl Launch {
    pub(super) fn new(id: LaunchId, kernel: usize, layers: usize) -> Self {
        let (uploads, downloads, unfilled, unchecked) = Default::default();
        let step = Step { kernel, pieces: 0, layers: 0..0, is_last: false, uploads, downloads };
        let stage = LaunchStage::Filling;
        Self { id, stage, step, layers, unfilled, unchecked, tasks: 0, is_wrong: false }
    }

    pub(crate) fn id(&self) -> LaunchId {
        self.id
    }

    pub(crate) fn stage(&self) -> LaunchStage {
        self.stage
    }

    pub(crate) fn step(&self) -> &Step {
        &self.step
    }

    pub(crate) fn layers(&self) -> usize {
        self.layers
    }

    /// Pieces that host tasks could start on now.
    pub(crate) fn pieces_for_host(&self) -> usize {
        match self.stage {
            LaunchStage::Checking => self.unchecked.pieces,
            _ => self.unfilled.pieces,
        }
    }

    /// Appends a lease that fits the staging slot. With a `source`, it is uploaded from that slot.
    pub(super) fn push(&mut self, lease: Lease, slot: usize, source: Option<usize>) {
        let (count, position) = (lease.pieces().len(), self.step.pieces);
        let last = self.step.downloads.last().filter(|last| last.slot == slot);
        let offset = last.map_or(0, |last| last.pieces.end);
        let staged = Transfer { slot, pieces: offset..offset + count, position };
        let in_place = source.map(|slot| Transfer { slot, pieces: lease.pieces(), position });
        append(&mut self.step.uploads, in_place.unwrap_or_else(|| staged.clone()));
        append(&mut self.step.downloads, staged);
        self.step.pieces += count;
        let parts = if source.is_some() { &mut self.unchecked } else { &mut self.unfilled };
        parts.push(Part { lease, launch: self.id, slot, offset });
    }

    /// Hands a task up to `most` pieces to fill or to check.
    pub(super) fn take_part(&mut self, most: usize) -> Option<Part> {
        let is_checking = self.stage == LaunchStage::Checking;
        let parts = if is_checking { &mut self.unchecked } else { &mut self.unfilled };
        let part = parts.pop(most)?;
        self.tasks += 1;
        Some(part)
    }

    /// Takes out the chosen leases among those that no task has.
    pub(super) fn withdraw(&mut self, chosen: impl Fn(&Lease) -> bool) -> Vec<Lease> {
        let mut leases = Vec::new();
        for parts in [&mut self.unfilled, &mut self.unchecked] {
            for part in std::mem::take(parts).queue {
                if chosen(&part.lease) { leases.push(part.lease) } else { parts.push(part) }
            }
        }
        leases
    }

    /// Every slot that it holds, some more than once.
    pub(super) fn slots(&self) -> impl Iterator<Item = usize> {
        self.step.uploads.iter().chain(&self.step.downloads).map(|transfer| transfer.slot)
    }

    pub(super) fn is_filled(&self) -> bool {
        self.tasks == 0 && self.unfilled.pieces == 0
    }

    pub(super) fn has_parts(&self) -> bool {
        !self.is_filled() || self.unchecked.pieces > 0
    }

    pub(super) fn is_over(&self) -> bool {
        !self.has_parts() && self.stage != LaunchStage::Running
    }
}

/// Neighbours merge, so that many small jobs cost one transfer.
fn append(transfers: &mut Vec<Transfer>, next: Transfer) {
    match transfers.last_mut() {
        Some(last) if last.slot == next.slot && last.pieces.end == next.pieces.start => {
            last.pieces.end = next.pieces.end;
        }
        _ => transfers.push(next),
    }
}
