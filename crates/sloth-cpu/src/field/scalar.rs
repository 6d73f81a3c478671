//! A general register, as a vector of one lane.

use super::Word;
use super::limb29::Lanes;

impl Word for u64 {
    #[inline(always)]
    fn is_zero(self) -> bool {
        self == 0
    }

    #[inline(always)]
    fn words_of_blocks([a, b, c, d]: [u64; 4]) -> [u64; 4] {
        [u64::from_le(a), u64::from_le(b), u64::from_le(c), u64::from_le(d)]
    }

    #[inline(always)]
    fn blocks_of_words([a, b, c, d]: [u64; 4]) -> [u64; 4] {
        [a.to_le(), b.to_le(), c.to_le(), d.to_le()]
    }
}

impl Lanes for u64 {
    #[inline(always)]
    fn splat(value: u64) -> Self {
        value
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        check_bound!((self | other) >> 32 == 0);
        self * other
    }

    #[inline(always)]
    fn low_half_times(self, other: Self) -> Self {
        (self & u64::from(u32::MAX)).times(other)
    }

    #[inline(always)]
    fn shr(self, bits: usize) -> Self {
        self >> bits
    }

    #[inline(always)]
    fn shl(self, bits: usize) -> Self {
        self << bits
    }

    #[inline(always)]
    fn negated(self) -> Self {
        self.wrapping_neg()
    }

    #[inline(always)]
    fn has_any(self, bits: u64) -> bool {
        self & bits != 0
    }
}
