//! Batches of whole pieces on the calling thread. An error is the lowest piece that fails.

use crate::backend::Backend;
use crate::piece::{Block, Piece};
use crate::plan::Plan;

/// Encodes all of the pieces, or none.
pub(crate) fn encode(
    backend: Backend,
    pieces: &mut [Piece],
    ivs: &[Block],
    layers: usize,
) -> Result<(), usize> {
    for group in Plan::for_encoding(backend, 0..pieces.len(), 1) {
        let first = group.start;
        if let Err(piece) = backend.encode_group(&mut pieces[group.clone()], &ivs[group], layers) {
            // Decoding is hundreds of times cheaper than encoding, and needs no saved copy.
            decode(backend, &mut pieces[..first], &ivs[..first], layers);
            return Err(first + piece);
        }
    }
    Ok(())
}

pub(crate) fn decode(backend: Backend, pieces: &mut [Piece], ivs: &[Block], layers: usize) {
    for (piece, iv) in pieces.iter_mut().zip(ivs) {
        backend.decode_piece(piece, iv, layers);
    }
}

pub(crate) fn verify(
    backend: Backend,
    encodings: &[Piece],
    originals: &[Piece],
    ivs: &[Block],
    layers: usize,
) -> Result<(), usize> {
    for (piece, encoding) in encodings.iter().enumerate() {
        if !backend.verify_piece(encoding, &originals[piece], &ivs[piece], layers) {
            return Err(piece);
        }
    }
    Ok(())
}
