//! Eight lanes of five 52-bit limbs, on AVX-512 IFMA.
//!
//! The multiplier reads only the low 52 bits of a lane, so limbs 0 to 3 are never masked: their
//! upper bits hold anything. Limb 4 is exact, and below 2^48 + 2^13.

use core::arch::x86_64::*;

use super::zmm::Zmm;
use crate::field::limb29::Lanes;
use crate::field::{Blocks, FOLD, Field, Word};

const LIMB: u64 = (1 << 52) - 1;
const TOP: u64 = (1 << 48) - 1;

#[derive(Clone, Copy)]
pub(super) struct Ifma([Zmm; 5]);

impl Field for Ifma {
    type Word = Zmm;

    #[inline(always)]
    fn unpack(blocks: Blocks<Zmm>) -> Self {
        let [w0, w1, w2, w3] = Zmm::words_of_blocks(blocks.0);
        Self([w0, w0.funnel::<52>(w1), w1.funnel::<40>(w2), w2.funnel::<28>(w3), w3.shr(16)])
    }

    #[inline(always)]
    fn pack(self, negate: Zmm) -> Blocks<Zmm> {
        let mut a = self.0;
        a[0] = (a[0] & Zmm::splat(LIMB)) + (negate & Zmm::splat(FOLD - 1));
        // Rarely, a lane has a carry left or may reach p.
        if a[0].exceeds(LIMB) | self.may_reach_p() {
            a = [
                a[0],
                a[1] & Zmm::splat(LIMB),
                a[2] & Zmm::splat(LIMB),
                a[3] & Zmm::splat(LIMB),
                a[4],
            ];
            let mut probe = a;
            probe[0] = probe[0] + (Zmm::splat(FOLD) & (negate ^ Zmm::splat(!0)));
            a[0] = a[0].add_low(carry(probe)[4].shr(48), Zmm::splat(FOLD));
            a = carry(a);
            a[0] = a[0] & Zmm::splat(LIMB);
        }
        let w0 = (a[0] | a[1].shl(52)) ^ negate;
        let w1 = a[1].shl(12).funnel::<24>(a[2]) ^ negate;
        let w2 = a[2].shl(12).funnel::<36>(a[3]) ^ negate;
        let w3 = a[3].shl(12).funnel::<48>(a[4]) ^ negate;
        Blocks(Zmm::blocks_of_words([w0, w1, w2, w3]))
    }

    #[inline(always)]
    fn odd(self) -> Zmm {
        (self.0[0] & Zmm::splat(1)).negated()
    }

    #[inline(always)]
    fn may_reach_p(self) -> bool {
        self.0[4].exceeds(TOP - 1)
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut z = [Zmm::splat(0); 10];
        for i in 0..5 {
            for j in 0..5 {
                add_product(&mut z, i + j, self.0[i], other.0[j]);
            }
        }
        reduce(z)
    }

    #[inline(always)]
    fn square(self) -> Self {
        let a = self.0;
        let mut z = [Zmm::splat(0); 10];
        for i in 0..4 {
            for j in i + 1..4 {
                add_product(&mut z, i + j, a[i], a[j]);
            }
        }
        // Only the top limb has room to be doubled before it is multiplied.
        for column in &mut z[1..7] {
            *column = *column + *column;
        }
        for (i, &limb) in a[..4].iter().enumerate() {
            add_product(&mut z, 2 * i, limb, limb);
        }
        // The top limb is the last to be ready, so it is the last to be used.
        for i in 0..4 {
            add_product(&mut z, i + 4, a[i], a[4] + a[4]);
        }
        add_product(&mut z, 8, a[4], a[4]);
        reduce(z)
    }
}

#[inline(always)]
fn add_product(z: &mut [Zmm; 10], column: usize, a: Zmm, b: Zmm) {
    z[column] = z[column].add_low(a, b);
    z[column + 1] = z[column + 1].add_high(a, b);
}

/// Takes columns below 9 * 2^52; column 8 is below 2^53, and column 9 about 2^44 at most.
///
/// Column 5 is worth 16 * 189. The top is folded before the carries out of the high columns reach
/// it, so that the two carry chains run side by side.
#[inline(always)]
fn reduce(mut z: [Zmm; 10]) -> Ifma {
    // Times 189 the last column still fits in 52 bits, which saves its high product.
    check_bound!(!z[9].exceeds(LIMB / FOLD));
    let top = z[4] + Zmm::splat(0).add_low(z[9], Zmm::splat(FOLD)).shl(4);
    z[4] = top & Zmm::splat(TOP);
    for i in 5..9 {
        if i > 5 {
            z[i] = z[i] + z[i - 1].shr(52);
        }
        z[i - 5] = z[i - 5].add_low(z[i], Zmm::splat(16 * FOLD));
        z[i - 4] = z[i - 4].add_high(z[i], Zmm::splat(16 * FOLD));
    }
    // Column 8 carries 0 or 1, which needs no multiplier.
    check_bound!(!z[8].exceeds(2 * LIMB + 1));
    z[4] = z[4].add_where_above(16 * FOLD, z[8], LIMB);
    z[0] = z[0].add_low(top.shr(48), Zmm::splat(FOLD));
    let limbs = carry([z[0], z[1], z[2], z[3], z[4]]);
    check_bound!(!limbs[4].exceeds(TOP + (1 << 13)));
    Ifma(limbs)
}

/// Carries upwards, and leaves the carried bits in place: the multiplier ignores them.
#[inline(always)]
fn carry(mut limbs: [Zmm; 5]) -> [Zmm; 5] {
    for i in 0..4 {
        limbs[i + 1] = limbs[i + 1] + limbs[i].shr(52);
    }
    limbs
}

/// The instructions that only this field uses.
impl Zmm {
    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        Self(simd!(_mm512_madd52lo_epu64(self.0, a.0, b.0)))
    }

    #[inline(always)]
    fn add_high(self, a: Self, b: Self) -> Self {
        Self(simd!(_mm512_madd52hi_epu64(self.0, a.0, b.0)))
    }

    /// Adds `addend` in the lanes where `value` is above `bound`.
    #[inline(always)]
    fn add_where_above(self, addend: u64, value: Self, bound: u64) -> Self {
        let above = simd!(_mm512_cmpgt_epu64_mask(value.0, Zmm::splat(bound).0));
        Self(simd!(_mm512_mask_add_epi64(self.0, above, self.0, Zmm::splat(addend).0)))
    }

    /// Shifts right, filling from `high`.
    #[inline(always)]
    fn funnel<const BITS: i32>(self, high: Self) -> Self {
        Self(simd!(_mm512_shrdi_epi64::<BITS>(self.0, high.0)))
    }

    /// Whether any lane is above the bound.
    #[inline(always)]
    fn exceeds(self, bound: u64) -> bool {
        simd!(_mm512_cmpgt_epu64_mask(self.0, Zmm::splat(bound).0)) != 0
    }
}

#[cfg(test)]
impl crate::field::conformance::Limbs for Ifma {
    const RADIX: usize = 52;
    const SIGNIFICANT: u64 = LIMB;
    const LARGEST: &[u64] = &[!0, !0, !0, !0, TOP + (1 << 13)];

    fn from_limbs(limb: impl FnMut(usize) -> Zmm) -> Self {
        Self(core::array::from_fn(limb))
    }
}
