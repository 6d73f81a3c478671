//! Moves pieces from the input through an encoder's stream.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use super::job::Work;
use crate::encoder::{Buffer, EncodeError, Encoded, Stream};
use crate::error::{Error, Result};
use crate::format::{bytes_in, pieces_in};
use crate::storage::disk::Via;
use crate::threads::{OnDrop, Task, lock, run_together};

/// 16 MiB. The encoder may lend less.
const MOST_PIECES: u64 = 4096;
/// While one buffer waits for its last parts to be read, the next is begun.
const FILE_FEEDERS: usize = 2;
/// How long a piece from a pipe waits for others. A pipe fills any buffer in this time from about
/// 300 MB/s, and a slower one gains nothing from large buffers.
const GATHER: Duration = Duration::from_millis(50);

/// Encoded pieces that follow each other in the plot.
pub(super) struct Batch<'a> {
    pub(super) first: u64,
    /// The input bytes in them.
    pub(super) bytes: usize,
    pub(super) encoded: Box<dyn Encoded + 'a>,
}

pub(super) struct Feed<'a> {
    work: Work<'a>,
    stream: &'a dyn Stream,
    all: Queue,
    unlent: Mutex<Unlent>,
    unreceived: Mutex<Queue>,
    /// The length of the input, or `u64::MAX` until a stream has ended.
    length: AtomicU64,
}

struct Unlent {
    pieces: Queue,
    /// Buffers that are lent and not yet submitted.
    filling: usize,
}

/// Ranges of pieces, which are taken from the front.
#[derive(Clone)]
struct Queue(VecDeque<Range<u64>>);

impl Queue {
    /// The first piece, and how many a buffer can take from there.
    fn front(&self) -> Option<(u64, usize)> {
        self.0
            .front()
            .map(|range| (range.start, (range.end - range.start).min(MOST_PIECES) as usize))
    }

    /// The piece that comes after `skipped` others.
    fn nth(&self, mut skipped: u64) -> u64 {
        for range in &self.0 {
            if skipped < range.end - range.start {
                return range.start + skipped;
            }
            skipped -= range.end - range.start;
        }
        u64::MAX
    }

    fn advance(&mut self, count: usize) {
        self.0[0].start += count as u64;
        if self.0[0].is_empty() {
            self.0.pop_front();
        }
    }
}

impl<'a> Feed<'a> {
    /// Feeds `ranges` in order, as far as the input reaches.
    pub(super) fn new(
        work: Work<'a>,
        stream: &'a dyn Stream,
        ranges: impl IntoIterator<Item = Range<u64>>,
    ) -> Self {
        let length = work.input.size().unwrap_or(u64::MAX);
        let within = ranges.into_iter().map(|range| range.start..range.end.min(pieces_in(length)));
        let pieces = Queue(within.filter(|range| !range.is_empty()).collect());
        let unlent = Mutex::new(Unlent { pieces: pieces.clone(), filling: 0 });
        let unreceived = Mutex::new(pieces.clone());
        Self { work, stream, all: pieces, unlent, unreceived, length: length.into() }
    }

    /// Feeds the stream while `own` and the other tasks receive from it. See [`run_together`].
    pub(super) fn run(
        &self,
        own: impl FnOnce() -> Result<()>,
        required: &[Task],
        optional: &[Task],
        stop: &(dyn Fn() + Sync),
    ) -> Result<()> {
        let is_stream = self.work.input.is_stream();
        let feed = || if is_stream { self.feed_stream() } else { self.feed_file() };
        let more = if is_stream || self.is_small() { 0 } else { FILE_FEEDERS - 1 };
        let optional = [&vec![&feed as Task; more], optional].concat();
        run_together(own, &[&[&feed as Task], required].concat(), &optional, &|| {
            self.stream.cancel();
            self.work.sources().iter().for_each(|source| source.cancel());
            stop();
        })
    }

    /// Whether all fits into one buffer, so that more threads would only cost their start.
    pub(super) fn is_small(&self) -> bool {
        self.length.load(SeqCst) <= bytes_in(MOST_PIECES)
    }

    fn feed_file(&self) -> Result<()> {
        let Work { input, scheme, .. } = self.work;
        loop {
            let mut unlent = lock(&self.unlent);
            let Some((first, most)) = unlent.pieces.front() else {
                if unlent.filling == 0 {
                    self.stream.close();
                }
                return Ok(());
            };
            let mut buffer = self.lend(most)?;
            let count = buffer.parts_mut().1.len() / IV_SIZE;
            unlent.pieces.advance(count);
            unlent.filling += 1;
            drop(unlent);

            self.submit(buffer, |buffer| {
                buffer.fill_with(&|at, pieces, ivs| {
                    let first = first + at as u64;
                    let read = input.read_at(bytes_in(first), pieces, Via::Cache)?;
                    pieces[read..].fill(0);
                    scheme.fill_ivs(first, ivs)
                })?;
                Ok(count)
            })?;
            lock(&self.unlent).filling -= 1;
        }
    }

    fn feed_stream(&self) -> Result<()> {
        let Work { input, scheme, .. } = self.work;
        let mut unlent = lock(&self.unlent);
        let mut has_ended = false;
        while let Some((first, most)) = unlent.pieces.front().filter(|_| !has_ended) {
            // No buffer is held while the pipe is silent.
            let (offset, mut piece) = (bytes_in(first), [0; PIECE_SIZE]);
            let lead = input.read_until(offset, &mut piece, None)?;
            has_ended = lead < PIECE_SIZE;
            if has_ended {
                let length = offset + lead as u64;
                scheme.check_fits(input.name(), length)?;
                self.length.store(length, SeqCst);
            }
            if lead == 0 {
                break;
            }
            self.submit(self.lend(most)?, |buffer| {
                let (pieces, ivs) = buffer.parts_mut();
                let (head, rest) = pieces.split_at_mut(PIECE_SIZE);
                head.copy_from_slice(&piece);
                let deadline = Some(Instant::now() + GATHER);
                let read = if has_ended {
                    0
                } else {
                    input.read_until(offset + lead as u64, rest, deadline)?
                };
                let whole = read / PIECE_SIZE * PIECE_SIZE;
                input.unread(&rest[whole..read]);
                let count = 1 + whole / PIECE_SIZE;
                scheme.fill_ivs(first, &mut ivs[..count * IV_SIZE])?;
                unlent.pieces.advance(count);
                Ok(count)
            })?;
        }
        self.stream.close();
        Ok(())
    }

    fn lend(&self, most: usize) -> Result<Box<dyn Buffer + 'a>> {
        self.stream.lend(most).map_err(|error| self.explain(error))
    }

    /// Submits as many pieces as `fill` returns. A stream skips a buffer that is dropped, and the
    /// next would be taken for it. So a failure cancels the stream first.
    fn submit(
        &self,
        mut buffer: Box<dyn Buffer + 'a>,
        fill: impl FnOnce(&mut dyn Buffer) -> Result<usize>,
    ) -> Result<()> {
        let is_filled = AtomicBool::new(false);
        let _guard = OnDrop(|| {
            if !is_filled.load(SeqCst) {
                self.stream.cancel();
            }
        });
        let count = fill(&mut *buffer)?;
        is_filled.store(true, SeqCst);
        buffer.submit(count);
        Ok(())
    }

    /// The next pieces, or `None` after the last. Only one thread at a time may call this.
    pub(super) fn receive(&self) -> Result<Option<Batch<'a>>> {
        let Some(encoded) = self.stream.receive().map_err(|error| self.explain(error))? else {
            return Ok(None);
        };
        let (mut unreceived, count) = (lock(&self.unreceived), encoded.checksums().len());
        let (first, _) = unreceived.front().expect("a stream gives back only what it got");
        unreceived.advance(count);
        let bytes = bytes_in(first + count as u64).min(self.length.load(SeqCst)) - bytes_in(first);
        Ok(Some(Batch { first, bytes: bytes as usize, encoded }))
    }

    fn explain(&self, error: EncodeError) -> Error {
        match error {
            EncodeError::Unencodable { piece } => Error::Unencodable {
                name: self.work.input.name().into(),
                piece: self.all.nth(piece),
            },
            EncodeError::Cancelled => Error::Stopped,
            EncodeError::Refused(message) => Error::EncoderRefused(message),
            EncodeError::Other(message) => Error::Encoder(message),
        }
    }
}
