//! What can go wrong.

use thiserror::Error;

use crate::piece::{IV_SIZE, PIECE_SIZE};

/// Why a piece was not encoded.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
pub enum EncodeError {
    /// The piece has this many bytes instead of [`PIECE_SIZE`].
    #[error("a piece must be {PIECE_SIZE} bytes, not {0}")]
    InvalidPiece(usize),
    /// The IV has this many bytes instead of [`IV_SIZE`].
    #[error("an IV must be {IV_SIZE} bytes, not {0}")]
    InvalidIV(usize),
    /// A block XOR its feedback is not below p, so it has no root.
    #[error("the piece cannot be encoded with this IV: a block XOR its feedback reaches the prime")]
    DataBiggerThanPrime,
}

/// Why a piece was not decoded.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
pub enum DecodeError {
    /// The piece has this many bytes instead of [`PIECE_SIZE`].
    #[error("a piece must be {PIECE_SIZE} bytes, not {0}")]
    InvalidPiece(usize),
    /// The IV has this many bytes instead of [`IV_SIZE`].
    #[error("an IV must be {IV_SIZE} bytes, not {0}")]
    InvalidIV(usize),
}

/// Why a batch was not encoded or decoded.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
pub enum BatchError {
    /// The pieces have this many bytes, which is no multiple of [`PIECE_SIZE`].
    #[error("{0} bytes are not a whole number of {PIECE_SIZE}-byte pieces")]
    InvalidPieces(usize),
    /// The IVs have this many bytes, which is no multiple of [`IV_SIZE`].
    #[error("{0} bytes are not a whole number of {IV_SIZE}-byte IVs")]
    InvalidIVs(usize),
    /// The number of pieces and the number of IVs, which differ.
    #[error("each piece needs one IV, but the counts are {0} and {1}")]
    InvalidPiecesIVs(usize, usize),
    /// A block XOR its feedback is not below p, so it has no root.
    #[error(
        "piece {piece} cannot be encoded with its IV: a block XOR its feedback reaches the prime"
    )]
    DataBiggerThanPrime {
        /// The lowest such piece, counted from the start of the batch.
        piece: usize,
    },
}

/// Why encodings were not accepted.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum VerifyError {
    /// The encodings and IVs do not form a batch.
    #[error(transparent)]
    InvalidBatch(#[from] BatchError),
    /// The encodings and the originals differ in length.
    #[error("the encodings are {encodings} bytes, but the originals are {originals}")]
    InvalidOriginals {
        /// Bytes of encodings.
        encodings: usize,
        /// Bytes of originals.
        originals: usize,
    },
    /// A piece is not the encoding of its original.
    #[error("piece {piece} is not the encoding of its original")]
    Mismatch {
        /// The lowest such piece, counted from the start of the batch.
        piece: usize,
    },
}

/// Why a name gave no [`Backend`](crate::Backend).
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum BackendError {
    /// No back end has that name.
    #[error("the CPU back ends are portable, avx2, avx512 and ifma")]
    Unknown,
    /// This CPU cannot run the back end.
    #[error("this CPU cannot run the {name} back end, which needs {needs}")]
    Unsupported {
        /// The back end's name.
        name: &'static str,
        /// The instruction sets that it uses.
        needs: &'static str,
    },
}
