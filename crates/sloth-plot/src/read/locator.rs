//! Where the groups of a plot lie, as far as a pass has seen.

use std::collections::BTreeMap;

use super::pages::Offset;
use super::search::{self, Anchor, STRIDE};
use crate::error::Result;
use crate::format::Parameters;
use crate::storage::source::Source;

/// How far past a header's expected place it is looked for byte by byte.
const NEAR: Offset = 3 * STRIDE;
/// What a stream keeps behind the search: a group before the expected place, and more.
const KEPT: Offset = NEAR + 3 * STRIDE;
/// Bounds the memory for a file that is nothing but headers.
const MOST_AHEAD: usize = 1024;

/// How far a search goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Near,
    /// Until a later header is found. A stream loses what is passed over.
    Far,
}

pub(super) struct Locator<'a> {
    source: &'a Source,
    parameters: Parameters,
    /// The last header found at or before the present group.
    before: Option<Anchor>,
    /// Headers that searches came across, by group.
    ahead: BTreeMap<u64, Anchor>,
    searched_to: Offset,
    /// Whether the rest of the file has been probed since `before` was found.
    probed: bool,
}

impl<'a> Locator<'a> {
    pub(super) fn new(source: &'a Source, parameters: Parameters) -> Self {
        let ahead = BTreeMap::new();
        Self { source, parameters, before: None, ahead, searched_to: 0, probed: false }
    }

    /// Turns to `group`.
    pub(super) fn move_to(&mut self, group: u64) {
        if self.before.as_ref().is_some_and(|anchor| anchor.header.number > group) {
            *self = Self::new(self.source, self.parameters);
        }
        self.ahead = self.ahead.split_off(&group);
    }

    /// Forgets what was searched, since a file's next group is somewhere else.
    pub(super) fn jump(&mut self) {
        if !self.source.is_stream() {
            (self.searched_to, self.probed) = (0, false);
        }
    }

    pub(super) fn found(&mut self, anchor: Anchor) {
        (self.before, self.probed) = (Some(anchor), false);
    }

    /// The length of the input, if the plot ends before `group`.
    pub(super) fn end_before(&self, group: u64) -> Option<u64> {
        let header = &self.before.as_ref()?.header;
        (header.is_last() && header.number < group).then(|| header.end())
    }

    /// Where `group` starts, going by the headers before it.
    pub(super) fn expected(&self, group: u64) -> Offset {
        self.before.as_ref().map_or(Offset::from(group) * STRIDE, |anchor| anchor.predicts(group))
    }

    /// The nearest known header after that of `group`.
    pub(super) fn after(&self, group: u64) -> Option<&Anchor> {
        let passed = self.before.as_ref().map_or(-1, |anchor| anchor.offset);
        self.ahead.range(group + 1..).map(|(_, anchor)| anchor).find(|at| at.offset > passed)
    }

    /// Where a search has seen the header of `group`.
    pub(super) fn seen(&self, group: u64) -> Option<Offset> {
        self.ahead.get(&group).map(|anchor| anchor.offset)
    }

    /// The places that are worth a look for the header of `group`, the likeliest first.
    pub(super) fn places(&self, group: u64) -> Vec<Offset> {
        let mut places: Vec<_> = self.seen(group).into_iter().collect();
        if !self.source.is_stream() {
            places.extend([self.expected(group), Offset::from(group) * STRIDE]);
            places.extend(self.after(group).map(|anchor| anchor.predicts(group)));
        }
        places.dedup();
        places
    }

    /// Looks for the header of `group`, or else for those around it.
    pub(super) fn search(&mut self, group: u64, reach: Reach) -> Result<()> {
        if reach == Reach::Near || self.source.is_stream() {
            return self.scan(group, reach);
        }
        if !self.probed && self.after(group).is_none() && self.end_before(group).is_none() {
            let before = self.before.clone();
            let (before, after) = search::close_in(self.source, self.parameters, group, before)?;
            (self.before, self.probed) = (before, true);
            self.ahead.extend(after.map(|anchor| (anchor.header.number, anchor)));
        }
        Ok(())
    }

    fn scan(&mut self, group: u64, reach: Reach) -> Result<()> {
        let passed = self.before.as_ref().map_or(0, |anchor| anchor.offset + 1);
        let from = match self.source.is_stream() {
            true => self.source.position().into(),
            false => self.expected(group) - STRIDE,
        };
        self.searched_to = self.searched_to.max(passed).max(from);
        while self.seen(group).is_none_or(|offset| offset < passed)
            && self.end_before(group).is_none()
        {
            let near = if reach == Reach::Near { self.expected(group) + NEAR } else { Offset::MAX };
            // A later header may itself be out of order, so the search goes a little past it.
            let limit = self.after(group).map_or(near, |next| near.min(next.offset + 2 * STRIDE));
            if self.searched_to >= limit {
                break;
            }
            self.source.release((self.searched_to - KEPT).max(0) as u64)?;
            for anchor in search::headers_in(self.source, self.searched_to, Some(self.parameters))?
            {
                self.note(group, anchor);
            }
            self.searched_to += STRIDE;
            if self.searched_to >= self.source.seen().into() {
                break;
            }
        }
        Ok(())
    }

    fn note(&mut self, group: u64, anchor: Anchor) {
        let number = anchor.header.number;
        if number >= group {
            self.ahead.entry(number).or_insert(anchor);
            if self.ahead.len() > MOST_AHEAD {
                self.ahead.pop_last();
            }
        } else if self.before.as_ref().is_none_or(|before| before.header.number < number) {
            self.found(anchor);
        }
    }
}
