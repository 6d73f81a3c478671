//! Ethash works on little-endian 32-bit words.

use std::array;

pub(crate) const FNV_PRIME: u32 = 0x0100_0193;

/// An item of the light cache or the DAG.
pub(crate) type Item = [u32; 16];

pub(crate) fn from_bytes(bytes: &[u8; 32]) -> [u32; 8] {
    array::from_fn(|i| u32::from_le_bytes(bytes.as_chunks().0[i]))
}

pub(crate) fn to_bytes<const BYTES: usize>(words: &[u32]) -> [u8; BYTES] {
    array::from_fn(|i| words[i / 4].to_le_bytes()[i % 4])
}

#[inline(always)]
pub(crate) fn fnv(a: u32, b: u32) -> u32 {
    a.wrapping_mul(FNV_PRIME) ^ b
}

/// A divisor prepared so that a remainder takes two multiplications. Each cache read waits for
/// a remainder, and a division takes twice as long or more.
#[derive(Clone, Copy)]
pub(crate) struct Divisor {
    value: u32,
    reciprocal: u64,
}

impl Divisor {
    pub(crate) fn new(value: u32) -> Self {
        Self { value, reciprocal: (u64::MAX / u64::from(value)).wrapping_add(1) }
    }

    /// Scales the fractional part of `x / value`, which 64 bits hold exactly enough.
    #[inline(always)]
    pub(crate) fn remainder(self, x: u32) -> u32 {
        let fraction = self.reciprocal.wrapping_mul(x.into());
        ((u128::from(fraction) * u128::from(self.value)) >> 64) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn remainders_are_exact_at_the_edges() {
        for value in [1, 2, 3, 262_139, 34_602_997, (1 << 31) - 1] {
            let top = u32::MAX / value * value;
            for x in [0, 1, value - 1, value, value + 1, top - 1, top, u32::MAX] {
                assert_eq!(Divisor::new(value).remainder(x), x % value, "{x} % {value}");
            }
        }
    }
}
