//! Lays encoded pieces out as a plot.
//!
//! Pieces that complete a group are written from where the encoder left them. Others are gathered
//! until then, since the group's header comes before them and a disk likes large writes.

use std::ops::Range;
use std::sync::Arc;

use sloth_cpu::PIECE_SIZE;

use crate::error::Result;
use crate::format::{
    GROUP_BYTES, GROUP_PIECES, Header, bytes_in, first_piece, header_checksum, header_offset,
};
use crate::scheme::Scheme;
use crate::storage::memory::{Aligned, AlignedPage};
use crate::storage::sink::{Extent, Part};

/// What to write, and the whole pieces that are then in the file.
pub(super) struct Frames<'a> {
    pub(super) extents: Vec<Extent<'a>>,
    pub(super) pieces: Range<u64>,
    /// Where the last extent ends.
    end: u64,
}

impl<'a> Frames<'a> {
    fn add(&mut self, offset: u64, size: usize, part: Part<'a>) {
        match self.extents.last_mut() {
            _ if size == 0 => return,
            Some(last) if self.end == offset => last.parts.push(part),
            _ => self.extents.push(Extent { offset, parts: vec![part] }),
        }
        self.end = offset + size as u64;
    }
}

pub(super) struct Framer<'a> {
    scheme: &'a Scheme,
    /// A raw plot on a stream has nothing to wait for, and a pipe takes writes of any size.
    gathers: bool,
    /// Input bytes taken in.
    length: u64,
    /// Pieces handed out to be written.
    handed_out: u64,
    /// The open group.
    group: u64,
    checksums: Vec<u64>,
    /// The checksum of the header before it.
    previous: u64,
    /// The first gathers the open group. The others are free once their writes are done.
    buffers: Vec<Arc<Aligned>>,
}

impl<'a> Framer<'a> {
    pub(super) fn new(scheme: &'a Scheme, to_stream: bool) -> Self {
        let gathers = !(scheme.is_raw() && to_stream);
        let (checksums, buffers) = Default::default();
        Self {
            scheme,
            gathers,
            length: 0,
            handed_out: 0,
            group: 0,
            checksums,
            previous: 0,
            buffers,
        }
    }

    /// For a file that is right up to the start of `group`, and has pieces with these `checksums`
    /// in it. `previous` is the checksum of the header before.
    pub(super) fn resumed(
        scheme: &'a Scheme,
        group: u64,
        previous: u64,
        checksums: Vec<u64>,
    ) -> Self {
        let handed_out = first_piece(group) + checksums.len() as u64;
        let length = bytes_in(handed_out);
        Self { length, handed_out, group, checksums, previous, ..Self::new(scheme, false) }
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    fn frames<'p>(&self) -> Frames<'p> {
        Frames { extents: Vec::new(), pieces: self.handed_out..self.handed_out, end: 0 }
    }

    fn hand_out<'p>(&mut self, frames: &mut Frames<'p>, size: usize, part: Part<'p>) {
        frames.add(self.scheme.piece_offset(self.handed_out), size, part);
        self.handed_out += (size / PIECE_SIZE) as u64;
        frames.pieces.end = self.handed_out.min(self.length / PIECE_SIZE as u64);
    }

    /// Takes the next pieces, which hold `bytes` of input. Only the plot's last may be partial.
    pub(super) fn push<'p>(
        &mut self,
        mut pieces: &'p [u8],
        mut checksums: &[u64],
        bytes: usize,
    ) -> Result<Frames<'p>> {
        let (mut frames, end) = (self.frames(), self.length + bytes as u64);
        if !self.gathers {
            self.length = end;
            self.hand_out(&mut frames, pieces.len(), Part::Borrowed(pieces));
            return Ok(frames);
        }
        while !checksums.is_empty() {
            let open = self.checksums.len();
            let count = checksums.len().min(GROUP_PIECES - open);
            let (now, later) = pieces.split_at(count * PIECE_SIZE);
            self.checksums.extend(&checksums[..count]);
            self.length = end.min(self.length + now.len() as u64);
            (pieces, checksums) = (later, &checksums[count..]);

            if self.open_length() == GROUP_BYTES {
                self.close_group(&mut frames, open);
                self.hand_out(&mut frames, now.len(), Part::Borrowed(now));
            } else {
                self.open_buffer()?[open * PIECE_SIZE..][..now.len()].copy_from_slice(now);
            }
        }
        Ok(frames)
    }

    /// The whole pieces that wait for the rest of their group. A file takes them ahead of their
    /// header, so that a slow run has something to resume from.
    pub(super) fn flush(&mut self) -> Frames<'static> {
        let mut frames = self.frames();
        if let Some((size, part)) = self.gathered(self.open_length() / PIECE_SIZE) {
            self.hand_out(&mut frames, size, part);
        }
        frames
    }

    /// The last group, which is short and may be a header alone.
    pub(super) fn finish(&mut self) -> Frames<'static> {
        let mut frames = self.frames();
        if self.gathers {
            self.close_group(&mut frames, self.checksums.len());
        }
        frames
    }

    fn open_length(&self) -> usize {
        (self.length - self.group * GROUP_BYTES as u64) as usize
    }

    /// The pieces of the open group below `end_slot` that have not been handed out.
    fn gathered(&self, end_slot: usize) -> Option<(usize, Part<'static>)> {
        let start_slot = (self.handed_out - first_piece(self.group)) as usize;
        let stretch = start_slot * PIECE_SIZE..end_slot * PIECE_SIZE;
        let buffer = self.buffers.first().filter(|_| !stretch.is_empty())?;
        Some((stretch.len(), Part::Shared(Arc::clone(buffer), stretch)))
    }

    /// Adds the header of the open group and its first `gathered` pieces, and opens the next.
    fn close_group(&mut self, frames: &mut Frames, gathered: usize) {
        let gathered = self.gathered(gathered);
        let piece_checksums = std::mem::take(&mut self.checksums);
        if !self.scheme.is_raw() {
            let parameters = *self.scheme.parameters();
            let (number, previous, length) = (self.group, self.previous, self.open_length());
            let page = Header { parameters, number, previous, length, piece_checksums }.to_page();
            self.previous = header_checksum(&page);
            frames.add(header_offset(number), PIECE_SIZE, Part::Page(Box::new(AlignedPage(page))));
        }
        self.group += 1;
        if let Some((size, part)) = gathered {
            self.hand_out(frames, size, part);
        }
    }

    /// A buffer that no write still uses. Whatever the first held has been handed out if it is in use.
    fn open_buffer(&mut self) -> Result<&mut Aligned> {
        let free = self.buffers.iter_mut().position(|buffer| Arc::get_mut(buffer).is_some());
        if free.is_none() {
            self.buffers.push(Arc::new(Aligned::new(GROUP_BYTES)?));
        }
        let free = free.unwrap_or(self.buffers.len() - 1);
        self.buffers.swap(0, free);
        Ok(Arc::get_mut(&mut self.buffers[0]).expect("the buffer is free"))
    }
}
