//! The methods that take bytes. They check lengths, and choose between one thread and the pool.

use crate::backend::Backend;
use crate::error::{BatchError, DecodeError, EncodeError, VerifyError};
#[cfg(feature = "std")]
use crate::parallel;
use crate::piece::Piece;
use crate::serial;
#[cfg(not(feature = "std"))]
use crate::serial as parallel;
use crate::shape::{pair_count, piece_count};

impl Backend {
    /// [`encode`](crate::encode) on this back end.
    pub fn encode(self, piece: &mut [u8], iv: &[u8], layers: usize) -> Result<(), EncodeError> {
        let wrong_length = EncodeError::InvalidPiece(piece.len());
        let piece = <&mut Piece>::try_from(piece).map_err(|_| wrong_length)?;
        let iv = iv.try_into().map_err(|_| EncodeError::InvalidIV(iv.len()))?;
        self.encode_group(core::slice::from_mut(piece), &[iv], layers)
            .map_err(|_| EncodeError::DataBiggerThanPrime)
    }

    /// [`decode`](crate::decode) on this back end.
    pub fn decode(self, piece: &mut [u8], iv: &[u8], layers: usize) -> Result<(), DecodeError> {
        let wrong_length = DecodeError::InvalidPiece(piece.len());
        let piece = piece.try_into().map_err(|_| wrong_length)?;
        let iv = iv.try_into().map_err(|_| DecodeError::InvalidIV(iv.len()))?;
        self.decode_piece(piece, iv, layers);
        Ok(())
    }

    /// [`encode_batch`](crate::encode_batch) on this back end.
    pub fn encode_batch(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        piece_count(pieces, ivs)?;
        parallel::encode(self, pieces.as_chunks_mut().0, ivs.as_chunks().0, layers)
            .map_err(|piece| BatchError::DataBiggerThanPrime { piece })
    }

    /// [`encode_batch`](crate::encode_batch) on the calling thread.
    pub fn encode_serial(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        piece_count(pieces, ivs)?;
        serial::encode(self, pieces.as_chunks_mut().0, ivs.as_chunks().0, layers)
            .map_err(|piece| BatchError::DataBiggerThanPrime { piece })
    }

    /// [`decode_batch`](crate::decode_batch) on this back end.
    pub fn decode_batch(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        piece_count(pieces, ivs)?;
        parallel::decode(self, pieces.as_chunks_mut().0, ivs.as_chunks().0, layers);
        Ok(())
    }

    /// [`decode_batch`](crate::decode_batch) on the calling thread.
    pub fn decode_serial(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        piece_count(pieces, ivs)?;
        serial::decode(self, pieces.as_chunks_mut().0, ivs.as_chunks().0, layers);
        Ok(())
    }

    /// [`verify_batch`](crate::verify_batch) on this back end.
    pub fn verify_batch(
        self,
        encodings: &[u8],
        originals: &[u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), VerifyError> {
        pair_count(encodings, originals, ivs)?;
        let (encodings, originals) = (encodings.as_chunks().0, originals.as_chunks().0);
        parallel::verify(self, encodings, originals, ivs.as_chunks().0, layers)
            .map_err(|piece| VerifyError::Mismatch { piece })
    }

    /// [`verify_batch`](crate::verify_batch) on the calling thread.
    pub fn verify_serial(
        self,
        encodings: &[u8],
        originals: &[u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), VerifyError> {
        pair_count(encodings, originals, ivs)?;
        let (encodings, originals) = (encodings.as_chunks().0, originals.as_chunks().0);
        serial::verify(self, encodings, originals, ivs.as_chunks().0, layers)
            .map_err(|piece| VerifyError::Mismatch { piece })
    }

    /// Takes in encodings that were made elsewhere: verifies each against its original, then
    /// overwrites the original with it while both are in the cache. Runs on the calling thread.
    ///
    /// Each encoding is read once, so the bytes that were verified are the bytes that are kept.
    ///
    /// # Errors
    /// As [`verify_batch`](crate::verify_batch). The pieces before a mismatch have been replaced;
    /// that piece and later ones are untouched.
    pub fn replace_verified(
        self,
        encodings: &[u8],
        originals: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), VerifyError> {
        pair_count(encodings, originals, ivs)?;
        let (encodings, ivs) = (encodings.as_chunks().0, ivs.as_chunks().0);
        for (piece, original) in originals.as_chunks_mut().0.iter_mut().enumerate() {
            if !self.replace_piece(&encodings[piece], original, &ivs[piece], layers) {
                return Err(VerifyError::Mismatch { piece });
            }
        }
        Ok(())
    }
}
