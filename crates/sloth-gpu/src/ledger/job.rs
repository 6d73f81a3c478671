//! The pieces of one call, or of one buffer of a stream.

use std::ops::Range;

use rangemap::RangeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JobId(pub(super) u64);

/// A call or a stream. Callers take turns, and the jobs of one are served in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallerId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobKind {
    Encode {
        layers: usize,
    },
    /// Run the caller's function on the host, on so many pieces at a time.
    Apply {
        pieces: usize,
    },
}

/// Why a job ends unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    Unencodable { piece: usize },
    Cancelled,
    NoDevice,
}

/// The sole right to some pieces of a job. The job has no result until each is given back.
#[derive(Debug)]
pub(crate) struct Lease {
    job: JobId,
    pieces: Range<usize>,
}

impl Lease {
    pub(crate) fn job(&self) -> JobId {
        self.job
    }

    pub(crate) fn pieces(&self) -> Range<usize> {
        self.pieces.clone()
    }

    /// Moves up to `most` pieces from the front into a lease of their own.
    pub(super) fn split_front(&mut self, most: usize) -> Self {
        let start = self.pieces.start;
        self.pieces.start += most.min(self.pieces.len());
        Self { job: self.job, pieces: start..self.pieces.start }
    }
}

/// Each piece below `limit` is pending, in exactly one lease, or done.
#[derive(Debug)]
pub(crate) struct Job {
    id: JobId,
    caller: CallerId,
    kind: JobKind,
    /// The device and the slot that hold its pieces, if they are in pinned memory.
    slot: Option<(usize, usize)>,
    pending: RangeSet<usize>,
    done: RangeSet<usize>,
    size: usize,
    /// The pieces in `pending`, and those in leases.
    pending_count: usize,
    leased: usize,
    limit: usize,
    failure: Option<Failure>,
}

impl Job {
    pub(super) fn new(
        id: JobId,
        caller: CallerId,
        kind: JobKind,
        pending: RangeSet<usize>,
        slot: Option<(usize, usize)>,
    ) -> Self {
        let (size, done) = (count(&pending), RangeSet::new());
        let (pending_count, leased, limit, failure) = (size, 0, usize::MAX, None);
        Self { id, caller, kind, slot, pending, done, size, pending_count, leased, limit, failure }
    }

    pub(crate) fn id(&self) -> JobId {
        self.id
    }

    pub(crate) fn caller(&self) -> CallerId {
        self.caller
    }

    pub(crate) fn kind(&self) -> JobKind {
        self.kind
    }

    /// Its layers, if it encodes.
    pub(crate) fn layers(&self) -> Option<usize> {
        if let JobKind::Encode { layers } = self.kind { Some(layers) } else { None }
    }

    pub(crate) fn slot(&self) -> Option<(usize, usize)> {
        self.slot
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn pending(&self) -> usize {
        self.pending_count
    }

    pub(crate) fn leased(&self) -> usize {
        self.leased
    }

    pub(crate) fn done(&self) -> usize {
        count(&self.done)
    }

    /// `Some` once nothing can touch the job's memory.
    pub(crate) fn result(&self) -> Option<Result<(), Failure>> {
        let is_settled = self.leased == 0 && self.pending_count == 0;
        is_settled.then(|| self.failure.map_or(Ok(()), Err))
    }

    pub(super) fn into_done(self) -> RangeSet<usize> {
        self.done
    }

    /// Leases up to `most` consecutive pieces, starting with the lowest that is pending.
    pub(super) fn lease(&mut self, most: usize) -> Lease {
        let first = self.pending.first().expect("it has pending pieces");
        let pieces = first.start..first.start + first.len().min(most);
        self.pending.remove(pieces.clone());
        self.pending_count -= pieces.len();
        self.leased += pieces.len();
        Lease { job: self.id, pieces }
    }

    /// Takes back a lease whose first `done` pieces are finished.
    pub(super) fn take_back(&mut self, Lease { pieces, .. }: Lease, done: usize) {
        self.leased -= pieces.len();
        let (boundary, end) = (pieces.start + done, pieces.end.min(self.limit));
        if done > 0 {
            self.done.insert(pieces.start..boundary);
        }
        if boundary < end {
            self.pending.insert(boundary..end);
            self.pending_count += end - boundary;
        }
    }

    /// The pieces below an unencodable one are still encoded, as they may hold a lower one.
    pub(super) fn fail(&mut self, failure: Failure) {
        let limit = if let Failure::Unencodable { piece } = failure { piece } else { 0 };
        if limit < self.limit {
            (self.limit, self.failure) = (limit, Some(failure));
            self.pending.remove(limit..usize::MAX);
            self.pending_count = count(&self.pending);
        }
    }

    pub(super) fn needs(&self, lease: &Lease) -> bool {
        lease.pieces.start < self.limit
    }
}

fn count(pieces: &RangeSet<usize>) -> usize {
    pieces.iter().map(Range::len).sum()
}
