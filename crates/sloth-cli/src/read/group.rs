//! One thread's work on one group, which stays in its cache from the read to the write.

use std::ops::Range;

use sloth_cpu::{IV_SIZE, PIECE_SIZE, VerifyError};

use super::Reader;
use super::damage::{self, Damage, Fault};
use crate::format::{self, GROUP_BYTES, GROUP_PIECES, Header, Page};
use crate::scheme::header_offset;
use crate::{Error, Source};

/// What a group shows on its own. The tally relates it to its neighbours.
#[derive(Default)]
pub(super) struct Finding {
    /// The wanted pieces that the file holds.
    pub(super) pieces: Range<u64>,
    /// The input bytes in those pieces.
    pub(super) bytes: usize,
    pub(super) damage: Vec<Damage>,
    pub(super) link: Option<Link>,
    /// The length of the input, if this is the last group.
    pub(super) length: Option<u64>,
    /// Whether there is nothing to look at after this group.
    pub(super) is_final: bool,
}

/// The checksums that chain a sound header to its neighbours.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) previous: u64,
    pub(super) own: u64,
}

/// The wanted part of a group as read, in buffers that are used again.
pub(super) struct Group<'a> {
    reader: &'a Reader<'a>,
    original: Option<&'a Source>,
    number: u64,
    wanted: Range<u64>,
    header: Buffer,
    encoded: Buffer,
    plain: Buffer,
    ivs: Vec<u8>,
}

struct Buffer {
    bytes: Vec<u8>,
    filled: usize,
}

impl Buffer {
    fn new(size: usize) -> Self {
        Self { bytes: vec![0; size], filled: 0 }
    }

    fn fill(&mut self, source: &Source, offset: u64, size: usize) -> Result<(), Error> {
        self.filled = source.read_at(offset, &mut self.bytes[..size])?;
        Ok(())
    }
}

impl<'a> Group<'a> {
    pub(super) fn new(reader: &'a Reader<'a>, original: Option<&'a Source>) -> Self {
        Self {
            reader,
            original,
            number: 0,
            wanted: 0..0,
            header: Buffer::new(PIECE_SIZE),
            encoded: Buffer::new(GROUP_BYTES),
            plain: Buffer::new(if original.is_some() { GROUP_BYTES } else { 0 }),
            ivs: Vec::new(),
        }
    }

    /// Reads the part of group `number` that lies in `pieces`.
    pub(super) fn read(&mut self, number: u64, pieces: &Range<u64>) -> Result<(), Error> {
        let Reader { plot, scheme, .. } = self.reader;
        let first = number * GROUP_PIECES as u64;
        let start = pieces.start.max(first);
        self.number = number;
        self.wanted = start..pieces.end.min(first.saturating_add(GROUP_PIECES as u64));
        let size = (self.wanted.end - start) as usize * PIECE_SIZE;
        if !scheme.is_raw() {
            self.header.fill(plot, header_offset(number), PIECE_SIZE)?;
        }
        self.encoded.fill(plot, scheme.piece_offset(start), size)?;
        if let Some(original) = self.original {
            self.plain.fill(original, start.saturating_mul(PIECE_SIZE as u64), size)?;
        }
        if scheme.is_raw() {
            if start == 0 && Header::parse(&self.encoded.bytes[..PIECE_SIZE]).is_ok() {
                return Err(Error::NotRaw { name: plot.name().into() });
            }
            self.ivs = scheme.ivs(self.present())?;
        }
        Ok(())
    }

    /// Whether the file ran out before the wanted pieces did.
    pub(super) fn is_short(&self) -> bool {
        self.present().end < self.wanted.end
    }

    fn present(&self) -> Range<u64> {
        self.wanted.start..self.wanted.start + (self.encoded.filled / PIECE_SIZE) as u64
    }

    /// Checks what was read against its checksums, and against the original if there is one.
    pub(super) fn inspect(&mut self) -> Result<Finding, Error> {
        let mut faults = [None; GROUP_PIECES];
        let mut finding = if self.reader.scheme.is_raw() {
            self.inspect_raw()
        } else {
            let finding = self.inspect_described(&mut faults);
            if finding.link.is_some() {
                self.ivs = self.reader.scheme.ivs(finding.pieces.clone())?;
            }
            finding
        };
        if self.original.is_some() && finding.bytes > 0 {
            self.compare(finding.bytes, &mut faults);
        }
        let later = std::mem::take(&mut finding.damage);
        for (piece, fault) in finding.pieces.clone().zip(faults) {
            if let Some(fault) = fault {
                damage::append(&mut finding.damage, Damage::Pieces(piece..piece + 1, fault));
            }
        }
        finding.damage.extend(later);
        Ok(finding)
    }

    fn inspect_raw(&self) -> Finding {
        let pieces = self.present();
        let bytes = self.encoded.filled / PIECE_SIZE * PIECE_SIZE;
        let mut finding = Finding { bytes, is_final: self.is_short(), ..Finding::default() };
        if bytes < self.encoded.filled {
            finding.damage.push(Damage::Cut(pieces.end));
        } else if self.is_short() {
            // A range can start past the end, so the source says where that is.
            finding.length = Some(self.reader.plot.seen() / PIECE_SIZE as u64 * PIECE_SIZE as u64);
        }
        Finding { pieces, ..finding }
    }

    fn inspect_described(&self, faults: &mut [Option<Fault>]) -> Finding {
        let present = self.present();
        let mut finding = Finding { is_final: self.is_short(), ..Finding::default() };
        let Ok(page) = <&Page>::try_from(&self.header.bytes[..self.header.filled]) else {
            return Finding { damage: vec![Damage::Cut(present.start)], is_final: true, ..finding };
        };
        let header = match Header::parse(page) {
            Ok(h)
                if h.number == self.number && h.parameters == *self.reader.scheme.parameters() =>
            {
                h
            }
            unusable => {
                // The range may be empty: the last group can be a header alone.
                let fault = if unusable.is_ok() { Fault::Misplaced } else { Fault::Header };
                return Finding { damage: vec![Damage::Pieces(present, fault)], ..finding };
            }
        };
        finding.link = Some(Link { previous: header.previous, own: format::header_checksum(page) });
        finding.length = header.is_last().then(|| header.end());
        finding.is_final |= header.is_last();

        let expected_end = format::pieces_in(header.end()).clamp(present.start, self.wanted.end);
        if present.end < expected_end {
            finding.damage.push(Damage::Cut(present.end));
        }
        finding.pieces = present.start..present.end.min(expected_end);
        let count = (finding.pieces.end - present.start) as usize;
        let skipped = (present.start % GROUP_PIECES as u64) as usize;
        finding.bytes = header.length.saturating_sub(skipped * PIECE_SIZE).min(count * PIECE_SIZE);
        let pieces = self.encoded.bytes.chunks(PIECE_SIZE).take(count);
        let checksums = header.piece_checksums.iter().skip(skipped);
        for ((piece, &checksum), fault) in pieces.zip(checksums).zip(faults) {
            *fault = (format::checksum(piece) != checksum).then_some(Fault::Checksum);
        }
        finding
    }

    /// Marks the pieces that are not the encoding of the first `bytes` of the original's buffer.
    fn compare(&mut self, bytes: usize, faults: &mut [Option<Fault>]) {
        let count = bytes.div_ceil(PIECE_SIZE);
        let covered =
            if self.plain.filled < bytes { self.plain.filled / PIECE_SIZE } else { count };
        self.plain.bytes[bytes..count * PIECE_SIZE].fill(0);
        for fault in &mut faults[covered..count] {
            fault.get_or_insert(Fault::ShorterOriginal);
        }
        let mut next = 0;
        while next < covered {
            let span = next * PIECE_SIZE..covered * PIECE_SIZE;
            let (encoded, plain) = (&self.encoded.bytes[span.clone()], &self.plain.bytes[span]);
            let ivs = &self.ivs[next * IV_SIZE..covered * IV_SIZE];
            match self.reader.backend.verify_serial(encoded, plain, ivs, self.layers()) {
                Ok(()) => break,
                Err(VerifyError::Mismatch { piece }) => next += piece,
                Err(error) => unreachable!("the slices have one shape: {error}"),
            }
            faults[next].get_or_insert(Fault::Mismatch);
            next += 1;
        }
    }

    /// Decodes the first `bytes` of input in place.
    pub(super) fn decode(&mut self, bytes: usize) -> &[u8] {
        let (count, layers) = (bytes.div_ceil(PIECE_SIZE), self.layers());
        let pieces = &mut self.encoded.bytes[..count * PIECE_SIZE];
        let decoded =
            self.reader.backend.decode_serial(pieces, &self.ivs[..count * IV_SIZE], layers);
        decoded.expect("the slices have one shape");
        &pieces[..bytes]
    }

    fn layers(&self) -> usize {
        self.reader.scheme.parameters().layers as usize
    }
}
