//! Settles, group by group in file order, which pieces can be trusted.

use std::collections::HashMap;

use sloth_cpu::{Backend, PIECE_SIZE};

use super::group::Group;
use super::locator::{Locator, Reach};
use super::pages::{ALL_SLOTS, Offset, Pages, Reading};
use super::plot::Plot;
use super::restore::{self, Expected};
use super::search::{self, Anchor, STRIDE};
use crate::damage::Fault;
use crate::error::Result;
use crate::format::{
    GROUP_BYTES, GROUP_PIECES, Header, MAX_GROUPS, first_piece, header_checksum, header_offset,
};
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

/// What the next header must repeat.
#[derive(Clone, Copy)]
struct Link {
    group: u64,
    checksum: u64,
    /// Whether the header is joined to those before it, as far as they are known.
    is_trusted: bool,
}

pub(super) struct Finder<'a> {
    plot: &'a Plot,
    source: &'a Source,
    effort: Effort,
    backend: Backend,
    locator: Locator<'a>,
    /// The group that was settled last.
    last: Option<u64>,
    link: Option<Link>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(plot: &'a Plot, effort: Effort, backend: Backend) -> Self {
        let source = plot.source();
        let locator = Locator::new(source, *plot.scheme().parameters());
        Self { plot, source, effort, backend, locator, last: None, link: None }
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
                self.is_own(&header, group.number) && bad_pieces(group, &header) == 0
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

        let bad = bad_pieces(group, &header);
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
            self.end_of_file(offset)?.map(|end| end - size_of_group(&header))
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
        let end = offset + size_of_group(header);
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
        let previous = self.link_to(number).map(|link| link.checksum);
        let neighbour = next.filter(|next| next.header.number == number + 1);
        let end = if next.is_some() {
            neighbour.map(|next| next.offset)
        } else {
            Some(self.source.seen().into())
        };
        let expected = Expected {
            parameters: *self.plot.scheme().parameters(),
            number,
            previous: if number == 0 { Some(0) } else { previous },
            checksum: neighbour.map(|next| next.header.previous),
            end,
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
        self.match_remains(group, &stated, is_followed)?;
        Ok(true)
    }

    /// Holds the wanted pieces against a header that is known exactly. With `places`, they are
    /// looked for there and copied to the group's pages.
    fn match_pieces(&mut self, group: &mut Group, header: Header, places: &[&Pages]) {
        let mut by_checksum = HashMap::new();
        for place in places.iter().rev() {
            by_checksum
                .extend(ALL_SLOTS.filter_map(|slot| Some((place.checksum(slot)?, (place, slot)))));
        }
        let (home, offset) = (group.home(), group.pages.offset);
        let present = places.first().map_or(&group.pages, |head| head).slots_present();
        let mut end_offset = offset + size_of_group(&header);
        let mut has_moved = self.locator.after(group.number).is_some();
        group.hold(header.piece_checksums.len(), header.length);
        for piece in group.finding.pieces.clone() {
            let slot = group.slot(piece);
            let checksum = header.piece_checksums[slot];
            let head = places.first().map_or(&group.pages, |head| head);
            let unreadable = head.is_unreadable(slot);
            let found_at = match by_checksum.get(&checksum) {
                Some(&(place, at)) => {
                    group.pages.put(slot, place.piece(at), checksum);
                    let start =
                        place.offset + (at as Offset - slot as Offset) * PIECE_SIZE as Offset;
                    if start != offset && at == slot {
                        (has_moved, end_offset) = (true, start + size_of_group(&header));
                    }
                    Some(start)
                }
                None => {
                    (places.is_empty() && head.checksum(slot) == Some(checksum)).then_some(offset)
                }
            };
            match found_at {
                Some(start) if start == home => {}
                Some(_) => group.finding.mark(piece..piece + 1, Fault::Shifted),
                None if unreadable => group.finding.mark(piece..piece + 1, Fault::Unreadable),
                None => group.finding.mark(piece..piece + 1, Fault::Checksum),
            }
        }
        if !has_moved && group.piece(present) < group.finding.pieces.end {
            group.hold(present, header.length);
            let cut = group.finding.pieces.end;
            group.finding.faults.remove(cut..u64::MAX);
            (group.finding.cut, group.finding.is_final) = (Some(cut), true);
        }
        group.finding.is_final |= header.is_last();
        if !self.follow_link(&header) {
            group.finding.header_is_damaged = true;
            let pieces = group.finding.pieces.clone();
            return group.finding.mark(pieces, Fault::Misplaced);
        }
        if header.is_last() {
            group.finding.length = Some(header.end());
            group.finding.end_offset = end_offset.try_into().ok();
        }
        group.finding.header = Some(header);
    }

    fn link_to(&self, group: u64) -> Option<Link> {
        self.link.filter(|link| link.group + 1 == group)
    }

    /// Whether `header` belongs to this plot. Another with the same parameters shows only where
    /// the chain of headers breaks, and is taken to last until it breaks again.
    fn follow_link(&mut self, header: &Header) -> bool {
        let is_trusted = match self.link {
            Some(link) if link.group == header.number => link.is_trusted,
            Some(link) if link.group + 1 != header.number => true,
            Some(link) if link.checksum == header.previous => link.is_trusted,
            Some(link) => !link.is_trusted,
            None => true,
        };
        let checksum = header_checksum(&header.to_page());
        self.link = Some(Link { group: header.number, checksum, is_trusted });
        is_trusted
    }

    /// Keeps the pieces that match what a damaged header `stated` for their very slots. Any other
    /// match could come from a table that has itself been shifted.
    fn match_remains(
        &mut self,
        group: &mut Group,
        stated: &Header,
        is_followed: bool,
    ) -> Result<()> {
        let pages = &group.pages;
        let matches = |slot: &usize| pages.checksum(*slot) == Some(stated.piece_checksums[*slot]);
        let mut kept: Vec<usize> = ALL_SLOTS.filter(matches).collect();
        let mut length = GROUP_BYTES;
        // The last piece that matches may be the plot's last, which is only partly input.
        if !is_followed && stated.length != GROUP_BYTES {
            match kept.last() {
                Some(&last) if self.input_ends_at(group, last, stated.length)? => {
                    length = stated.length
                }
                _ => drop(kept.pop()),
            }
        }
        let (offset, present) = (group.pages.offset, group.pages.slots_present());
        group.hold(present.min(length.div_ceil(PIECE_SIZE)), length);
        for piece in group.finding.pieces.clone() {
            if !kept.contains(&group.slot(piece)) {
                group.finding.mark(piece..piece + 1, Fault::Header);
            } else if offset != group.home() {
                group.finding.mark(piece..piece + 1, Fault::Shifted);
            }
        }
        if length < GROUP_BYTES {
            let length = group.number * GROUP_BYTES as u64 + length as u64;
            (group.finding.length, group.finding.is_final) = (Some(length), true);
        } else {
            self.close_short_group(group, is_followed);
        }
        Ok(())
    }

    /// Whether the piece in `slot` confirms a group's stated `length`, by its last byte that is
    /// not zero.
    fn input_ends_at(&self, group: &Group, slot: usize, length: usize) -> Result<bool> {
        let (scheme, piece) = (self.plot.scheme(), group.piece(slot));
        let mut bytes = group.pages.piece(slot).to_vec();
        let decoded =
            self.backend.decode(&mut bytes, &scheme.ivs(piece..piece + 1)?, scheme.layers());
        decoded.expect("a piece and its IV are whole");
        let last = bytes.iter().rposition(|&byte| byte != 0);
        Ok(length < GROUP_BYTES && last.is_some_and(|last| slot * PIECE_SIZE + last + 1 == length))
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
        let Some(page) = group.pages.header_page() else {
            group.finding.header_is_damaged = false;
            (group.finding.cut, group.finding.is_final) = (Some(group.wanted.start), true);
            return;
        };
        let fault = if Header::parse(page).is_ok() { Fault::Misplaced } else { Fault::Header };
        group.finding.header_is_damaged = true;
        group.hold(group.pages.slots_present(), GROUP_BYTES);
        for piece in group.finding.pieces.clone() {
            let is_unreadable = group.pages.is_unreadable(group.slot(piece));
            group
                .finding
                .mark(piece..piece + 1, if is_unreadable { Fault::Unreadable } else { fault });
        }
        self.close_short_group(group, next.is_some());
    }

    /// Accounts for the wanted pieces beyond the end of the file, in a group of unknown length.
    fn close_short_group(&self, group: &mut Group, is_followed: bool) {
        let absent = group.finding.pieces.end..group.wanted.end;
        if is_followed {
            group.finding.mark(absent, Fault::Missing);
        } else if !absent.is_empty() {
            (group.finding.cut, group.finding.is_final) = (Some(absent.start), true);
        }
    }
}

/// How many of the wanted pieces are not in their slots as `header` describes them.
fn bad_pieces(group: &Group, header: &Header) -> usize {
    let stated = header.piece_checksums.iter().enumerate();
    let wanted = stated.filter(|(slot, _)| group.wanted.contains(&group.piece(*slot)));
    wanted.filter(|&(slot, &checksum)| group.pages.checksum(slot) != Some(checksum)).count()
}

fn size_of_group(header: &Header) -> Offset {
    ((header.piece_checksums.len() + 1) * PIECE_SIZE) as Offset
}
