//! The bound that a hash must meet.

use ethnum::U256;

use crate::Error;

/// The highest hash that passes, with hashes read as big-endian numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target([u8; 32]);

impl Target {
    /// `2^256 / difficulty`, rounded down. Every hash passes difficulty 1, and 0 is an error.
    pub fn from_difficulty(difficulty: impl Into<U256>) -> Result<Self, Error> {
        let difficulty = difficulty.into();
        if difficulty == 0 {
            return Err(Error::ZeroDifficulty);
        }
        // 2^256 does not fit, but 2^256 - difficulty does, and its quotient is one less.
        let target = (difficulty.wrapping_neg() / difficulty).saturating_add(U256::ONE);
        Ok(Self(target.to_be_bytes()))
    }

    /// The target with this value.
    pub const fn from_be_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The value.
    pub const fn to_be_bytes(self) -> [u8; 32] {
        self.0
    }

    /// Whether `hash` is at most the target.
    pub fn is_met_by(&self, hash: &[u8; 32]) -> bool {
        *hash <= self.0
    }
}

/// The top 64 bits of a hash or a target, which is all that a device compares.
pub(crate) fn head(number: &[u8; 32]) -> u64 {
    u64::from_be_bytes(number.as_chunks().0[0])
}
