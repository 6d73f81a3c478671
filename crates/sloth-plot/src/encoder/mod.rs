//! What the writer needs of an encoder.
//!
//! The writer opens each stream itself, with the layers of the plot, so the two cannot differ.

mod cpu;

use std::time::Duration;

pub use self::cpu::CpuEncoder;
use crate::error::Error;

/// Something that encodes pieces, for any number of streams at once.
pub trait Encoder: Sync {
    /// Opens a stream. An encoder that takes time to start should begin now.
    fn open(&self, options: StreamOptions) -> Box<dyn Stream + '_>;
}

/// What a stream is opened for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StreamOptions {
    /// Passes over each piece.
    pub layers: usize,
    /// To be run on each encoded piece.
    pub checksum: fn(&[u8]) -> u64,
    /// How many pieces will come, if that is known.
    pub expected_pieces: Option<u64>,
    /// If set, no more may be in flight than is encoded in this time.
    pub max_delay: Option<Duration>,
}

/// Lends buffers, and gives them back encoded in the order of lending. Several threads call it.
pub trait Stream: Sync {
    /// A buffer for 1 to `most` pieces. Blocks while too much is in flight, but must let two
    /// buffers be out.
    fn lend(&self, most: usize) -> Result<Box<dyn Buffer + '_>, EncodeError>;
    /// Blocks for the next buffer. `None` once the stream is closed and drained.
    fn receive(&self) -> Result<Option<Box<dyn Encoded + '_>>, EncodeError>;
    /// No more buffers will be asked for.
    fn close(&self);
    /// Makes blocked and later calls of `lend` and `receive` fail as cancelled.
    fn cancel(&self);
}

/// Fills the pieces and IVs that start at a given piece of a buffer.
pub type Fill<'a> = &'a (dyn Fn(usize, &mut [u8], &mut [u8]) -> Result<(), Error> + Sync);

/// Room for pieces and their IVs. Dropping it skips it.
pub trait Buffer {
    /// All the room for pieces, and all that for IVs.
    fn parts_mut(&mut self) -> (&mut [u8], &mut [u8]);
    /// Runs `fill` on parts that together cover the buffer, on any threads, and waits.
    fn fill_with(&mut self, fill: Fill) -> Result<(), Error>;
    /// Has the first so many pieces encoded.
    fn submit(self: Box<Self>, pieces: usize);
}

/// Encoded pieces, which count as in flight until they are dropped.
pub trait Encoded {
    /// The pieces. They are written without a copy if they start on a 4096-byte boundary.
    fn pieces(&self) -> &[u8];
    /// The checksum of each.
    fn checksums(&self) -> &[u64];
}

/// Why a stream ended early.
#[derive(Clone, Debug)]
pub enum EncodeError {
    /// A piece has a block that is too large for the field.
    Unencodable {
        /// Counted from the start of the stream.
        piece: u64,
    },
    /// The stream was cancelled.
    Cancelled,
    /// The system refused memory or a thread, as these words say.
    Refused(String),
    /// Anything else, in words.
    Other(String),
}
