//! Nine 29-bit limbs, in any number of lanes. It needs no carry flag, and no product wider than
//! 64 bits.
//!
//! Limb 0 is below 2^29 + 2^18, limbs 1 to 7 are below 2^29, and limb 8 is below 2^24.

use core::ops::{Add, BitAnd};

use super::{Blocks, FOLD, Field, Word};

const BITS: usize = 29;
const TOP_BITS: usize = 24;
const LIMB: u64 = (1 << BITS) - 1;
const TOP: u64 = (1 << TOP_BITS) - 1;

/// The instructions that this field needs of a register.
pub(crate) trait Lanes: Word + Add<Output = Self> + BitAnd<Output = Self> {
    fn splat(value: u64) -> Self;

    /// The products of lanes that are below 2^32.
    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.low_half_times(other)
    }

    /// As [`Self::times`], but ignores the upper 32 bits of `self`.
    fn low_half_times(self, other: Self) -> Self;

    fn shr(self, bits: usize) -> Self;

    fn shl(self, bits: usize) -> Self;

    fn negated(self) -> Self;

    /// Whether any lane has any of these bits.
    fn has_any(self, bits: u64) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) struct Limb29<W>([W; 9]);

impl<W: Lanes> Field for Limb29<W> {
    type Word = W;

    #[inline(always)]
    fn unpack(blocks: Blocks<W>) -> Self {
        let words = W::words_of_blocks(blocks.0);
        let mut limbs = [words[3].shr(64 - TOP_BITS); 9];
        for (i, limb) in limbs[..8].iter_mut().enumerate() {
            let (word, offset) = (i * BITS / 64, i * BITS % 64);
            *limb = words[word].shr(offset);
            if offset + BITS > 64 {
                *limb = *limb | words[word + 1].shl(64 - offset);
            }
            *limb = *limb & W::splat(LIMB);
        }
        Self(limbs)
    }

    #[inline(always)]
    fn pack(self, negate: W) -> Blocks<W> {
        let mut limbs = self.0;
        limbs[0] = limbs[0] + (negate & W::splat(FOLD - 1));
        // Rarely, a lane has a carry left or may reach p.
        if limbs[0].has_any(!LIMB) | self.may_reach_p() {
            let mut probe = limbs;
            probe[0] = probe[0] + (W::splat(FOLD) & (negate ^ W::splat(!0)));
            limbs[0] = limbs[0] + carry(probe)[8].shr(TOP_BITS).times(W::splat(FOLD));
            limbs = carry(limbs);
        }
        let mut words = [negate; 4];
        for (i, limb) in limbs.into_iter().enumerate() {
            let (word, offset) = (i * BITS / 64, i * BITS % 64);
            words[word] = words[word] ^ limb.shl(offset);
            if offset + BITS > 64 && word < 3 {
                words[word + 1] = words[word + 1] ^ limb.shr(64 - offset);
            }
        }
        Blocks(W::blocks_of_words(words))
    }

    #[inline(always)]
    fn odd(self) -> W {
        (self.0[0] & W::splat(1)).negated()
    }

    #[inline(always)]
    fn may_reach_p(self) -> bool {
        (self.0[8] + W::splat(1)).has_any(!TOP)
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut z = [W::splat(0); 17];
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            for j in 0..9 {
                z[i + j] = z[i + j] + self.0[i].times(other.0[j]);
            }
        });
        reduce(z)
    }

    #[inline(always)]
    fn square(self) -> Self {
        let a = self.0;
        let mut z = [W::splat(0); 17];
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            z[2 * i] = z[2 * i] + a[i].times(a[i]);
            for j in i + 1..9 {
                z[i + j] = z[i + j] + (a[i] + a[i]).times(a[j]);
            }
        });
        reduce(z)
    }
}

/// Takes columns below 2^62. Column 9 is worth 32 * 189.
#[inline(always)]
fn reduce<W: Lanes>(z: [W; 17]) -> Limb29<W> {
    // Columns are folded in halves of 32 bits, so that none waits for another's carry. An upper
    // half is worth 8 in the next column.
    let mut limbs = [z[8] & W::splat(u32::MAX.into()); 9];
    for i in 0..8 {
        limbs[i] = z[i] + z[i + 9].low_half_times(W::splat(32 * FOLD));
    }
    for i in 0..9 {
        check_bound!(!(z[i] | z[i + 8]).has_any(!0 << 62));
        limbs[i] = limbs[i] + z[i + 8].shr(32).times(W::splat(8 * 32 * FOLD));
    }
    limbs = carry(limbs);
    check_bound!(!limbs[8].has_any(!0 << 34));
    limbs[0] = limbs[0] + limbs[8].shr(TOP_BITS).times(W::splat(FOLD));
    limbs[8] = limbs[8] & W::splat(TOP);
    Limb29(limbs)
}

/// Carries upwards, into limb 8.
#[inline(always)]
fn carry<W: Lanes>(mut limbs: [W; 9]) -> [W; 9] {
    for i in 0..8 {
        limbs[i + 1] = limbs[i + 1] + limbs[i].shr(BITS);
        limbs[i] = limbs[i] & W::splat(LIMB);
    }
    limbs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::conformance::{Limbs, check_field};

    impl<W: Lanes> Limbs for Limb29<W> {
        const RADIX: usize = BITS;
        const LARGEST: &[u64] = &[LIMB + (1 << 18), LIMB, LIMB, LIMB, LIMB, LIMB, LIMB, LIMB, TOP];

        fn from_limbs(limb: impl FnMut(usize) -> W) -> Self {
            Self(core::array::from_fn(limb))
        }
    }

    /// No back end uses it outside WebAssembly.
    #[test]
    fn one_lane_agrees_with_big_integers() {
        check_field::<Limb29<u64>>();
    }
}
