//! Length checks of batches.

use crate::error::{BatchError, VerifyError};
use crate::piece::{IV_SIZE, PIECE_SIZE};

/// The number of pieces in a batch.
///
/// # Errors
/// The slices are not whole pieces with one whole IV each.
pub fn piece_count(pieces: &[u8], ivs: &[u8]) -> Result<usize, BatchError> {
    if !pieces.len().is_multiple_of(PIECE_SIZE) {
        return Err(BatchError::InvalidPieces(pieces.len()));
    }
    if !ivs.len().is_multiple_of(IV_SIZE) {
        return Err(BatchError::InvalidIVs(ivs.len()));
    }
    match (pieces.len() / PIECE_SIZE, ivs.len() / IV_SIZE) {
        (pieces, ivs) if pieces == ivs => Ok(pieces),
        (pieces, ivs) => Err(BatchError::InvalidPiecesIVs(pieces, ivs)),
    }
}

/// The number of encodings, each of which must have an original and an IV.
pub(crate) fn pair_count(
    encodings: &[u8],
    originals: &[u8],
    ivs: &[u8],
) -> Result<usize, VerifyError> {
    let count = piece_count(encodings, ivs)?;
    match (encodings.len(), originals.len()) {
        (encodings, originals) if encodings == originals => Ok(count),
        (encodings, originals) => Err(VerifyError::InvalidOriginals { encodings, originals }),
    }
}
