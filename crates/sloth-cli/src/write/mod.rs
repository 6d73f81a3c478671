//! Encoding: a few windows go round from a reading thread, through concurrent calls of the
//! encoder, to the writing thread.

mod framer;
mod pace;
mod resume;
mod window;

use std::iter;
use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use sloth_cpu::{Backend, PIECE_SIZE};

use self::framer::Framer;
use self::pace::{Lap, Pace, WINDOWS};
pub use self::resume::Recheck;
use self::window::Window;
use crate::{Error, Scheme, Sink, Source};

/// Why an encoder gave up on a batch.
#[derive(Debug)]
pub enum EncodeError {
    /// This piece of the batch has a block that is too large for the field.
    Unencodable {
        /// Counted from the start of the batch.
        piece: usize,
    },
    /// Anything else, in words.
    Other(String),
}

type Encoder<'a> = dyn Fn(&mut [u8], &[u8]) -> Result<(), EncodeError> + Sync + 'a;

/// Turns an input into a plot.
pub struct Writer<'a> {
    /// What to encode.
    pub input: &'a Source,
    /// The layout and IVs of the plot.
    pub scheme: &'a Scheme,
    /// Where the plot goes.
    pub output: &'a Sink,
    /// Encodes pieces in place under their IVs, with the scheme's layers. Up to four calls run
    /// at once, each of up to 192 MiB.
    pub encoder: &'a Encoder<'a>,
    /// The encoder's CPU threads. With `backend`, they set the smallest call worth making.
    pub threads: NonZeroUsize,
    /// The encoder's CPU arithmetic.
    pub backend: Backend,
    /// Calls are sized so that a piece is written within about this long of being read.
    pub latency: Duration,
    /// Told how many input bytes have been written so far. While it blocks nothing more is
    /// written, and its error ends the run.
    pub written: &'a (dyn Fn(u64) -> Result<(), Error> + Sync),
}

impl Writer<'_> {
    /// The most bytes that the encoder is given in one call.
    pub const MAX_CALL_BYTES: usize = pace::MAX_WINDOW_BYTES;

    /// Writes the whole plot, and returns the length of the input.
    pub fn encode(&self) -> Result<u64, Error> {
        self.check_size()?;
        self.run(Framer::default())
    }

    /// Carries on after the first `pieces` whole pieces, which `written` once reported.
    /// `partial` reads the file that `output` writes.
    pub fn resume(&self, partial: &Source, pieces: u64, recheck: Recheck) -> Result<u64, Error> {
        self.check_size()?;
        self.run(resume::restore(self, partial, pieces, recheck)?)
    }

    fn check_size(&self) -> Result<(), Error> {
        let size = self.input.size();
        size.map_or(Ok(()), |size| self.scheme.check_fits(self.input.name(), size, false))
    }

    fn run(&self, mut framer: Framer) -> Result<u64, Error> {
        let layers = self.scheme.parameters().layers;
        let mut pace = Pace::new(layers, self.threads.get(), self.backend.lanes(), self.latency);
        let mut next_piece = framer.bytes / PIECE_SIZE as u64;
        let started = Instant::now();
        // Either side ends the other by dropping its end of a channel.
        thread::scope(|scope| {
            let (send_call, calls) = mpsc::channel();
            let (send_spent, spent) = mpsc::channel::<(Window, Lap)>();
            let reading = scope.spawn(move || {
                for spent in iter::repeat_with(|| None).take(WINDOWS).chain(spent.iter().map(Some))
                {
                    let spent = spent.map(|(window, lap)| {
                        pace.observe(lap);
                        window
                    });
                    let window = Window::read(self, &mut pace, next_piece, spent)?;
                    next_piece = window.end_piece();
                    let is_last = window.is_last;
                    if send_call.send(scope.spawn(|| window.encode(self))).is_err() || is_last {
                        break;
                    }
                }
                Ok(())
            });
            for call in calls {
                let window = call.join().unwrap_or_else(|panic| resume_unwind(panic))?;
                framer.write(self.scheme, self.output, window.run())?;
                (self.written)(framer.bytes)?;
                let lap = window.lap(started.elapsed());
                // The reader has gone once the input has ended.
                let _ = send_spent.send((window, lap));
            }
            reading.join().unwrap_or_else(|panic| resume_unwind(panic))
        })?;
        self.output.finish(self.scheme.plot_size(framer.bytes))?;
        Ok(framer.bytes)
    }
}
