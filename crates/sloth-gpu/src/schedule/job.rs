//! The books of one call.

use std::ops::Range;

use super::ranges::Ranges;

pub(crate) type JobId = u64;

/// Why a job ends unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    OutOfRange { piece: usize },
    Cancelled,
    NoDevice,
}

/// Each piece below `limit` is pending, lent to exactly one task or chunk, or done.
#[derive(Debug)]
pub(super) struct Job {
    pub(super) id: JobId,
    pub(super) layers: usize,
    pub(super) pending: Ranges,
    pub(super) done: Ranges,
    lent: usize,
    limit: usize,
    failure: Option<Failure>,
    /// Devices that failed, each with the end of what it failed on.
    bars: Vec<(usize, usize)>,
}

impl Job {
    pub(super) fn new(id: JobId, pieces: usize, layers: usize) -> Self {
        let (mut pending, done, bars) = <(Ranges, _, _)>::default();
        pending.insert(0..pieces);
        Self { id, layers, pending, done, lent: 0, limit: pieces, failure: None, bars }
    }

    pub(super) fn lend(&mut self, most: usize) -> Option<Range<usize>> {
        self.pending.take(most).inspect(|pieces| self.lent += pieces.len())
    }

    /// Takes back lent pieces, of which the first `encoded` are done.
    pub(super) fn receive(&mut self, pieces: Range<usize>, encoded: usize) {
        self.lent -= pieces.len();
        self.done.insert(pieces.start..pieces.start + encoded);
        self.pending.insert(pieces.start + encoded..pieces.end.min(self.limit));
    }

    /// Finished pieces to decode, once a failed job has settled.
    pub(super) fn lend_for_undo(&mut self, most: usize) -> Option<Range<usize>> {
        if self.failure.is_none() || self.pending.len() > 0 {
            return None;
        }
        self.done.take(most).inspect(|pieces| self.lent += pieces.len())
    }

    pub(super) fn receive_undone(&mut self, pieces: Range<usize>) {
        self.lent -= pieces.len();
    }

    /// The pieces below one that is out of range are still encoded, as they may hold a lower one.
    pub(super) fn fail(&mut self, failure: Failure) {
        let limit = if let Failure::OutOfRange { piece } = failure { piece } else { 0 };
        if limit < self.limit {
            (self.limit, self.failure) = (limit, Some(failure));
            self.pending.truncate(limit);
        }
    }

    pub(super) fn needs(&self, pieces: &Range<usize>) -> bool {
        pieces.start < self.limit
    }

    /// Keeps a device off this job until others have taken the pieces that it failed on.
    pub(super) fn bar(&mut self, device: usize, pieces: &Range<usize>) {
        let lowest = self.pending.lowest().unwrap_or(0);
        self.bars.retain(|&(_, end)| lowest < end);
        self.bars.push((device, pieces.end));
    }

    pub(super) fn bars(&self, device: usize) -> bool {
        let lowest = self.pending.lowest().unwrap_or(usize::MAX);
        self.bars.iter().any(|&(barred, end)| barred == device && lowest < end)
    }

    /// `Some` once no task or chunk can touch the job's memory.
    pub(super) fn result(&self) -> Option<Result<(), Failure>> {
        let settled = self.lent == 0 && self.pending.len() == 0;
        match self.failure {
            None => settled.then_some(Ok(())),
            Some(failure) => (settled && self.done.len() == 0).then_some(Err(failure)),
        }
    }
}
