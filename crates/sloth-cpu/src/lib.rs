#![doc = include_str!("../README.md")]
#![cfg_attr(not(any(feature = "std", test)), no_std)]

#[macro_use]
mod macros;

mod backend;
mod calls;
mod error;
mod field;
pub mod iv;
#[cfg(feature = "std")]
mod parallel;
mod permutation;
mod piece;
mod plan;
#[cfg(feature = "std")]
mod pool;
pub mod reference;
mod root;
mod routines;
mod serial;
mod shape;
// Targets without SSE2, such as kernels, must leave the vector registers alone.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86;

pub use backend::Backend;
pub use error::{BackendError, BatchError, DecodeError, EncodeError, VerifyError};
pub use piece::{IV_SIZE, PIECE_SIZE};
pub use shape::piece_count;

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

/// Encodes any number of pieces in place, each under its own IV. The current rayon pool helps
/// the calling thread if that is sooner.
///
/// # Errors
/// The lengths are wrong, or a piece cannot be encoded. The whole buffer is then unchanged.
pub fn encode_batch(pieces: &mut [u8], ivs: &[u8], layers: usize) -> Result<(), BatchError> {
    Backend::best().encode_batch(pieces, ivs, layers)
}

/// Decodes any number of pieces in place, each under its own IV. The current rayon pool helps
/// the calling thread if that is sooner.
///
/// # Errors
/// The lengths are wrong. The buffer is then unchanged.
pub fn decode_batch(pieces: &mut [u8], ivs: &[u8], layers: usize) -> Result<(), BatchError> {
    Backend::best().decode_batch(pieces, ivs, layers)
}

/// Checks that `encodings` is exactly what [`encode_batch`] makes of `originals`, on the same
/// threads as [`decode_batch`]. This is stricter than decoding and comparing: it also refuses a
/// block of p or more, in any layer.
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
