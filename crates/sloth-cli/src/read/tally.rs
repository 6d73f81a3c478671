//! Puts the findings of many threads back in file order.

use std::collections::BTreeMap;

use super::Outcome;
use super::damage::{self, Damage, Fault};
use super::group::Finding;
use crate::Error;

/// Keeps memory flat on a large plot with damage everywhere.
const MAX_LISTED: usize = 10_000;

pub(super) struct Tally {
    /// The group whose turn it is.
    pub(super) next: u64,
    /// Set once later groups no longer matter.
    pub(super) closed: bool,
    pub(super) outcome: Outcome,
    pub(super) error: Option<Error>,
    stop_at_damage: bool,
    early: BTreeMap<u64, Result<Finding, Error>>,
    last_checksum: Option<u64>,
}

impl Tally {
    pub(super) fn new(first_group: u64, stop_at_damage: bool) -> Self {
        Self {
            next: first_group,
            closed: false,
            outcome: Outcome::default(),
            error: None,
            stop_at_damage,
            early: BTreeMap::new(),
            last_checksum: None,
        }
    }

    pub(super) fn submit(&mut self, group: u64, finding: Result<Finding, Error>) {
        self.early.insert(group, finding);
        while !self.closed
            && let Some(finding) = self.early.remove(&self.next)
        {
            match finding {
                Ok(finding) => self.add(finding),
                Err(error) => self.fail(error),
            }
            self.next += 1;
        }
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.error = Some(error);
        self.closed = true;
    }

    fn add(&mut self, mut finding: Finding) {
        if let (Some(last), Some(link)) = (self.last_checksum, finding.link)
            && link.previous != last
        {
            finding.damage.retain(|damage| !matches!(damage, Damage::Pieces(..)));
            finding.damage.insert(0, Damage::Pieces(finding.pieces, Fault::Misplaced));
        }
        self.last_checksum = finding.link.map(|link| link.own);
        self.closed = finding.is_final || self.stop_at_damage && !finding.damage.is_empty();
        let outcome = &mut self.outcome;
        outcome.bytes += finding.bytes as u64;
        outcome.length = finding.length;
        for damage in finding.damage {
            if let Damage::Pieces(pieces, _) = &damage {
                outcome.bad_pieces += pieces.end - pieces.start;
            }
            damage::append(&mut outcome.damage, damage);
            outcome.abridged |= outcome.damage.len() > MAX_LISTED;
            outcome.damage.truncate(MAX_LISTED);
        }
    }
}
