//! The sizes of pieces and blocks.

/// Bytes in a piece: 128 blocks, each a little-endian 256-bit integer.
pub const PIECE_SIZE: usize = 4096;

/// Bytes in an IV, which is one block.
pub const IV_SIZE: usize = 32;

pub(crate) const BLOCKS: usize = PIECE_SIZE / IV_SIZE;

pub(crate) type Block = [u8; IV_SIZE];
pub(crate) type Piece = [u8; PIECE_SIZE];
