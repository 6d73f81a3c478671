//! Work for a host thread.

use super::job::Lease;
use super::launch::Part;

#[derive(Debug)]
pub(crate) enum Task {
    /// Encode these pieces side by side.
    Encode { leases: Vec<Lease>, layers: usize },
    /// Run the job's function.
    Apply(Lease),
    /// Copy pieces and IVs into staging.
    Fill(Part),
    /// Replace pieces with their encodings from staging, as far as those are right.
    Check { part: Part, layers: usize },
}

impl Task {
    pub(crate) fn leases(&self) -> &[Lease] {
        match self {
            Self::Encode { leases, .. } => leases,
            Self::Apply(lease) => std::slice::from_ref(lease),
            Self::Fill(part) | Self::Check { part, .. } => std::slice::from_ref(part.lease()),
        }
    }

    pub(crate) fn pieces(&self) -> usize {
        self.leases().iter().map(|lease| lease.pieces().len()).sum()
    }
}

/// How a task ended. Pieces are counted from the task's first, through all its leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskResult {
    Done,
    /// The first `done` pieces are done, and `piece` has no encoding.
    Unencodable {
        done: usize,
        piece: usize,
    },
    /// The device got `piece` wrong. The host has encoded it, and those before it are done too.
    Wrong {
        piece: usize,
    },
}

impl TaskResult {
    /// How many of a task's `pieces` are done.
    pub(crate) fn done(self, pieces: usize) -> usize {
        match self {
            Self::Done => pieces,
            Self::Unencodable { done, .. } => done,
            Self::Wrong { piece } => piece + 1,
        }
    }
}

/// What a check has shown of its whole launch. A launch gets at most one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaunchCheck {
    Right,
    /// So many pieces that were still to be checked are pending again.
    Wrong {
        withdrawn: usize,
    },
}
