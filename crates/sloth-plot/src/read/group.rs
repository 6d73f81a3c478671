//! The wanted part of one group, and what was found out about it.

use std::ops::Range;

use rangemap::RangeMap;
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE};

use super::pages::{Offset, Pages};
use crate::damage::{Damage, Fault};
use crate::error::Result;
use crate::format::{GROUP_BYTES, Header, bytes_in, first_piece, group_of, header_offset};
use crate::scheme::Scheme;
use crate::storage::disk::Via;
use crate::storage::memory::Aligned;
use crate::storage::source::Source;

/// One thread's buffers, which it uses for group after group.
pub(crate) struct Group {
    pub(crate) number: u64,
    pub(crate) wanted: Range<u64>,
    pub(crate) pages: Pages,
    pub(crate) finding: Finding,
    original: Aligned,
    original_size: usize,
}

#[derive(Default)]
pub(crate) struct Finding {
    /// The wanted pieces that are in the buffer, sound or not.
    pub(crate) pieces: Range<u64>,
    /// The input bytes in them.
    pub(crate) bytes: usize,
    /// Missing pieces can reach beyond this group.
    pub(crate) faults: RangeMap<u64, Fault>,
    /// The header, if it is known exactly and belongs to this plot.
    pub(crate) header: Option<Header>,
    /// Whether the file lacks that header, as it was written, at its place.
    pub(crate) header_is_damaged: bool,
    pub(crate) cut: Option<u64>,
    /// The length of the whole input, if the plot ends here or before.
    pub(crate) length: Option<u64>,
    /// Where in the file the plot ends, if it does so here.
    pub(crate) end_offset: Option<u64>,
    /// Whether there is nothing to look at after this group.
    pub(crate) is_final: bool,
}

impl Finding {
    /// In file order.
    pub(crate) fn damage(&self, group: u64) -> Vec<Damage> {
        let implies_header = |fault: &Fault| {
            matches!(fault, Fault::Header | Fault::Misplaced | Fault::Missing | Fault::Shifted)
        };
        let is_implied = self.faults.iter().any(|(_, fault)| implies_header(fault));
        let header =
            (self.header_is_damaged && !is_implied).then(|| Damage::Header(first_piece(group)));
        let pieces =
            self.faults.iter().map(|(pieces, &fault)| Damage::Pieces(pieces.clone(), fault));
        header.into_iter().chain(pieces).chain(self.cut.map(Damage::Cut)).collect()
    }

    pub(super) fn mark(&mut self, pieces: Range<u64>, fault: Fault) {
        if !pieces.is_empty() {
            self.faults.insert(pieces, fault);
        }
    }
}

impl Group {
    pub(super) fn new() -> Result<Self> {
        let (pages, original) = (Pages::new()?, Aligned::new(GROUP_BYTES)?);
        let finding = Finding::default();
        Ok(Self { number: 0, wanted: 0..0, pages, finding, original, original_size: 0 })
    }

    /// Turns to these pieces, which lie in one group.
    pub(super) fn begin(&mut self, wanted: Range<u64>) {
        self.finding = Finding { pieces: wanted.start..wanted.start, ..Finding::default() };
        (self.number, self.wanted, self.original_size) = (group_of(wanted.start), wanted, 0);
    }

    pub(crate) fn slot(&self, piece: u64) -> usize {
        (piece - first_piece(self.number)) as usize
    }

    pub(crate) fn slots(&self, pieces: &Range<u64>) -> Range<usize> {
        self.slot(pieces.start)..self.slot(pieces.end)
    }

    pub(super) fn piece(&self, slot: usize) -> u64 {
        first_piece(self.number) + slot as u64
    }

    /// Where the header lies in a sound plot.
    pub(super) fn home(&self) -> Offset {
        header_offset(self.number).into()
    }

    /// Takes the wanted pieces below `end_slot` as the ones in the buffer, in a group of `length`.
    pub(super) fn hold(&mut self, end_slot: usize, length: usize) {
        let Range { start, end } = self.wanted;
        let pieces = start..self.piece(end_slot).clamp(start, end);
        let after_start = length.saturating_sub(self.slot(start) * PIECE_SIZE);
        self.finding.bytes = after_start.min(bytes_in(pieces.end - start) as usize);
        self.finding.pieces = pieces;
    }

    /// The pieces in the buffer: encoded, or after [`decode`](Self::decode) decoded.
    pub(crate) fn contents(&self) -> &[u8] {
        self.pages.pieces(self.slots(&self.finding.pieces))
    }

    /// As much of the original as there is for `piece`.
    pub(crate) fn original_of(&self, piece: u64) -> &[u8] {
        let start = bytes_in(piece - self.finding.pieces.start) as usize;
        &self.original[start.min(self.original_size)..self.original_size.min(start + PIECE_SIZE)]
    }

    pub(super) fn read_original(&mut self, original: &Source) -> Result<()> {
        let (start, size) = (bytes_in(self.finding.pieces.start), self.contents().len());
        if size > 0 {
            self.original_size =
                original.read_at(start, &mut self.original[..size], Via::Medium)?;
        }
        Ok(())
    }

    /// Holds each piece against the original. That can fault a piece with a right checksum, and
    /// vouch for one that has lost its own.
    pub(super) fn compare(&mut self, scheme: &Scheme, backend: Backend) -> Result<()> {
        let pieces = self.finding.pieces.clone();
        let ivs = scheme.ivs(pieces.clone())?;
        let verify = |encoded: &[u8], original: &[u8], ivs: &[u8]| {
            backend.verify_serial(encoded, original, ivs, scheme.layers()).is_ok()
        };
        let size = self.contents().len();
        if self.finding.faults.is_empty()
            && (self.finding.bytes, self.original_size) == (size, size)
            && verify(self.contents(), &self.original[..size], &ivs)
        {
            return Ok(());
        }
        let is_shifted = !scheme.is_raw() && self.pages.offset != self.home();
        for (at, piece) in pieces.enumerate() {
            let needed = (self.finding.bytes - at * PIECE_SIZE).min(PIECE_SIZE);
            let original = self.original_of(piece);
            let original = &original[..original.len().min(needed)];
            let mut padded = [0; PIECE_SIZE];
            padded[..original.len()].copy_from_slice(original);
            let matches = || {
                verify(self.pages.piece(self.slot(piece)), &padded, &ivs[at * IV_SIZE..][..IV_SIZE])
            };
            let fault = match self.finding.faults.get(&piece) {
                None | Some(Fault::Shifted) if original.len() < needed => {
                    Some(Fault::ShorterOriginal)
                }
                None | Some(Fault::Shifted) if !matches() => Some(Fault::Mismatch),
                Some(Fault::Header | Fault::Misplaced) if !original.is_empty() && matches() => {
                    is_shifted.then_some(Fault::Shifted)
                }
                _ => continue,
            };
            match fault {
                Some(fault) => self.finding.mark(piece..piece + 1, fault),
                None => self.finding.faults.remove(piece..piece + 1),
            }
        }
        Ok(())
    }

    /// Decodes in place. Lost pieces become zeros.
    pub(super) fn decode(&mut self, scheme: &Scheme, backend: Backend) -> Result<()> {
        let pieces = self.finding.pieces.clone();
        let (ivs, slots) = (scheme.ivs(pieces.clone())?, self.slots(&pieces));
        let decoded = backend.decode_serial(self.pages.pieces_mut(slots), &ivs, scheme.layers());
        decoded.expect("there is an IV for each piece");
        for piece in pieces {
            if self.finding.faults.get(&piece).is_some_and(|fault| fault.is_loss()) {
                let slot = self.slot(piece);
                self.pages.pieces_mut(slot..slot + 1).fill(0);
            }
        }
        Ok(())
    }
}
