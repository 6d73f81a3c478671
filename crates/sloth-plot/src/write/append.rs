//! Encodes the input from some piece to its end, and writes that with checkpoints.

use std::hash::Hasher;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use rangemap::RangeSet;
use sloth_cpu::PIECE_SIZE;
use twox_hash::XxHash3_64;

use super::feed::Feed;
use super::framer::{Framer, Frames};
use super::job::{Stage, Work};
use crate::encoder::Stream;
use crate::error::Result;
use crate::output::Output;
use crate::storage::sink::Sink;
use crate::threads::{OnDrop, Task, lock};

/// What a crash may lose unless the caller says otherwise, or the pieces in flight if that is more.
const DEFAULT_MAX_LOSS: Duration = Duration::from_secs(5);

/// A crash loses what was in the encoder, what was written between two checkpoints, and what was
/// written while the second one synced. Each gets a share of the most that may be lost.
#[derive(Clone, Copy)]
pub(super) struct Durability {
    pub(super) max_delay: Option<Duration>,
    interval: Duration,
    longest_sync: Duration,
}

impl Durability {
    pub(super) fn new(max_loss: Option<Duration>) -> Self {
        let share = |share: f64| max_loss.unwrap_or(DEFAULT_MAX_LOSS).mul_f64(share);
        Self {
            max_delay: max_loss.map(|_| share(0.4)),
            interval: share(0.3),
            longest_sync: share(0.3),
        }
    }
}

pub(super) struct Appended {
    /// Of the whole input.
    pub(super) length: u64,
    /// Of the checksums of the pieces that were appended.
    pub(super) digest: u64,
}

struct Appender<'a> {
    work: Work<'a>,
    feed: Feed<'a>,
    sink: &'a Sink,
    /// Held from receiving a batch until it is framed, which keeps the batches in order.
    digest: Mutex<XxHash3_64>,
    framer: Mutex<Framer<'a>>,
    /// Writes finish in any order.
    written: Mutex<RangeSet<u64>>,
    checkpoints: Option<(&'a Output, Durability)>,
    saving_since: Mutex<Option<Instant>>,
    is_over: (Mutex<bool>, Condvar),
}

/// Carries on where `framer` stands. With `checkpoints`, that output is kept up to date.
pub(super) fn append<'a>(
    work: Work<'a>,
    stream: &'a dyn Stream,
    framer: Framer<'a>,
    sink: &'a Sink,
    checkpoints: Option<(&'a Output, Durability)>,
) -> Result<Appended> {
    let start = framer.length() / PIECE_SIZE as u64;
    work.report(Stage::Encoding, framer.length(), work.input.size());
    let appender = Appender {
        work,
        feed: Feed::new(work, stream, std::iter::once(start..u64::MAX)),
        sink,
        digest: Mutex::new(XxHash3_64::new()),
        framer: Mutex::new(framer),
        written: Mutex::new((start > 0).then_some(0..start).into_iter().collect()),
        checkpoints,
        saving_since: Mutex::new(None),
        is_over: Default::default(),
    };
    let (write, save, end) =
        (|| appender.write_batches(), || appender.keep_saving(), || appender.end());
    let own = || {
        let _end = OnDrop(end);
        write()
    };
    let required: &[Task] = if checkpoints.is_some() { &[&save] } else { &[] };
    let others = if appender.feed.is_small() { 0 } else { sink.depth() - 1 };
    let result = appender.feed.run(own, required, &vec![&write as Task; others], &end);
    if result.is_err() && checkpoints.is_some() {
        // A failure is being reported already, and this only leaves more to resume from.
        let _ = appender.flush();
    }
    result?;
    let mut framer = lock(&appender.framer);
    appender.write(&framer.finish())?;
    Ok(Appended { length: framer.length(), digest: lock(&appender.digest).finish() })
}

impl Appender<'_> {
    fn write_batches(&self) -> Result<()> {
        loop {
            self.wait_for_overdue_sync();
            let mut digest = lock(&self.digest);
            let Some(batch) = self.feed.receive()? else { return Ok(()) };
            let (pieces, checksums) = (batch.encoded.pieces(), batch.encoded.checksums());
            digest.write(bytemuck::cast_slice(checksums));
            let mut framer = lock(&self.framer);
            assert_eq!(batch.first * PIECE_SIZE as u64, framer.length(), "batches come in order");
            let frames = framer.push(pieces, checksums, batch.bytes)?;
            self.work.report(Stage::Encoding, framer.length(), self.work.input.size());
            drop((framer, digest));
            self.write(&frames)?;
        }
    }

    fn write(&self, frames: &Frames) -> Result<()> {
        self.sink.write(&frames.extents)?;
        if let Some((output, _)) = self.checkpoints.filter(|_| !frames.pieces.is_empty()) {
            let mut written = lock(&self.written);
            written.insert(frames.pieces.clone());
            output.advance(written.get(&0).map_or(0, |from_start| from_start.end));
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        let frames = lock(&self.framer).flush();
        self.write(&frames)
    }

    fn keep_saving(&self) -> Result<()> {
        let Some((output, durability)) = self.checkpoints else { return Ok(()) };
        let (is_over, ended) = &self.is_over;
        while !*ended
            .wait_timeout_while(lock(is_over), durability.interval, |over| !*over)
            .unwrap()
            .0
        {
            *lock(&self.saving_since) = Some(Instant::now());
            self.flush()?;
            output.save()?;
            *lock(&self.saving_since) = None;
        }
        Ok(())
    }

    /// More work would only be more to lose, and would slow the sync further.
    fn wait_for_overdue_sync(&self) {
        let since = *lock(&self.saving_since);
        if let Some(((output, durability), since)) = self.checkpoints.zip(since)
            && since.elapsed() > durability.longest_sync
        {
            output.wait_for_save();
        }
    }

    fn end(&self) {
        *lock(&self.is_over.0) = true;
        self.is_over.1.notify_all();
    }
}
