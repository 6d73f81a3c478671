//! Looking for headers that are not where they should be.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::memmem;
use sloth_cpu::PIECE_SIZE;

use super::pages::{Offset, Reading, read_around_bad_sectors};
use crate::error::Result;
use crate::format::{self, GROUP_SIZE, Header, MAGIC, Parameters, VERSION_AT};
use crate::storage::memory::Aligned;
use crate::storage::source::Source;

/// The distance between headers, and so the size of a window that is sure to hold one.
pub(super) const STRIDE: Offset = GROUP_SIZE as Offset;
/// Undoing a flipped bit takes milliseconds, so a window full of near-headers gets only so many.
const CORRECTIONS_PER_WINDOW: usize = 4;
/// Enough to halve any file down to one group.
const MOST_STEPS: usize = 48;

/// A sound header, and where it lies.
#[derive(Clone)]
pub(super) struct Anchor {
    pub(super) offset: Offset,
    pub(super) header: Header,
}

impl Anchor {
    /// Where the header of `group` lies if no bytes were lost or inserted between the two.
    pub(super) fn predicts(&self, group: u64) -> Offset {
        self.offset + (Offset::from(group) - Offset::from(self.header.number)) * STRIDE
    }
}

/// The header in the page at `offset`, even if one of its bits has flipped.
pub(super) fn header_at(source: &Source, offset: Offset) -> Result<Option<Header>> {
    let mut page = [0; PIECE_SIZE];
    let (count, _) = read_around_bad_sectors(source, offset, &mut page, Reading::Peek)?;
    Ok(Header::parse_corrected(&page[..count]).ok())
}

/// The headers that start in the window at `start`: those with `parameters`, or else of any plot.
pub(super) fn headers_in(
    source: &Source,
    start: Offset,
    parameters: Option<Parameters>,
) -> Result<Vec<Anchor>> {
    let mut window = Aligned::new(GROUP_SIZE + PIECE_SIZE)?;
    let (count, _) = read_around_bad_sectors(source, start, &mut window, Reading::Peek)?;
    let window = &window[..count];
    let mut starts: BTreeSet<usize> = memmem::find_iter(window, &MAGIC).collect();
    if let Some(signature) = parameters.map(format::signature) {
        // For a header whose flipped bit is in the magic.
        starts.extend(
            memmem::find_iter(window, &signature).filter_map(|at| at.checked_sub(VERSION_AT)),
        );
    }
    let mut corrections = 0..CORRECTIONS_PER_WINDOW;
    let parse = |at: usize| {
        let page = window.get(at..at + PIECE_SIZE).filter(|_| at < GROUP_SIZE)?;
        let corrected = || corrections.next().and_then(|_| Header::parse_corrected(page).ok());
        let header = Header::parse(page).ok().or_else(corrected)?;
        let is_wanted = parameters.is_none_or(|wanted| wanted == header.parameters);
        is_wanted.then_some(Anchor { offset: start + at as Offset, header })
    };
    Ok(starts.into_iter().filter_map(parse).collect())
}

/// A header within `bounds`, from windows at doubling distances on both sides of `centre`.
pub(super) fn header_near(
    source: &Source,
    centre: Offset,
    bounds: Range<Offset>,
    parameters: Option<Parameters>,
) -> Result<Option<Anchor>> {
    if bounds.is_empty() {
        return Ok(None);
    }
    // The last header lies within a window of the end.
    let last_start = (bounds.end - STRIDE).max(bounds.start);
    let (mut tried, mut distance) = (BTreeSet::new(), 0);
    while !tried.contains(&bounds.start) || !tried.contains(&last_start) {
        for start in [centre + distance, centre - distance] {
            let start = start.clamp(bounds.start, last_start);
            if tried.insert(start) {
                let mut found = headers_in(source, start, parameters)?.into_iter();
                if let Some(anchor) = found.find(|anchor| bounds.contains(&anchor.offset)) {
                    return Ok(Some(anchor));
                }
            }
        }
        distance = (2 * distance).max(STRIDE);
    }
    Ok(None)
}

/// Closes in on the header of `group` in a file, from `before` or the start, at a cost that is
/// logarithmic in the file's size. Returns the nearest headers below it, and at or above it.
pub(super) fn close_in(
    source: &Source,
    parameters: Parameters,
    group: u64,
    mut before: Option<Anchor>,
) -> Result<(Option<Anchor>, Option<Anchor>)> {
    let mut after: Option<Anchor> = None;
    let mut guess = before.as_ref().map_or(Offset::from(group) * STRIDE, |at| at.predicts(group));
    for _ in 0..MOST_STEPS {
        let low = before.as_ref().map_or(0, |anchor| anchor.offset + 1);
        let high = after.as_ref().map_or(source.seen().into(), |anchor| anchor.offset);
        let centre = guess.min(high).max(low) - STRIDE / 2;
        let Some(found) = header_near(source, centre, low..high, Some(parameters))? else { break };
        guess = found.predicts(group);
        let (is_exact, is_last) = (found.header.number == group, found.header.is_last());
        if found.header.number < group {
            before = Some(found);
            if is_last {
                break;
            }
        } else {
            after = Some(found);
        }
        let agrees =
            |anchor: &Option<Anchor>| anchor.as_ref().is_some_and(|at| at.predicts(group) == guess);
        if is_exact || agrees(&before) && agrees(&after) {
            break;
        }
    }
    Ok((before, after))
}
