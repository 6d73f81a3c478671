//! Four lanes of nine 29-bit limbs, on AVX2.
//!
//! Limb 0 is below 2^29 + 2^18, limbs 1 to 7 are below 2^29, and limb 8 is below 2^24.

mod ymm;

use self::ymm::{Ymm, splat, transpose};
use crate::field::{Blocks, FOLD, Field};

back_end! {
    features: ["avx2"],
    field: Avx2,
    vectors: [1, 2, 3],
    lanes: 8,
}

const BITS: usize = 29;
const TOP_BITS: usize = 24;
const LIMB: u64 = (1 << BITS) - 1;
const TOP: u64 = (1 << TOP_BITS) - 1;

/// Repeats a statement with each value as a constant. LLVM leaves loops of this size rolled, with
/// their columns in memory.
macro_rules! unroll {
    ($index:ident in [$($value:literal),*] $body:block) => {
        $({
            let $index: usize = $value;
            $body
        })*
    };
}

#[derive(Clone, Copy)]
struct Avx2([Ymm; 9]);

impl Field for Avx2 {
    type Word = Ymm;

    #[inline(always)]
    fn unpack(blocks: Blocks<Ymm>) -> Self {
        let words = transpose(blocks.0);
        let mut limbs = [words[3].shr(64 - TOP_BITS); 9];
        for (i, limb) in limbs[..8].iter_mut().enumerate() {
            let (word, offset) = (i * BITS / 64, i * BITS % 64);
            *limb = words[word].shr(offset);
            if offset + BITS > 64 {
                *limb = *limb | words[word + 1].shl(64 - offset);
            }
            *limb = *limb & splat(LIMB);
        }
        Self(limbs)
    }

    #[inline(always)]
    fn pack(self, negate: Ymm) -> Blocks<Ymm> {
        let mut limbs = self.0;
        limbs[0] = limbs[0] + (negate & splat(FOLD - 1));
        // Rarely, a lane has a carry left or may reach p.
        if limbs[0].has_any(!LIMB) | self.may_reach_p() {
            let mut probe = limbs;
            probe[0] = probe[0] + (splat(FOLD) & (negate ^ splat(!0)));
            limbs[0] = limbs[0] + carry(probe)[8].shr(TOP_BITS).times(splat(FOLD));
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
        Blocks(transpose(words))
    }

    #[inline(always)]
    fn odd(self) -> Ymm {
        (self.0[0] & splat(1)).negated()
    }

    #[inline(always)]
    fn may_reach_p(self) -> bool {
        (self.0[8] + splat(1)).has_any(!TOP)
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut z = [splat(0); 17];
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
        let mut z = [splat(0); 17];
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
fn reduce(z: [Ymm; 17]) -> Avx2 {
    // Columns are folded in halves of 32 bits, so that none waits for another's carry. An upper
    // half is worth 8 in the next column.
    let mut limbs = [z[8] & splat(u32::MAX.into()); 9];
    for i in 0..8 {
        limbs[i] = z[i] + z[i + 9].times(splat(32 * FOLD));
    }
    for i in 0..9 {
        debug_assert!(!(z[i] | z[i + 8]).has_any(!0 << 62));
        limbs[i] = limbs[i] + z[i + 8].shr(32).times(splat(8 * 32 * FOLD));
    }
    limbs = carry(limbs);
    debug_assert!(!limbs[8].has_any(!0 << 34));
    limbs[0] = limbs[0] + limbs[8].shr(TOP_BITS).times(splat(FOLD));
    limbs[8] = limbs[8] & splat(TOP);
    Avx2(limbs)
}

/// Carries upwards, into limb 8.
#[inline(always)]
fn carry(mut limbs: [Ymm; 9]) -> [Ymm; 9] {
    for i in 0..8 {
        limbs[i + 1] = limbs[i + 1] + limbs[i].shr(BITS);
        limbs[i] = limbs[i] & splat(LIMB);
    }
    limbs
}

#[cfg(test)]
pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    let largest = [LIMB + (1 << 18), LIMB, LIMB, LIMB, LIMB, LIMB, LIMB, LIMB, TOP];
    let layout = crate::field::conformance::Layout {
        radix: BITS,
        significant: !0,
        largest,
        from_limbs: Avx2,
    };
    layout.trials("avx2", detect().is_some())
}
