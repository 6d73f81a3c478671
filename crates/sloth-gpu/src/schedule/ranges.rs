//! Sets of piece indices.

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint ranges. Neighbours merge, so the size does not grow with the batch.
#[derive(Debug, Default)]
pub(super) struct Ranges {
    end_by_start: BTreeMap<usize, usize>,
    len: usize,
}

impl Ranges {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn lowest(&self) -> Option<usize> {
        self.end_by_start.keys().next().copied()
    }

    /// Adds pieces that the set does not hold.
    pub(super) fn insert(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        self.len += range.len();
        let end = self.end_by_start.remove(&range.end).unwrap_or(range.end);
        match self.end_by_start.range_mut(..range.start).next_back() {
            Some((_, previous_end)) if *previous_end == range.start => *previous_end = end,
            _ => _ = self.end_by_start.insert(range.start, end),
        }
    }

    /// Removes up to `most` consecutive pieces, starting with the lowest.
    pub(super) fn take(&mut self, most: usize) -> Option<Range<usize>> {
        let (start, end) = self.end_by_start.pop_first()?;
        self.len -= end - start;
        let cut = end.min(start.saturating_add(most));
        self.insert(cut..end);
        Some(start..cut)
    }

    /// Removes the pieces from `limit` on.
    pub(super) fn truncate(&mut self, limit: usize) {
        for (start, end) in std::mem::take(self).end_by_start {
            self.insert(start..end.min(limit));
        }
    }
}
