//! Why input is not a block, and where.

use std::{fmt, io};

/// The most bytes in a header's RLP. A header with a proof of work has under 700.
pub(super) const MAX_HEADER_SIZE: usize = 4 << 10;
/// The most bytes in one block's RLP or JSON.
pub(super) const MAX_BLOCK_SIZE: u64 = 64 << 20;

/// Why some input is not a block.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BlockError {
    /// The input could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The input ended before any block.
    #[error("the input is empty: it holds no block")]
    Empty,
    /// The input ended inside a block, or inside an array.
    #[error("the input is cut short")]
    Cut,
    /// The header's RLP has more than 4 KiB.
    #[error("the header is larger than the limit of {} KiB", MAX_HEADER_SIZE >> 10)]
    HeaderTooLarge,
    /// The block's RLP or JSON has more than 64 MiB.
    #[error("the block is larger than the limit of {} MiB", MAX_BLOCK_SIZE >> 20)]
    BlockTooLarge,
    /// A node's reply holds this error in place of a block.
    #[error("the node replied with an error: {0}")]
    NodeError(String),
    /// A node's reply is `null`.
    #[error("the node replied null: it does not have this block")]
    Null,
    /// The input breaks its format, in the way that the text says.
    #[error("{0}")]
    Malformed(String),
}

impl BlockError {
    pub(super) fn malformed(problem: impl fmt::Display) -> Self {
        Self::Malformed(problem.to_string())
    }
}

/// A position in an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In binary input: the offset, from 0.
    Byte(u64),
    /// In text.
    Text {
        /// From 1.
        line: u64,
        /// In bytes, from 1.
        column: u64,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(offset) => write!(f, "byte {offset}"),
            Self::Text { line, column: 1 } => write!(f, "line {line}"),
            Self::Text { line, column } => write!(f, "line {line}, column {column}"),
        }
    }
}

/// Why a [`BlockReader`](crate::BlockReader) stopped.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
#[non_exhaustive]
pub struct ReadError {
    /// The wrong character of a syntax error, or else the start of the block.
    pub place: Place,
    /// What is wrong there.
    pub cause: BlockError,
}
