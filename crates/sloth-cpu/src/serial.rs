//! Calls that stay on the caller's thread.

use crate::batch::{self, OneThread};
use crate::shape::pair_count;
use crate::{Backend, BatchError, DecodeError, EncodeError, Piece, VerifyError};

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

    /// [`encode_batch`](crate::encode_batch) on the calling thread.
    pub fn encode_serial(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        batch::encode::<OneThread>(self, pieces, ivs, layers)
    }

    /// [`decode_batch`](crate::decode_batch) on the calling thread.
    pub fn decode_serial(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        batch::decode::<OneThread>(self, pieces, ivs, layers)
    }

    /// [`verify_batch`](crate::verify_batch) on the calling thread.
    pub fn verify_serial(
        self,
        encodings: &[u8],
        originals: &[u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), VerifyError> {
        batch::verify::<OneThread>(self, encodings, originals, ivs, layers)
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
