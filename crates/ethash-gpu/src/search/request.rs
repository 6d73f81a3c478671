//! What a search is asked.

use crate::{Nonces, Target};

/// When a search is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// At the earliest solution in the range, whichever device finds one first.
    First,
    /// At the end of the range.
    All,
}

/// A search for nonces whose hash meets a target.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// The hash of a block header without its seal.
    pub header: [u8; 32],
    /// The bound on the hash.
    pub target: Target,
    /// Where to look.
    pub nonces: Nonces,
    /// Whether one solution is enough.
    pub goal: Goal,
}
