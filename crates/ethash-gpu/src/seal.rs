//! The result of one hash.

/// A nonce with the two results of hashing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    /// The nonce, which is hashed as eight little-endian bytes.
    pub nonce: u64,
    /// The digest of the DAG rows that were read, which a block carries.
    pub mix_digest: [u8; 32],
    /// The final hash, which is compared with the target.
    pub hash: [u8; 32],
}
