//! A plot as the input of another.

use std::io::{self, PipeReader, Read};
use std::num::NonZeroUsize;
use std::thread::{self, JoinHandle};

use sloth_cpu::{Backend, PIECE_SIZE};

use super::pages::{Reading, read_around_bad_sectors};
use super::plot::Plot;
use super::reader::Reader;
use crate::damage::{Damage, Fault};
use crate::error::{Error, Result};
use crate::format::{
    GROUP_BYTES, Header, checksum, first_piece, group_of, header_offset, pieces_in,
};
use crate::output::Output;
use crate::storage::disk::Via;
use crate::storage::source::Source;
use crate::threads::Cpu;

impl Plot {
    /// What a plot with headers decodes to, as a source. Whichever thread reads it decodes, so
    /// encoding it again takes one pass. Any damage at all is an error of that read.
    pub fn decoded(&self, cpu: &Cpu) -> Result<Source> {
        let (plot, backend) = (self.clone(), cpu.backend());
        if self.source().is_stream() {
            return Source::stream(self.source().name(), Decoding::start(plot, backend)?);
        }
        let length = self.sound_length(cpu)?;
        // No read covers a last header that stands alone.
        self.linked_header(length / GROUP_BYTES as u64, true)?;
        let decode = move |offset, buffer: &mut [u8]| plot.decode_at(offset, buffer, backend);
        Ok(Source::computed(self.source().name(), length, decode).derived_from(self.source()))
    }

    /// The length of the input, or else what is wrong with the plot.
    pub(crate) fn sound_length(&self, cpu: &Cpu) -> Result<u64> {
        if let Some(length) = self.length()? {
            return Ok(length);
        }
        let report = Reader { cpu: cpu.clone(), ..Reader::new(self) }.verify(None)?;
        Err(self.damaged(report.damage.into_iter().next().unwrap_or(Damage::TrailingBytes)))
    }

    /// Fills `buffer` with the input from `offset`, which is the start of a piece.
    fn decode_at(&self, offset: u64, buffer: &mut [u8], backend: Backend) -> Result<()> {
        let mut piece = offset / PIECE_SIZE as u64;
        let (mut whole, part) = buffer.split_at_mut(buffer.len() / PIECE_SIZE * PIECE_SIZE);
        while !whole.is_empty() {
            let in_group = (first_piece(group_of(piece) + 1) - piece) as usize * PIECE_SIZE;
            let (now, later) = whole.split_at_mut(in_group.min(whole.len()));
            self.decode_in_group(piece, now, backend)?;
            piece += pieces_in(now.len() as u64);
            whole = later;
        }
        if !part.is_empty() {
            let mut last = [0; PIECE_SIZE];
            self.decode_in_group(piece, &mut last, backend)?;
            part.copy_from_slice(&last[..part.len()]);
        }
        Ok(())
    }

    fn decode_in_group(&self, first: u64, pieces: &mut [u8], backend: Backend) -> Result<()> {
        let (scheme, group) = (self.scheme(), group_of(first));
        let skipped = (first - first_piece(group)) as usize;
        let header = self.linked_header(group, skipped == 0)?;
        let offset = scheme.piece_offset(first);
        self.read_sound(offset, pieces, |page| {
            Damage::Pieces(first + page..first + page + 1, Fault::Unreadable)
        })?;
        self.source().disk().inspect(|disk| disk.forget_behind(offset));
        for (slot, piece) in (skipped..).zip(pieces.chunks(PIECE_SIZE)) {
            if header.piece_checksums.get(slot) != Some(&checksum(piece)) {
                let piece = first_piece(group) + slot as u64;
                return Err(self.damaged(Damage::Pieces(piece..piece + 1, Fault::Checksum)));
            }
        }
        let ivs = scheme.ivs(first..first + pieces_in(pieces.len() as u64))?;
        backend.decode_serial(pieces, &ivs, scheme.layers()).expect("each piece has an IV");
        Ok(())
    }

    /// Reads through the cache. The first page of `buffer` with a bad sector is that `damage`.
    fn read_sound(
        &self,
        offset: u64,
        buffer: &mut [u8],
        damage: impl Fn(u64) -> Damage,
    ) -> Result<usize> {
        self.source().read_at(offset, buffer, Via::Cache).or_else(|_| {
            let (count, bad) =
                read_around_bad_sectors(self.source(), offset.into(), buffer, Reading::Peek)?;
            bad.first().map_or(Ok(count), |&page| Err(self.damaged(damage(page as u64))))
        })
    }

    /// The header of `group`, untouched by damage, and if asked joined to the one before.
    fn linked_header(&self, group: u64, check_link: bool) -> Result<Header> {
        let mut page = [0; PIECE_SIZE];
        let damage = || Damage::Header(first_piece(group));
        let count = self.read_sound(header_offset(group), &mut page, |_| damage())?;
        let damaged = || self.damaged(damage());
        let header = Header::parse(&page[..count]).map_err(|_| damaged())?;
        let is_linked = match group.checked_sub(1).filter(|_| check_link) {
            Some(before) => self.linked_header(before, false)?.checksum() == header.previous,
            None => true,
        };
        let is_own = header.number == group && header.parameters == *self.scheme().parameters();
        if is_linked && is_own { Ok(header) } else { Err(damaged()) }
    }
}

/// A stream that is decoded on a thread of its own. Damage takes the place of its end.
struct Decoding {
    decoded: PipeReader,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Decoding {
    fn start(plot: Plot, backend: Backend) -> Result<Self> {
        let (decoded, writer) = io::pipe().map_err(Error::opening("a pipe"))?;
        let decode = move || {
            let reader = Reader { cpu: Cpu::new(NonZeroUsize::MIN, backend), ..Reader::new(&plot) };
            let report = reader.decode(&Output::stream("a pipe", writer))?;
            report.damage.into_iter().next().map_or(Ok(()), |damage| Err(plot.damaged(damage)))
        };
        Ok(Self {
            decoded,
            thread: Some(thread::Builder::new().spawn(decode).map_err(Error::Thread)?),
        })
    }
}

impl Read for Decoding {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoded.read(buffer)?;
        if let Some(thread) = self.thread.take_if(|_| count == 0) {
            thread.join().unwrap_or(Err(Error::Stopped)).map_err(io::Error::other)?;
        }
        Ok(count)
    }
}
