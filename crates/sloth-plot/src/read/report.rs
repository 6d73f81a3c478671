//! What a pass over a plot found.

use std::ops::Range;

use super::group::Group;
use crate::damage::Damage;

/// Keeps memory flat on a large plot with damage everywhere.
pub(super) const MOST_LISTED: usize = 10_000;

/// What reading a plot found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The bytes that were checked or written.
    pub bytes: u64,
    /// The length of the whole input, if the end of the plot was reached.
    pub length: Option<u64>,
    /// The damage in the order of reading; empty for a sound plot.
    pub damage: Vec<Damage>,
    /// Whether there was more damage than the 10,000 entries listed. A rescue lists all.
    pub abridged: bool,
    /// The pieces that cannot be trusted, listed or not, apart from those after a cut.
    pub bad_pieces: u64,
}

impl Report {
    /// Whether nothing at all is wrong.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
    }

    /// Whether some of the input could not be had.
    pub fn has_loss(&self) -> bool {
        self.bad_pieces > 0 || self.damage.iter().any(Damage::is_loss)
    }

    /// Appends `damage`, joining it to the last entry if that has the same fault and touches it.
    pub(super) fn add(&mut self, damage: Damage, most_listed: usize) {
        if let Damage::Pieces(pieces, fault) = &damage {
            if fault.is_loss() {
                self.bad_pieces += pieces.end - pieces.start;
            }
            if let Some(Damage::Pieces(last, last_fault)) = self.damage.last_mut()
                && (last.end, *last_fault) == (pieces.start, *fault)
            {
                last.end = pieces.end;
                return;
            }
        }
        if self.damage.last() == Some(&damage) {
            return;
        }
        match self.damage.len() < most_listed {
            true => self.damage.push(damage),
            false => self.abridged = true,
        }
    }
}

/// The damage of `group`, as far as it concerns `range`.
pub(crate) fn damage_within(group: &Group, range: &Range<u64>) -> Vec<Damage> {
    let mut damage = group.finding.damage(group.number);
    for damage in &mut damage {
        if let Damage::Pieces(pieces, _) = damage {
            pieces.end = pieces.end.min(range.end);
        }
    }
    damage
}
