//! A group's worth of a file, as read from any offset.

use std::ops::Range;

use rangemap::RangeSet;
use sloth_cpu::PIECE_SIZE;

use crate::error::{Error, Result};
use crate::format::{self, GROUP_PIECES, GROUP_SIZE, Page};
use crate::storage::disk::Via;
use crate::storage::memory::Aligned;
use crate::storage::source::Source;
use crate::storage::sys;

/// A place in a file. It is negative where the start of a plot has been lost.
pub(crate) type Offset = i128;

pub(crate) const ALL_SLOTS: Range<usize> = 0..GROUP_PIECES;

/// How a stream is read. A file knows no difference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    UseUp,
    Peek,
}

/// A page for the header, and a slot for each piece.
pub(crate) struct Pages {
    /// Of the header.
    pub(super) offset: Offset,
    memory: Aligned,
    /// The file reaches at least this far from `offset`.
    pub(super) size: usize,
    /// Counted from the header's page.
    unreadable: RangeSet<usize>,
    /// Of what is in the slots.
    checksums: [u64; GROUP_PIECES],
}

impl Pages {
    pub(crate) fn new() -> Result<Self> {
        let (memory, unreadable) = (Aligned::new(GROUP_SIZE)?, RangeSet::new());
        Ok(Self { offset: 0, memory, size: 0, unreadable, checksums: [0; GROUP_PIECES] })
    }

    /// A header and all slots at `offset`, with their checksums.
    pub(super) fn whole(source: &Source, offset: Offset) -> Result<Self> {
        let mut pages = Self::new()?;
        pages.read(source, offset, true, ALL_SLOTS, Reading::Peek)?;
        pages.hash(ALL_SLOTS);
        Ok(pages)
    }

    /// Reads `slots`, and the header if asked, in at most two calls unless a sector is bad.
    pub(crate) fn read(
        &mut self,
        source: &Source,
        offset: Offset,
        with_header: bool,
        slots: Range<usize>,
        reading: Reading,
    ) -> Result<()> {
        (self.offset, self.size) = (offset, 0);
        self.unreadable.clear();
        if with_header && slots.start == 0 {
            return self.read_pages(source, 0..slots.end + 1, reading);
        }
        if with_header {
            self.read_pages(source, 0..1, reading)?;
        }
        self.read_pages(source, slots.start + 1..slots.end + 1, reading)
    }

    fn read_pages(&mut self, source: &Source, pages: Range<usize>, reading: Reading) -> Result<()> {
        let start = pages.start * PIECE_SIZE;
        let buffer = &mut self.memory[start..pages.end * PIECE_SIZE];
        let (count, bad) =
            read_around_bad_sectors(source, self.offset + start as Offset, buffer, reading)?;
        if count > 0 {
            self.size = start + count;
        }
        self.unreadable
            .extend(bad.into_iter().map(|page| pages.start + page..pages.start + page + 1));
        Ok(())
    }

    pub(crate) fn hash(&mut self, slots: Range<usize>) {
        for slot in slots.start..slots.end.min(self.slots_present()) {
            self.checksums[slot] = format::checksum(self.piece(slot));
        }
    }

    /// The slots below this lie wholly inside the file.
    pub(super) fn slots_present(&self) -> usize {
        (self.size / PIECE_SIZE).saturating_sub(1)
    }

    pub(crate) fn header_page(&self) -> Option<&Page> {
        self.memory.first_chunk().filter(|_| self.size >= PIECE_SIZE)
    }

    pub(crate) fn piece(&self, slot: usize) -> &[u8] {
        self.pieces(slot..slot + 1)
    }

    pub(crate) fn pieces(&self, slots: Range<usize>) -> &[u8] {
        &self.memory[(slots.start + 1) * PIECE_SIZE..(slots.end + 1) * PIECE_SIZE]
    }

    pub(crate) fn pieces_mut(&mut self, slots: Range<usize>) -> &mut [u8] {
        &mut self.memory[(slots.start + 1) * PIECE_SIZE..(slots.end + 1) * PIECE_SIZE]
    }

    pub(crate) fn put(&mut self, slot: usize, piece: &[u8], checksum: u64) {
        self.pieces_mut(slot..slot + 1).copy_from_slice(piece);
        self.checksums[slot] = checksum;
    }

    pub(crate) fn checksums(&self, slots: Range<usize>) -> &[u64] {
        &self.checksums[slots]
    }

    /// The checksum of what the file holds in `slot`.
    pub(super) fn checksum(&self, slot: usize) -> Option<u64> {
        (slot < self.slots_present() && !self.is_unreadable(slot)).then(|| self.checksums[slot])
    }

    pub(super) fn is_unreadable(&self, slot: usize) -> bool {
        self.unreadable.contains(&(slot + 1))
    }

    /// All that was read, if that began with the header.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.memory[..self.size]
    }
}

/// Fills `buffer`, with zeros for what lies before the file or cannot be read. Returns the count,
/// which is short only at the end, and the pages of `buffer` that could not be read.
pub(super) fn read_around_bad_sectors(
    source: &Source,
    offset: Offset,
    buffer: &mut [u8],
    reading: Reading,
) -> Result<(usize, Vec<usize>)> {
    let read = |offset: Offset, buffer: &mut [u8]| {
        let before = (-offset).clamp(0, buffer.len() as Offset) as usize;
        let (absent, rest) = buffer.split_at_mut(before);
        absent.fill(0);
        let offset = offset.clamp(0, u64::MAX.into()) as u64;
        let count = match reading {
            Reading::UseUp => source.read_at(offset, rest, Via::Medium)?,
            Reading::Peek => source.peek_at(offset, rest)?,
        };
        Ok(before + count)
    };
    let is_bad_sector = |error: &Error| {
        !source.is_stream()
            && matches!(error, Error::Read { cause, .. } if sys::is_bad_sector(cause))
    };
    match read(offset, buffer) {
        Err(error) if is_bad_sector(&error) => {}
        whole => return whole.map(|count| (count, Vec::new())),
    }
    let count = (Offset::from(source.seen()) - offset).min(buffer.len() as Offset) as usize;
    let mut bad = Vec::new();
    for (number, page) in buffer[..count].chunks_mut(PIECE_SIZE).enumerate() {
        match read(offset + (number * PIECE_SIZE) as Offset, page) {
            Err(error) if is_bad_sector(&error) => {
                page.fill(0);
                bad.push(number);
            }
            read => drop(read?),
        }
    }
    Ok((count, bad))
}
