//! A reusable buffer on its way round: read, encoded, written.

use std::time::{Duration, Instant};

use memmap2::MmapMut;
use rayon::prelude::*;
use sloth_cpu::PIECE_SIZE;

use super::Writer;
use super::framer::Run;
use super::pace::{Lap, MAX_WINDOW_BYTES, Pace};
use crate::Error;
use crate::format::{self, GROUP_BYTES, GROUP_PIECES};

/// Below this, clearing a huge page costs more than it saves.
#[cfg(target_os = "linux")]
const HUGE_PAGES_FROM: usize = 8 << 20;

pub(super) struct Window {
    /// Pages that are never touched cost nothing.
    memory: MmapMut,
    first_piece: u64,
    /// Input bytes held.
    length: usize,
    pub(super) is_last: bool,
    ivs: Vec<u8>,
    checksums: Vec<u64>,
    encoding: Duration,
}

impl Window {
    /// Reads the next window, into the memory of `spent` if that is large enough.
    pub(super) fn read(
        writer: &Writer,
        pace: &mut Pace,
        first_piece: u64,
        spent: Option<Self>,
    ) -> Result<Self, Error> {
        let size = pace.window(first_piece) * PIECE_SIZE;
        let memory = spent.map(|window| window.memory).filter(|memory| memory.len() >= size);
        let mut memory = memory.map_or_else(|| allocate(size), Ok)?;
        let offset = first_piece * PIECE_SIZE as u64;
        let length = writer.input.read_wide(offset, &mut memory[..size])?;
        memory[length..length.next_multiple_of(PIECE_SIZE)].fill(0);
        let end = offset + length as u64;
        let ivs = writer.scheme.ivs(first_piece..format::pieces_in(end));
        let is_last = length < size;
        if is_last {
            writer.scheme.check_fits(writer.input.name(), end, ivs.is_ok())?;
        }
        Ok(Self {
            memory,
            first_piece,
            length,
            is_last,
            ivs: ivs?,
            checksums: Vec::new(),
            encoding: Duration::ZERO,
        })
    }

    pub(super) fn encode(mut self, writer: &Writer) -> Result<Self, Error> {
        let started = Instant::now();
        let pieces = &mut self.memory[..self.length.next_multiple_of(PIECE_SIZE)];
        (writer.encoder)(pieces, &self.ivs)
            .map_err(|error| Error::from_encoder(error, writer.input.name(), self.first_piece))?;
        self.encoding = started.elapsed();
        if !writer.scheme.is_raw() {
            self.checksums = checksums(pieces);
        }
        Ok(self)
    }

    pub(super) fn end_piece(&self) -> u64 {
        self.first_piece + self.length.div_ceil(PIECE_SIZE) as u64
    }

    pub(super) fn run(&self) -> Run<'_> {
        let pieces = &self.memory[..self.length.next_multiple_of(PIECE_SIZE)];
        Run { pieces, checksums: &self.checksums, length: self.length, is_last: self.is_last }
    }

    pub(super) fn lap(&self, written: Duration) -> Lap {
        Lap { pieces: self.length / PIECE_SIZE, encoding: self.encoding, written }
    }
}

pub(super) fn checksums(pieces: &[u8]) -> Vec<u64> {
    if pieces.len() <= GROUP_BYTES {
        return pieces.chunks(PIECE_SIZE).map(format::checksum).collect();
    }
    pieces.par_chunks(PIECE_SIZE).with_min_len(GROUP_PIECES).map(format::checksum).collect()
}

fn allocate(size: usize) -> Result<MmapMut, Error> {
    let bytes = size.next_power_of_two().min(MAX_WINDOW_BYTES);
    let memory = MmapMut::map_anon(bytes).map_err(|cause| Error::Memory { bytes, cause })?;
    #[cfg(target_os = "linux")]
    if bytes >= HUGE_PAGES_FROM {
        // Only advice: a kernel without huge pages refuses it.
        let _ = memory.advise(memmap2::Advice::HugePage);
    }
    Ok(memory)
}
