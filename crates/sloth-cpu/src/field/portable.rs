//! Four 64-bit limbs in plain Rust. Any 256-bit integer is a valid element.

use super::{Blocks, FOLD, Field, Word};
use crate::backend::Routines;
use crate::permutation::{decode, encode, verify};

pub(crate) static ROUTINES: Routines = Routines {
    width: 1,
    lanes: 2,
    encode: &[encode::<Portable, 1>, encode::<Portable, 2>],
    decode: decode::<Portable>,
    verify: verify::<Portable>,
};

impl Word for u64 {
    #[inline(always)]
    fn is_zero(self) -> bool {
        self == 0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Portable([u64; 4]);

impl Field for Portable {
    type Word = u64;

    #[inline(always)]
    fn unpack(blocks: Blocks<u64>) -> Self {
        Self(blocks.0.map(u64::from_le))
    }

    #[inline(always)]
    fn pack(self, negate: u64) -> Blocks<u64> {
        let mut addend = negate & (FOLD - 1);
        if self.may_reach_p() && add(self.0, [FOLD - (negate & 1), 0, 0, 0]).1 {
            addend += FOLD;
        }
        Blocks(add(self.0, [addend, 0, 0, 0]).0.map(|limb| (limb ^ negate).to_le()))
    }

    #[inline(always)]
    fn odd(self) -> u64 {
        (self.0[0] & 1).wrapping_neg()
    }

    #[inline(always)]
    fn may_reach_p(self) -> bool {
        self.0[3] == u64::MAX
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut wide = [0; 8];
        for i in 0..4 {
            let mut carry = 0;
            for j in 0..4 {
                (wide[i + j], carry) = mul_add(self.0[i], other.0[j], wide[i + j], carry);
            }
            wide[i + 4] = carry;
        }
        reduce(wide)
    }

    /// Products that do not overlap are added as one number. Long plain carry chains compile
    /// better than a multiply-add for each product.
    #[inline(always)]
    fn square(self) -> Self {
        let [a, b, c, d] = self.0;
        let [ab, ac, ad] = [product(a, b), product(a, c), product(a, d)];
        let [bc, bd, cd] = [product(b, c), product(b, d), product(c, d)];
        let [x2, x3, x4, x5, x6] = sum([ab.1, ad.0, ad.1, cd.0, cd.1], [ac.0, ac.1, bd.0, bd.1, 0]);
        let [x3, x4, x5, x6] = sum([x3, x4, x5, x6], [bc.0, bc.1, 0, 0]);
        let cross = [ab.0, x2, x3, x4, x5, x6, 0];
        let [aa, bb, cc, dd] = [product(a, a), product(b, b), product(c, c), product(d, d)];
        let z = sum(sum(cross, [aa.1, bb.0, bb.1, cc.0, cc.1, dd.0, dd.1]), cross);
        reduce([aa.0, z[0], z[1], z[2], z[3], z[4], z[5], z[6]])
    }
}

#[inline(always)]
fn reduce([z0, z1, z2, z3, z4, z5, z6, z7]: [u64; 8]) -> Portable {
    let [a, b, c, d] = [product(z4, FOLD), product(z5, FOLD), product(z6, FOLD), product(z7, FOLD)];
    let [r0, r1, r2, r3, top] = sum([z0, z1, z2, z3, 0], [a.0, a.1, c.0, c.1, 0]);
    let [r1, r2, r3, top] = sum([r1, r2, r3, top], [b.0, b.1, d.0, d.1]);
    debug_assert!(top <= FOLD);
    match r0.overflowing_add(top * FOLD) {
        (r0, false) => Portable([r0, r1, r2, r3]),
        (r0, true) => Portable(carry_into_upper_limbs(r0, r1, r2, r3)),
    }
}

/// Needed once in 2^50 products. As a branch, it keeps the upper limbs off the critical path.
#[cold]
fn carry_into_upper_limbs(r0: u64, r1: u64, r2: u64, r3: u64) -> [u64; 4] {
    let ([r1, r2, r3], wrapped) = add([r1, r2, r3], [1, 0, 0]);
    // Having just carried, r0 is below 189 * 189.
    [r0 + u64::from(wrapped) * FOLD, r1, r2, r3]
}

/// For sums that are known to fit.
#[inline(always)]
fn sum<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    let (sum, carry) = add(a, b);
    debug_assert!(!carry);
    sum
}

#[inline(always)]
fn add<const N: usize>(mut a: [u64; N], b: [u64; N]) -> ([u64; N], bool) {
    let mut carry = false;
    for i in 0..N {
        let (sum, first) = a[i].overflowing_add(b[i]);
        let (sum, second) = sum.overflowing_add(u64::from(carry));
        (a[i], carry) = (sum, first | second);
    }
    (a, carry)
}

#[inline(always)]
fn product(a: u64, b: u64) -> (u64, u64) {
    mul_add(a, b, 0, 0)
}

/// The low and high halves of `a * b + c + d`.
#[inline(always)]
fn mul_add(a: u64, b: u64, c: u64, d: u64) -> (u64, u64) {
    let sum = u128::from(a) * u128::from(b) + u128::from(c) + u128::from(d);
    (sum as u64, (sum >> 64) as u64)
}

#[cfg(test)]
pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    let layout = crate::field::conformance::Layout {
        radix: 64,
        significant: !0,
        largest: [!0; 4],
        from_limbs: Portable,
    };
    layout.trials("portable", true)
}
