#![doc = include_str!("../README.md")]
#![cfg_attr(not(any(feature = "std", test)), no_std)]

mod backend;
mod batch;
mod error;
mod field;
pub mod iv;
mod permutation;
pub mod reference;
mod root;
mod serial;
mod shape;

pub use backend::Backend;
pub use error::{BackendError, BatchError, DecodeError, EncodeError, VerifyError};
pub use shape::piece_count;

/// Bytes in a piece: 128 blocks, each a little-endian 256-bit integer.
pub const PIECE_SIZE: usize = 4096;

/// Bytes in an IV, which is one block.
pub const IV_SIZE: usize = 32;

const BLOCKS: usize = PIECE_SIZE / IV_SIZE;

type Block = [u8; IV_SIZE];
type Piece = [u8; PIECE_SIZE];

/// Encodes one piece in place. Zero layers leave it unchanged.
///
/// Encoding is serial within a piece, so [`encode_batch`] is many times faster, even on one core.
///
/// # Errors
/// A length is wrong, or a block XOR its feedback is not below p. The piece is then unchanged.
pub fn encode(piece: &mut [u8], iv: &[u8], layers: usize) -> Result<(), EncodeError> {
    Backend::best().encode(piece, iv, layers)
}

/// Decodes one piece in place. Any bytes decode, including some that [`encode`] never gives: use
/// [`verify_batch`] to refuse those.
///
/// # Errors
/// A length is wrong. The piece is then unchanged.
pub fn decode(piece: &mut [u8], iv: &[u8], layers: usize) -> Result<(), DecodeError> {
    Backend::best().decode(piece, iv, layers)
}

/// Encodes any number of pieces in place, each under its own IV, on the current rayon pool.
///
/// # Errors
/// The lengths are wrong, or a piece cannot be encoded. The whole buffer is then unchanged.
pub fn encode_batch(pieces: &mut [u8], ivs: &[u8], layers: usize) -> Result<(), BatchError> {
    Backend::best().encode_batch(pieces, ivs, layers)
}

/// Decodes any number of pieces in place, each under its own IV, on the current rayon pool.
///
/// # Errors
/// The lengths are wrong. The buffer is then unchanged.
pub fn decode_batch(pieces: &mut [u8], ivs: &[u8], layers: usize) -> Result<(), BatchError> {
    Backend::best().decode_batch(pieces, ivs, layers)
}

/// Checks, on the current rayon pool, that `encodings` is exactly what [`encode_batch`] makes of
/// `originals`. This is stricter than decoding and comparing: it also refuses a block of p or
/// more, in any layer.
///
/// # Errors
/// The lengths are wrong, or a piece does not match.
pub fn verify_batch(
    encodings: &[u8],
    originals: &[u8],
    ivs: &[u8],
    layers: usize,
) -> Result<(), VerifyError> {
    Backend::best().verify_batch(encodings, originals, ivs, layers)
}

#[cfg(test)]
fn main() {
    let mut trials = field::trials();
    trials.extend([batch::tests::trial(), backend::tests::trial()]);
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit();
}
