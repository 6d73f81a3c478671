//! Writes single pieces and headers into an existing plot.

use std::ops::Range;

use rangemap::RangeSet;
use sloth_cpu::PIECE_SIZE;

use super::feed::{Batch, Feed};
use super::framer::Framer;
use super::job::Work;
use crate::damage::Damage;
use crate::error::{Error, Result};
use crate::format::{
    GROUP_BYTES, GROUP_PIECES, Header, first_piece, group_of, header_offset, pieces_in,
};
use crate::read::Plot;
use crate::read::pages::{Pages, Reading};
use crate::scheme::Scheme;
use crate::storage::memory::AlignedPage;
use crate::storage::sink::Sink;

/// What to make right. Everything else before the end must be right already.
pub(super) struct Mend<'a> {
    pub(super) work: Work<'a>,
    pub(super) plot: &'a Plot,
    pub(super) sink: &'a Sink,
    pub(super) wrong: &'a RangeSet<u64>,
    pub(super) headers: &'a RangeSet<u64>,
    /// Only so many bytes of input are dealt with.
    pub(super) end: u64,
    /// Whether the plot ends there. If not, a group that is open there gets no header.
    pub(super) is_complete: bool,
}

/// How much was written.
#[derive(Clone, Copy, Default)]
pub(super) struct Mended {
    pub(super) pieces: u64,
    pub(super) headers: u64,
}

impl Mend<'_> {
    pub(super) fn run(&self) -> Result<Mended> {
        let wrong: Vec<_> = within(self.wrong, 0..pieces_in(self.end)).collect();
        let mut groups: RangeSet<u64> =
            within(self.headers, 0..self.groups_with_headers()).collect();
        groups.extend(
            wrong.iter().map(|pieces| group_of(pieces.start)..group_of(pieces.end - 1) + 1),
        );
        let mut mended = Mended::default();
        if groups.is_empty() {
            return Ok(mended);
        }
        let (mut pages, mut last) = (Pages::new()?, None);
        with_encoded(self.work, wrong, |encoded| {
            while let Some(group) = groups.first().map(|groups| groups.start) {
                groups.remove(group..group + 1);
                let header = self.mend_group(group, last, encoded, &mut pages, &mut mended)?;
                last = header.map(|header| (group, header.checksum()));
                // A header that came out different changes every one after it.
                if let Some((_, checksum)) = last.filter(|_| group + 1 < self.groups_with_headers())
                    && self.plot.header(group + 1)?.is_none_or(|next| next.previous != checksum)
                {
                    groups.insert(group + 1..group + 2);
                }
            }
            Ok(())
        })?;
        Ok(mended)
    }

    fn groups_with_headers(&self) -> u64 {
        match (self.work.scheme.is_raw(), self.is_complete) {
            (true, _) => 0,
            (false, true) => self.end / GROUP_BYTES as u64 + 1,
            (false, false) => self.end / GROUP_BYTES as u64,
        }
    }

    /// `last` is the number and checksum of the header that was dealt with last.
    fn mend_group(
        &self,
        group: u64,
        last: Option<(u64, u64)>,
        encoded: &mut EncodedPieces,
        pages: &mut Pages,
        mended: &mut Mended,
    ) -> Result<Option<Header>> {
        let (scheme, first) = (self.work.scheme, first_piece(group));
        let length = (self.end - group * GROUP_BYTES as u64).min(GROUP_BYTES as u64) as usize;
        let count = length.div_ceil(PIECE_SIZE);
        let has_header = group < self.groups_with_headers();
        if has_header {
            pages.read(
                self.plot.source(),
                self.plot.group_offset(group),
                true,
                0..count,
                Reading::Peek,
            )?;
            pages.hash(0..count);
        }
        let slots =
            |pieces: Range<u64>| (pieces.start - first) as usize..(pieces.end - first) as usize;
        let wrong: Vec<_> = within(self.wrong, first..first + count as u64).map(slots).collect();
        for slot in wrong.iter().cloned().flatten() {
            let (piece, checksum) = encoded.next()?;
            pages.put(slot, piece, checksum);
        }

        // The header goes first, since the pieces may overwrite the only other one in the file.
        let mut header = None;
        if has_header {
            let previous = match last {
                Some((before, checksum)) if before + 1 == group => checksum,
                _ => checksum_before(self.plot, group)?,
            };
            let (parameters, piece_checksums) =
                (*scheme.parameters(), pages.checksums(0..count).into());
            let right = header.insert(Header {
                parameters,
                number: group,
                previous,
                length,
                piece_checksums,
            });
            let page = AlignedPage(right.to_page());
            if pages.header_page() != Some(&page.0) {
                self.sink.write_at(header_offset(group), &[&page.0])?;
                mended.headers += 1;
            }
        }
        for slots in wrong {
            mended.pieces += slots.len() as u64;
            let offset = scheme.piece_offset(first + slots.start as u64);
            self.sink.write_at(offset, &[pages.pieces(slots)])?;
        }
        Ok(header)
    }
}

/// The parts of `set` that lie in `bounds`.
fn within(set: &RangeSet<u64>, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let Range { start, end } = bounds;
    let overlapping =
        set.overlapping(bounds).map(move |range| range.start.max(start)..range.end.min(end));
    overlapping.filter(|range| !range.is_empty())
}

fn checksum_before(plot: &Plot, group: u64) -> Result<u64> {
    let Some(before) = group.checked_sub(1).filter(|_| !plot.scheme().is_raw()) else {
        return Ok(0);
    };
    let header =
        plot.header(before)?.ok_or_else(|| plot.damaged(Damage::Header(first_piece(before))))?;
    Ok(header.checksum())
}

/// A framer that goes on after the first `pieces` of `plot`, which must be right.
pub(super) fn framer_after<'a>(plot: &Plot, scheme: &'a Scheme, pieces: u64) -> Result<Framer<'a>> {
    let (group, open) = (group_of(pieces), (pieces % GROUP_PIECES as u64) as usize);
    let mut pages = Pages::new()?;
    pages.read(plot.source(), plot.group_offset(group), false, 0..open, Reading::Peek)?;
    pages.hash(0..open);
    Ok(Framer::resumed(
        scheme,
        group,
        checksum_before(plot, group)?,
        pages.checksums(0..open).into(),
    ))
}

/// The encodings of scattered pieces, one by one.
pub(super) struct EncodedPieces<'a> {
    feed: &'a Feed<'a>,
    batch: Option<Batch<'a>>,
    taken: usize,
}

impl EncodedPieces<'_> {
    /// The next piece and its checksum.
    pub(super) fn next(&mut self) -> Result<(&[u8], u64)> {
        if self.batch.as_ref().is_none_or(|batch| self.taken == batch.encoded.checksums().len()) {
            // The stream may lend no more until this one is given back.
            self.batch = None;
            (self.batch, self.taken) = (self.feed.receive()?, 0);
        }
        let encoded = &self.batch.as_ref().ok_or(Error::Stopped)?.encoded;
        let at = self.taken;
        self.taken += 1;
        Ok((&encoded.pieces()[at * PIECE_SIZE..][..PIECE_SIZE], encoded.checksums()[at]))
    }
}

/// Encodes `pieces` of the input while `take` takes all of them.
pub(super) fn with_encoded(
    work: Work,
    pieces: Vec<Range<u64>>,
    take: impl FnOnce(&mut EncodedPieces) -> Result<()>,
) -> Result<()> {
    let count = pieces.iter().map(|range| range.end - range.start).sum();
    let stream = work.open_stream(Some(count), None);
    let feed = Feed::new(work, &*stream, pieces);
    feed.run(|| take(&mut EncodedPieces { feed: &feed, batch: None, taken: 0 }), &[], &[], &|| {})
}
