//! Settles, group by group in file order, which pieces can be trusted.

use sloth_cpu::{Backend, PIECE_SIZE};

use super::chain::Chain;
use super::group::Group;
use super::locator::{Locator, Reach};
use super::pages::{ALL_SLOTS, Offset, Pages, Reading};
use super::plot::Plot;
use super::restore::{self, Expected, Follower};
use super::search::{self, Anchor, STRIDE};
use crate::damage::Fault;
use crate::error::Result;
use crate::format::{GROUP_BYTES, GROUP_PIECES, Header, MAX_GROUPS, first_piece, header_offset};
use crate::storage::source::Source;

/// With more bad pieces than this, a loss and an insertion may have cancelled out in a group.
const FEW_PIECES: usize = 8;
/// How far a stream is read for the end of a plot whose last pieces have moved.
const MOST_INSERTED: Offset = 16 * STRIDE;

/// What is done about a header or piece that is not right where it should be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Nothing more is read.
    InPlace,
    /// It is looked for, but a bad piece does not make the pass wait for more of a stream.
    Prompt,
    Thorough,
}

pub(super) struct Finder<'a> {
    plot: &'a Plot,
    source: &'a Source,
    effort: Effort,
    backend: Backend,
    locator: Locator<'a>,
    /// The group that was settled last.
    last: Option<u64>,
    chain: Chain,
}

impl<'a> Finder<'a> {
    pub(super) fn new(plot: &'a Plot, effort: Effort, backend: Backend) -> Self {
        let source = plot.source();
        let locator = Locator::new(source, *plot.scheme().parameters());
        Self { plot, source, effort, backend, locator, last: None, chain: Chain::default() }
    }

    /// How far the groups from `group` on are expected to lie from their places.
    pub(super) fn shift(&self, group: u64) -> Offset {
        let offset = self.locator.seen(group).unwrap_or_else(|| self.locator.expected(group));
        offset - Offset::from(group) * STRIDE
    }

    /// Fills in the finding. A file's pages have been read from the likeliest place, and hashed.
    pub(super) fn settle(&mut self, group: &mut Group) -> Result<()> {
        if self.plot.scheme().is_raw() {
            return self.settle_raw(group);
        }
        let number = group.number;
        let is_next = self.last.map_or(number == 0, |last| number == last || number == last + 1);
        self.last = Some(number);
        if !is_next {
            self.locator.jump();
        }
        self.locator.move_to(number.min(MAX_GROUPS));
        if self.source.is_stream() {
            self.read_stream(group, is_next)?;
        }
        if let Some(header) = self.own_header(group) {
            return self.settle_under(group, header);
        }
        if self.effort == Effort::InPlace {
            self.settle_lost(group);
            return Ok(());
        }
        self.settle_by_search(group)
    }

    fn settle_raw(&self, group: &mut Group) -> Result<()> {
        if self.source.is_stream() {
            let (offset, slots) =
                (self.plot.group_offset(group.number), group.slots(&group.wanted));
            group.pages.read(self.source, offset, false, slots, Reading::UseUp)?;
        }
        group.hold(group.pages.slots_present(), GROUP_BYTES);
        for piece in group.finding.pieces.clone() {
            if group.pages.is_unreadable(group.slot(piece)) {
                group.finding.mark(piece..piece + 1, Fault::Unreadable);
            }
        }
        if group.finding.pieces.end < group.wanted.end {
            let size = self.source.seen();
            group.finding.is_final = true;
            match size.is_multiple_of(PIECE_SIZE as u64) {
                true => group.finding.length = Some(size),
                false => group.finding.cut = Some(size / PIECE_SIZE as u64),
            }
        }
        Ok(())
    }

    /// A sound stream is read straight into the buffer. Whatever may be needed again is kept.
    fn read_stream(&mut self, group: &mut Group, is_next: bool) -> Result<()> {
        let offset = group.home() + self.shift(group.number);
        if !is_next {
            // The headers on the way tell where the group is, and whether the plot reaches it.
            group.pages.size = 0;
            return Ok(());
        }
        let is_in_step = offset == self.source.position().into();
        let reading = if is_in_step { Reading::UseUp } else { Reading::Peek };
        group.pages.read(self.source, offset, true, ALL_SLOTS, reading)?;
        group.pages.hash(ALL_SLOTS);
        let header = group.pages.header_page().and_then(|page| Header::parse(page).ok());
        let is_done_with = group.slots(&group.wanted).end == GROUP_PIECES
            && header.is_some_and(|header| {
                self.is_own(&header, group.number) && group.bad_pieces(&header) == 0
            });
        if is_done_with {
            self.source.release((offset + group.pages.size as Offset) as u64)?;
        } else if is_in_step {
            self.source.unread(group.pages.bytes());
        }
        Ok(())
    }

    fn is_own(&self, header: &Header, group: u64) -> bool {
        header.number == group && header.parameters == *self.plot.scheme().parameters()
    }

    fn own_header(&self, group: &Group) -> Option<Header> {
        let header = Header::parse_corrected(group.pages.header_page()?).ok()?;
        self.is_own(&header, group.number).then_some(header)
    }

    fn has_header_at(&self, offset: Offset, group: u64) -> Result<bool> {
        Ok(search::header_at(self.source, offset)?.is_some_and(|found| self.is_own(&found, group)))
    }

    /// Settles a group whose header is in its pages.
    fn settle_under(&mut self, group: &mut Group, header: Header) -> Result<()> {
        let (number, offset) = (group.number, group.pages.offset);
        let is_intact = group.pages.header_page().is_some_and(|page| *page == header.to_page());
        group.finding.header_is_damaged = !is_intact || offset != group.home();
        self.locator.found(Anchor { offset, header: header.clone() });

        let bad = group.bad_pieces(&header);
        let may_search = match self.effort {
            Effort::InPlace => false,
            Effort::Prompt => !self.source.is_stream(),
            Effort::Thorough => true,
        };
        if bad == 0 || !may_search || bad <= FEW_PIECES && self.ends_in_place(offset, &header)? {
            self.match_pieces(group, header, &[]);
            return Ok(());
        }
        // The pieces after lost or inserted bytes are in line with what follows the group.
        let head = Pages::whole(self.source, offset)?;
        let tail = if header.is_last() {
            self.end_of_file(offset)?.map(|end| end - header.group_size() as Offset)
        } else {
            self.locator.search(number + 1, Reach::Near)?;
            if self.locator.after(number).is_none() {
                self.locator.search(number + 1, Reach::Far)?;
            }
            self.locator.after(number).map(|next| next.predicts(number))
        };
        let tail = tail.map(|offset| Pages::whole(self.source, offset)).transpose()?;
        self.match_pieces(group, header, &[&head].into_iter().chain(&tail).collect::<Vec<_>>());
        Ok(())
    }

    /// Whether what follows the group at `offset` is where it should be.
    fn ends_in_place(&self, offset: Offset, header: &Header) -> Result<bool> {
        let end = offset + header.group_size() as Offset;
        if header.is_last() {
            return Ok(self.end_of_file(offset)?.is_none_or(|size| size == end));
        }
        self.has_header_at(end, header.number + 1)
    }

    /// Where the file ends, unless that says nothing about the last group, which is at `offset`.
    fn end_of_file(&self, offset: Offset) -> Result<Option<Offset>> {
        if self.source.is_stream()
            && self.source.peek_at((offset + MOST_INSERTED) as u64, &mut [0])? > 0
        {
            return Ok(None);
        }
        Ok((!self.source.is_device()).then(|| self.source.seen().into()))
    }

    /// Settles a group whose header is not in its pages.
    fn settle_by_search(&mut self, group: &mut Group) -> Result<()> {
        let number = group.number.min(MAX_GROUPS);
        let mut tried = vec![];
        for reach in [None, Some(Reach::Near), Some(Reach::Far)] {
            if let Some(reach) = reach {
                self.locator.search(number, reach)?;
            }
            if let Some(length) = self.locator.end_before(number) {
                (group.finding.length, group.finding.is_final) = (Some(length), true);
                return Ok(());
            }
            for offset in self.locator.places(number) {
                if !tried.contains(&offset) && self.has_header_at(offset, number)? {
                    group.pages = Pages::whole(self.source, offset)?;
                    if let Some(header) = self.own_header(group) {
                        return self.settle_under(group, header);
                    }
                }
                tried.push(offset);
            }
            if reach.is_some() && self.settle_from_remains(group)? {
                return Ok(());
            }
        }
        self.settle_lost(group);
        Ok(())
    }

    /// Tries what is left of the header. Leaves the group's pages at their expected place.
    fn settle_from_remains(&mut self, group: &mut Group) -> Result<bool> {
        let number = group.number.min(MAX_GROUPS);
        let (mut offset, next) = (self.locator.expected(number), self.locator.after(number));
        if let Some(next) = next.filter(|next| next.offset <= offset) {
            // Groups are missing, and only the last of them can have left something behind.
            if next.header.number > number + 1 {
                return Ok(false);
            }
            offset = next.predicts(number);
        }
        let head = Pages::whole(self.source, offset)?;
        let tail = next.map(|next| next.predicts(number)).filter(|&tail| tail != offset);
        let tail = tail.map(|offset| Pages::whole(self.source, offset)).transpose()?;
        let places: Vec<_> = [&head].into_iter().chain(&tail).collect();
        let neighbour = next.filter(|next| next.header.number == number + 1);
        let end = next.map_or(self.source.seen().into(), |next| next.predicts(number + 1));
        let follower = match (neighbour, next) {
            (Some(_), _) => Follower::NextHeader,
            (None, Some(_)) => Follower::LaterHeader,
            (None, None) => Follower::EndOfFile,
        };
        let expected = Expected {
            parameters: *self.plot.scheme().parameters(),
            number,
            previous: self.chain.checksum_before(number),
            checksum: neighbour.map(|next| next.header.previous),
            end,
            follower,
        };
        let is_followed = next.is_some();
        group.finding.header_is_damaged = true;

        if let Some(header) = restore::restore(&expected, &places) {
            self.locator.found(Anchor { offset, header: header.clone() });
            (group.pages.offset, group.pages.size) = (offset, head.size);
            self.match_pieces(group, header, &places);
            return Ok(true);
        }
        let stated = places.iter().map(|place| restore::identify(&expected, place));
        let Some((at, stated)) = stated.enumerate().find_map(|(at, stated)| Some((at, stated?)))
        else {
            group.pages = head;
            return Ok(false);
        };
        group.pages = tail.filter(|_| at > 0).unwrap_or(head);
        group.match_remains(&stated, is_followed, self.plot.scheme(), self.backend)?;
        Ok(true)
    }

    /// Settles a group whose header is known exactly. See [`Group::match_header`] for `places`.
    fn match_pieces(&mut self, group: &mut Group, header: Header, places: &[&Pages]) {
        let is_followed = self.locator.after(group.number).is_some();
        let end_offset = group.match_header(&header, places, is_followed);
        let finding = &mut group.finding;
        finding.is_final |= header.is_last();
        if !self.chain.follow(&header) {
            finding.header_is_damaged = true;
            return finding.mark(finding.pieces.clone(), Fault::Misplaced);
        }
        if header.is_last() {
            (finding.length, finding.end_offset) = (Some(header.end()), end_offset.try_into().ok());
        }
        finding.header = Some(header);
    }

    /// Settles a group that nothing vouches for. Its pages are those at its expected place.
    fn settle_lost(&mut self, group: &mut Group) {
        let number = group.number.min(MAX_GROUPS);
        let next = self.locator.after(number);
        if let Some(next) = next.filter(|next| next.offset <= self.locator.expected(number)) {
            // While the file reaches the groups' own places, each is looked for there.
            let is_in_reach =
                self.source.size().is_some_and(|size| header_offset(number + 1) < size);
            let end = first_piece(if is_in_reach {
                number + 1
            } else {
                (next.header.number - 1).max(number + 1)
            });
            group.finding.header_is_damaged = true;
            return group.finding.mark(group.wanted.start..end, Fault::Missing);
        }
        group.match_nothing(next.is_some());
    }
}
