//! Eight lanes of five 52-bit limbs, on AVX-512 IFMA.
//!
//! The multiplier reads only the low 52 bits of a lane, so limbs 0 to 3 are never masked: their
//! upper bits are junk. Limb 4 is exact, and below 2^48 + 2^13.

mod zmm;

use self::zmm::{Zmm, blocks_of_words, splat, words_of_blocks};
use crate::field::{Blocks, FOLD, Field};

back_end! {
    features: ["avx512f", "avx512ifma", "avx512vbmi2"],
    field: Ifma,
    vectors: [1, 2, 3],
    lanes: 24,
}

const LIMB: u64 = (1 << 52) - 1;
const TOP: u64 = (1 << 48) - 1;

#[derive(Clone, Copy)]
struct Ifma([Zmm; 5]);

impl Field for Ifma {
    type Word = Zmm;

    #[inline(always)]
    fn unpack(blocks: Blocks<Zmm>) -> Self {
        let [w0, w1, w2, w3] = words_of_blocks(blocks.0);
        Self([w0, w0.funnel::<52>(w1), w1.funnel::<40>(w2), w2.funnel::<28>(w3), w3.shr::<16>()])
    }

    #[inline(always)]
    fn pack(self, negate: Zmm) -> Blocks<Zmm> {
        let mut a = self.0;
        a[0] = (a[0] & splat(LIMB)) + (negate & splat(FOLD - 1));
        // Rarely, a lane has a carry left or may reach p.
        if a[0].exceeds(LIMB) | self.may_reach_p() {
            a = [a[0], a[1] & splat(LIMB), a[2] & splat(LIMB), a[3] & splat(LIMB), a[4]];
            let mut probe = a;
            probe[0] = probe[0] + (splat(FOLD) & (negate ^ splat(!0)));
            a[0] = a[0].add_low(carry(probe)[4].shr::<48>(), splat(FOLD));
            a = carry(a);
            a[0] = a[0] & splat(LIMB);
        }
        let w0 = (a[0] | a[1].shl::<52>()) ^ negate;
        let w1 = a[1].shl::<12>().funnel::<24>(a[2]) ^ negate;
        let w2 = a[2].shl::<12>().funnel::<36>(a[3]) ^ negate;
        let w3 = a[3].shl::<12>().funnel::<48>(a[4]) ^ negate;
        Blocks(blocks_of_words([w0, w1, w2, w3]))
    }

    #[inline(always)]
    fn odd(self) -> Zmm {
        (self.0[0] & splat(1)).negated()
    }

    #[inline(always)]
    fn may_reach_p(self) -> bool {
        self.0[4].exceeds(TOP - 1)
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut z = [splat(0); 10];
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
        let mut z = [splat(0); 10];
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
    debug_assert!(!z[9].exceeds(LIMB / FOLD));
    let top = z[4] + splat(0).add_low(z[9], splat(FOLD)).shl::<4>();
    z[4] = top & splat(TOP);
    for i in 5..9 {
        if i > 5 {
            z[i] = z[i] + z[i - 1].shr::<52>();
        }
        z[i - 5] = z[i - 5].add_low(z[i], splat(16 * FOLD));
        z[i - 4] = z[i - 4].add_high(z[i], splat(16 * FOLD));
    }
    // Column 8 carries 0 or 1, which needs no multiplier.
    debug_assert!(!z[8].exceeds(2 * LIMB + 1));
    z[4] = z[4].add_where_above(16 * FOLD, z[8], LIMB);
    z[0] = z[0].add_low(top.shr::<48>(), splat(FOLD));
    let limbs = carry([z[0], z[1], z[2], z[3], z[4]]);
    debug_assert!(!limbs[4].exceeds(TOP + (1 << 13)));
    Ifma(limbs)
}

/// Carries upwards, leaving the carried bits behind as junk.
#[inline(always)]
fn carry(mut limbs: [Zmm; 5]) -> [Zmm; 5] {
    for i in 0..4 {
        limbs[i + 1] = limbs[i + 1] + limbs[i].shr::<52>();
    }
    limbs
}

#[cfg(test)]
pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    let largest = [!0, !0, !0, !0, TOP + (1 << 13)];
    let layout = crate::field::conformance::Layout {
        radix: 52,
        significant: LIMB,
        largest,
        from_limbs: Ifma,
    };
    layout.trials("ifma", detect().is_some())
}
