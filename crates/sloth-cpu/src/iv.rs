//! Gives every piece of a plot its own IV, as Subspace did until September 2022.
//!
//! Subspace then changed the hash of the public key from SHA-256 to BLAKE2b-256, and kept the rest.
//! For those plots, give that hash to [`for_piece`] as the base.

use sha2::{Digest, Sha256};

use crate::piece::IV_SIZE;

/// The base IV of a farmer: the SHA-256 of their public key, as Subspace had it until September
/// 2022.
pub fn from_public_key(public_key: &[u8; 32]) -> [u8; IV_SIZE] {
    Sha256::digest(public_key).into()
}

/// The IV of one piece: the base with the little-endian index XORed into its last eight bytes.
pub fn for_piece(base: &[u8; IV_SIZE], index: u64) -> [u8; IV_SIZE] {
    let mut iv = *base;
    for (byte, index_byte) in iv[24..].iter_mut().zip(index.to_le_bytes()) {
        *byte ^= index_byte;
    }
    iv
}

/// The IVs of a range or list of pieces, end to end as the batch functions take them.
#[cfg(feature = "std")]
pub fn for_pieces(base: &[u8; IV_SIZE], indices: impl IntoIterator<Item = u64>) -> Vec<u8> {
    indices.into_iter().map(|index| for_piece(base, index)).collect::<Vec<_>>().into_flattened()
}
