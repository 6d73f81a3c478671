//! Holds a group's pieces against its header, or against what is left of that.
//!
//! `is_followed` says whether a later header has been found, so that the plot does not end here.

use std::collections::HashMap;

use sloth_cpu::{Backend, PIECE_SIZE};

use super::group::Group;
use super::pages::{ALL_SLOTS, Offset, Pages};
use crate::damage::Fault;
use crate::error::Result;
use crate::format::{GROUP_BYTES, Header};
use crate::scheme::Scheme;

impl Group {
    /// How many of the wanted pieces are not in their slots as `header` describes them.
    pub(super) fn bad_pieces(&self, header: &Header) -> usize {
        let stated = header.piece_checksums.iter().enumerate();
        let wanted = stated.filter(|(slot, _)| self.wanted.contains(&self.piece(*slot)));
        wanted.filter(|&(slot, &checksum)| self.pages.checksum(slot) != Some(checksum)).count()
    }

    /// Marks the pieces under a header that is known exactly, and returns where the group ends.
    ///
    /// With no `places`, the pieces must be in the group's own pages. Otherwise they are looked
    /// for in those, of which the first is in line with the header, and copied.
    pub(super) fn match_header(
        &mut self,
        header: &Header,
        places: &[&Pages],
        is_followed: bool,
    ) -> Offset {
        let mut by_checksum = HashMap::new();
        for place in places.iter().rev() {
            by_checksum
                .extend(ALL_SLOTS.filter_map(|slot| Some((place.checksum(slot)?, (place, slot)))));
        }
        let (home, offset) = (self.home(), self.pages.offset);
        // Where the group starts, going by its last pieces.
        let mut tail = offset;
        self.hold(header.piece_checksums.len(), header.length);
        for piece in self.finding.pieces.clone() {
            let slot = self.slot(piece);
            let checksum = header.piece_checksums[slot];
            let head = places.first().copied().unwrap_or(&self.pages);
            let fault = if head.is_unreadable(slot) { Fault::Unreadable } else { Fault::Checksum };
            let mut start = (head.checksum(slot) == Some(checksum)).then_some(offset);
            if let Some(&(place, found_in)) = by_checksum.get(&checksum) {
                self.pages.put(slot, place.piece(found_in), checksum);
                start = Some(
                    place.offset + (found_in as Offset - slot as Offset) * PIECE_SIZE as Offset,
                );
                if found_in == slot && place.offset != offset {
                    tail = place.offset;
                }
            }
            if start != Some(home) {
                self.finding.mark(piece..piece + 1, start.map_or(fault, |_| Fault::Shifted));
            }
        }
        let present = places.first().copied().unwrap_or(&self.pages).slots_present();
        if !is_followed && tail == offset && self.piece(present) < self.finding.pieces.end {
            self.hold(present, header.length);
            self.finding.faults.remove(self.finding.pieces.end..u64::MAX);
            self.cut_at(self.finding.pieces.end);
        }
        tail + header.group_size() as Offset
    }

    /// Keeps the pieces that match what a damaged header `stated` for their very slots. Any other
    /// match could come from a table that has itself been shifted.
    pub(super) fn match_remains(
        &mut self,
        stated: &Header,
        is_followed: bool,
        scheme: &Scheme,
        backend: Backend,
    ) -> Result<()> {
        let matches =
            |slot: &usize| self.pages.checksum(*slot) == Some(stated.piece_checksums[*slot]);
        let mut kept: Vec<usize> = ALL_SLOTS.filter(matches).collect();
        let mut length = GROUP_BYTES;
        // The last piece that matches may be the plot's last, which is only partly input. It is
        // kept only if its own contents bear the stated length out.
        if !is_followed
            && stated.length != GROUP_BYTES
            && let Some(last) = kept.pop()
            && self.end_of_input(last, scheme, backend)? == Some(stated.length)
        {
            kept.push(last);
            length = stated.length;
        }
        self.hold(self.pages.slots_present().min(length.div_ceil(PIECE_SIZE)), length);
        for piece in self.finding.pieces.clone() {
            if !kept.contains(&self.slot(piece)) {
                self.finding.mark(piece..piece + 1, Fault::Header);
            } else if self.pages.offset != self.home() {
                self.finding.mark(piece..piece + 1, Fault::Shifted);
            }
        }
        if length < GROUP_BYTES {
            self.finding.length = Some(self.number * GROUP_BYTES as u64 + length as u64);
            self.finding.is_final = true;
        } else {
            self.mark_absent(is_followed);
        }
        Ok(())
    }

    /// Where in the group the last byte ends that the piece in `slot` decodes to and is not zero.
    fn end_of_input(
        &self,
        slot: usize,
        scheme: &Scheme,
        backend: Backend,
    ) -> Result<Option<usize>> {
        let (piece, mut bytes) = (self.piece(slot), self.pages.piece(slot).to_vec());
        let decoded = backend.decode(&mut bytes, &scheme.ivs(piece..piece + 1)?, scheme.layers());
        decoded.expect("a piece and its IV are whole");
        Ok(bytes.iter().rposition(|&byte| byte != 0).map(|last| slot * PIECE_SIZE + last + 1))
    }

    /// Marks the pieces of a group that nothing vouches for.
    pub(super) fn match_nothing(&mut self, is_followed: bool) {
        self.finding.header_is_damaged = self.pages.header_page().is_some();
        let Some(page) = self.pages.header_page() else { return self.cut_at(self.wanted.start) };
        let fault = if Header::parse(page).is_ok() { Fault::Misplaced } else { Fault::Header };
        self.hold(self.pages.slots_present(), GROUP_BYTES);
        for piece in self.finding.pieces.clone() {
            let is_unreadable = self.pages.is_unreadable(self.slot(piece));
            self.finding
                .mark(piece..piece + 1, if is_unreadable { Fault::Unreadable } else { fault });
        }
        self.mark_absent(is_followed);
    }

    /// Accounts for the wanted pieces beyond the end of the file, in a group of unknown length.
    fn mark_absent(&mut self, is_followed: bool) {
        let absent = self.finding.pieces.end..self.wanted.end;
        if is_followed {
            self.finding.mark(absent, Fault::Missing);
        } else if !absent.is_empty() {
            self.cut_at(absent.start);
        }
    }

    fn cut_at(&mut self, piece: u64) {
        (self.finding.cut, self.finding.is_final) = (Some(piece), true);
    }
}
