//! Decoding and verifying: threads claim groups in order and work on them apart.

mod damage;
mod group;
mod tally;

use std::num::NonZeroUsize;
use std::ops::{Range, RangeInclusive};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use sloth_cpu::{Backend, PIECE_SIZE};

pub use self::damage::{Damage, Fault};
use self::group::{Finding, Group};
use self::tally::Tally;
use crate::format::{GROUP_PIECES, pieces_in};
use crate::{Error, Scheme, Sink, Source};

/// One pass over a plot. It holds 2 MiB for each thread, whatever the file claims.
pub struct Reader<'a> {
    /// The plot.
    pub plot: &'a Source,
    /// Its layout and IVs.
    pub scheme: &'a Scheme,
    /// Read only these pieces; an end of `u64::MAX` means to the end of the plot. With `None`
    /// the whole file is read, and nothing may follow the plot.
    pub pieces: Option<Range<u64>>,
    /// The most threads to use.
    pub threads: NonZeroUsize,
    /// The arithmetic to decode with.
    pub backend: Backend,
    /// Told how many input bytes have been dealt with so far.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

/// What a pass over a plot found.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The input bytes that were checked or decoded.
    pub bytes: u64,
    /// The length of the whole input, if the pass reached a sound end.
    pub length: Option<u64>,
    /// The damage in file order; empty for a sound plot.
    pub damage: Vec<Damage>,
    /// Whether there was more damage than the 10,000 entries listed.
    pub abridged: bool,
    /// The pieces in the file that cannot be trusted, listed or not.
    pub bad_pieces: u64,
}

impl<'a> Reader<'a> {
    /// A pass over the whole plot, on every core.
    pub fn new(plot: &'a Source, scheme: &'a Scheme) -> Self {
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { plot, scheme, pieces: None, threads, backend: Backend::best(), progress: &|_| {} }
    }

    /// Decodes into `output` and returns the bytes written. The first damage is an error, and
    /// a stream is given nothing from the damaged group or beyond.
    pub fn decode(&self, output: &Sink) -> Result<u64, Error> {
        let outcome = self.run(None, Some(output))?;
        match outcome.damage.into_iter().next() {
            Some(damage) => Err(Error::Damaged { name: self.plot.name().into(), damage }),
            None => output.finish(outcome.bytes).map(|()| outcome.bytes),
        }
    }

    /// Checks every checksum and, given the `original`, that each piece is its encoding.
    /// Damage is no error: the outcome lists it.
    pub fn verify(&self, original: Option<&Source>) -> Result<Outcome, Error> {
        self.run(original, None)
    }

    fn run(&self, original: Option<&Source>, output: Option<&Sink>) -> Result<Outcome, Error> {
        let pieces = self.pieces.clone().unwrap_or(0..u64::MAX);
        if let Some(length) = self.scheme.length_of(self.plot)? {
            self.check_extent(length, false)?;
        }
        if pieces.is_empty() {
            return Ok(Outcome::default());
        }
        let groups = pieces.start / GROUP_PIECES as u64..=(pieces.end - 1) / GROUP_PIECES as u64;
        let file_pieces = self.plot.size().map_or(u64::MAX, pieces_in);
        let busy = file_pieces.min(pieces.end - pieces.start) / GROUP_PIECES as u64 + 1;
        let pass = Pass {
            reader: self,
            original,
            output,
            pieces,
            tally: Mutex::new(Tally::new(*groups.start(), output.is_some())),
            turn_passed: Condvar::new(),
            unclaimed: Mutex::new(Some(groups)),
        };
        thread::scope(|scope| {
            for _ in 1..busy.min(self.threads.get() as u64) {
                scope.spawn(|| pass.work());
            }
            pass.work();
        });
        let Tally { error, mut outcome, .. } = pass.tally.into_inner().unwrap();
        if let Some(error) = error {
            return Err(error);
        }
        if let Some(length) = outcome.length {
            self.check_extent(length, self.pieces.is_none())?;
            if self.pieces.is_none() {
                if self.plot.exceeds(self.scheme.plot_size(length))? {
                    outcome.damage.push(Damage::TrailingBytes);
                }
                if original.map_or(Ok(false), |original| original.exceeds(length))? {
                    outcome.damage.push(Damage::LongerOriginal);
                }
            }
        }
        Ok(outcome)
    }

    /// Checks the range and the indices against the length of the input.
    fn check_extent(&self, length: u64, finished: bool) -> Result<(), Error> {
        let (name, pieces) = (self.plot.name(), pieces_in(length));
        match &self.pieces {
            None => self.scheme.check_fits(name, length, finished),
            Some(range) if range.start > pieces || (pieces + 1..u64::MAX).contains(&range.end) => {
                Err(Error::Range { name: name.into(), pieces })
            }
            Some(_) => Ok(()),
        }
    }
}

/// What the threads of a pass share.
struct Pass<'a> {
    reader: &'a Reader<'a>,
    original: Option<&'a Source>,
    output: Option<&'a Sink>,
    pieces: Range<u64>,
    unclaimed: Mutex<Option<RangeInclusive<u64>>>,
    tally: Mutex<Tally>,
    turn_passed: Condvar,
}

impl Pass<'_> {
    fn work(&self) {
        let _guard = CloseOnPanic(self);
        let mut group = Group::new(self.reader, self.original);
        while let Some((number, read)) = self.claim(&mut group) {
            let finding = read.and_then(|()| group.inspect());
            let decoded = match (&finding, self.output) {
                (Ok(sound), Some(_)) if sound.damage.is_empty() => group.decode(sound.bytes),
                _ => &[],
            };
            if !self.deliver(number, finding, decoded) {
                break;
            }
        }
    }

    /// Takes the next group and reads it.
    fn claim(&self, group: &mut Group) -> Option<(u64, Result<(), Error>)> {
        let Reader { plot, scheme, .. } = self.reader;
        let is_stream = |source: &Source| source.size().is_none();
        let mut unclaimed = self.unclaimed.lock().unwrap();
        let number = unclaimed.as_mut()?.next()?;
        // A stream is read under the lock, which keeps its groups in order.
        let in_order =
            is_stream(plot) || self.original.is_some_and(is_stream) || scheme.reads_a_stream();
        let held = in_order.then_some(unclaimed);
        let read = group.read(number, &self.pieces);
        if read.is_err() || group.is_short() {
            *held.unwrap_or_else(|| self.unclaimed.lock().unwrap()) = None;
        }
        Some((number, read))
    }

    /// Writes what was decoded and reports the finding. Returns whether to carry on.
    fn deliver(&self, number: u64, finding: Result<Finding, Error>, decoded: &[u8]) -> bool {
        let first = (number * GROUP_PIECES as u64).saturating_sub(self.pieces.start);
        let write = |sink: &Sink| sink.write_at(first * PIECE_SIZE as u64, &[decoded]);
        let tally = match self.output {
            Some(stream) if stream.is_stream() => {
                let waiting = |tally: &mut Tally| tally.next != number && !tally.closed;
                let mut tally =
                    self.turn_passed.wait_while(self.tally.lock().unwrap(), waiting).unwrap();
                if tally.closed {
                    return false;
                }
                tally.submit(number, finding);
                if tally.outcome.damage.is_empty()
                    && let Err(error) = write(stream)
                {
                    tally.fail(error);
                }
                self.turn_passed.notify_all();
                tally
            }
            file => {
                let finding = file.map_or(Ok(()), write).and(finding);
                let mut tally = self.tally.lock().unwrap();
                tally.submit(number, finding);
                tally
            }
        };
        (self.reader.progress)(tally.outcome.bytes);
        !tally.closed
    }
}

/// Frees the threads that wait for a turn which a panicking thread will never pass on.
struct CloseOnPanic<'a>(&'a Pass<'a>);

impl Drop for CloseOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.tally.lock().unwrap_or_else(PoisonError::into_inner).closed = true;
            self.0.turn_passed.notify_all();
        }
    }
}
