use std::io;

use crate::format::HeaderError;
use crate::{Damage, EncodeError};

/// Why a plot could not be read or written. `name` is that of the [`Source`] or [`Sink`].
///
/// [`Source`]: crate::Source
/// [`Sink`]: crate::Sink
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes its fields")]
#[non_exhaustive]
pub enum Error {
    /// The system refused a read.
    #[error("cannot read {name} at byte {offset}: {cause}")]
    Read { name: String, offset: u64, cause: io::Error },
    /// The system refused a write or a sync.
    #[error("cannot write {name}: {cause}")]
    Write { name: String, cause: io::Error },
    /// The system refused memory for a window.
    #[error("cannot allocate {bytes} bytes: {cause}")]
    Memory { bytes: usize, cause: io::Error },
    /// No usable header was found.
    #[error("{name} {cause}")]
    Header { name: String, cause: HeaderError },
    /// Decoding met damage. This is the first in the file.
    #[error("{name}: {damage}")]
    Damaged { name: String, damage: Damage },
    /// A plot with headers was given as a raw one.
    #[error("{name} is a plot with headers: leave out --raw")]
    NotRaw { name: String },
    /// The input of a raw plot ends inside a piece.
    #[error("{name} holds {bytes} bytes, and a raw plot needs whole pieces of 4096 bytes")]
    PartialPiece { name: String, bytes: u64 },
    /// The list of indices is too short or too long.
    #[error("{name} holds too {} indices: it needs 8 bytes (a little-endian u64) for each piece",
            if *too_few { "few" } else { "many" })]
    IndexCount { name: String, too_few: bool },
    /// Counting on from the first index passes `u64::MAX`.
    #[error("the first index is too large: the last piece's index would pass 2^64 - 1")]
    IndexOverflow,
    /// The pieces asked for are not all in the plot.
    #[error("the range passes the end of {name}, which holds pieces 0..{pieces}")]
    Range { name: String, pieces: u64 },
    /// A block XOR its feedback is the prime or more.
    #[error(
        "piece {piece} of {name} cannot be encoded under this IV: a block of it is too large \
         for the field; use another key or IV"
    )]
    Unencodable { name: String, piece: u64 },
    /// The encoder failed for a reason other than the data.
    #[error("{0}")]
    Encoder(String),
    /// The finished part of an interrupted plot is not what this input gives.
    #[error("{name} or its indices have changed, or the unfinished plot is damaged")]
    NotResumable { name: String },
}

impl Error {
    pub(crate) fn from_encoder(error: EncodeError, name: &str, first_piece: u64) -> Self {
        match error {
            EncodeError::Unencodable { piece } => {
                Self::Unencodable { name: name.into(), piece: first_piece + piece as u64 }
            }
            EncodeError::Other(message) => Self::Encoder(message),
        }
    }
}
