//! Four 64-bit limbs in plain Rust. Any 256-bit integer is a valid element.

use super::{Blocks, FOLD, Field, Word};

/// Adds `a * b + carry` to a limb, and gives the next carry. Without optimisation a function would
/// store every argument, even if inlined.
macro_rules! mul_add {
    ($limb:expr, $a:expr, $b:expr, $carry:expr) => {{
        let sum = $a as u128 * $b as u128 + $limb as u128 + $carry as u128;
        $limb = sum as u64;
        (sum >> 64) as u64
    }};
}

#[derive(Clone, Copy)]
pub(crate) struct Limb64([u64; 4]);

impl Field for Limb64 {
    type Word = u64;

    #[inline(always)]
    fn unpack(blocks: Blocks<u64>) -> Self {
        Self(u64::words_of_blocks(blocks.0))
    }

    #[inline(always)]
    fn pack(self, negate: u64) -> Blocks<u64> {
        let [mut a, mut b, mut c, mut d] = self.0;
        let mut addend = negate & (FOLD - 1);
        // Rarely, the sum carries or the value may reach p.
        if a > u64::MAX - FOLD {
            if add(self.0, [FOLD - (negate & 1), 0, 0, 0]).1 {
                addend += FOLD;
            }
            [a, b, c, d] = add(self.0, [addend, 0, 0, 0]).0;
        } else {
            a += addend;
        }
        Blocks(u64::blocks_of_words([a ^ negate, b ^ negate, c ^ negate, d ^ negate]))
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
        let mut z = [0; 8];
        unroll!(i in [0, 1, 2, 3] {
            let carry = mul_add!(z[i], self.0[i], other.0[0], 0);
            let carry = mul_add!(z[i + 1], self.0[i], other.0[1], carry);
            let carry = mul_add!(z[i + 2], self.0[i], other.0[2], carry);
            z[i + 4] = mul_add!(z[i + 3], self.0[i], other.0[3], carry);
        });
        let carry = mul_add!(z[0], z[4], FOLD, 0);
        let carry = mul_add!(z[1], z[5], FOLD, carry);
        let carry = mul_add!(z[2], z[6], FOLD, carry);
        let top = mul_add!(z[3], z[7], FOLD, carry);
        fold_top(z[0], z[1], z[2], z[3], top)
    }

    /// Products that do not overlap are added as one number. Long plain carry chains compile
    /// better than a multiply-add for each product.
    #[inline(always)]
    fn square(self) -> Self {
        // Without optimisation, the carry chains below take eight times as long as `mul`.
        if cfg!(unoptimized) {
            return self.mul(self);
        }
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
fn reduce([z0, z1, z2, z3, z4, z5, z6, z7]: [u64; 8]) -> Limb64 {
    let [a, b, c, d] = [product(z4, FOLD), product(z5, FOLD), product(z6, FOLD), product(z7, FOLD)];
    let [r0, r1, r2, r3, top] = sum([z0, z1, z2, z3, 0], [a.0, a.1, c.0, c.1, 0]);
    let [r1, r2, r3, top] = sum([r1, r2, r3, top], [b.0, b.1, d.0, d.1]);
    fold_top(r0, r1, r2, r3, top)
}

#[inline(always)]
fn fold_top(r0: u64, r1: u64, r2: u64, r3: u64, top: u64) -> Limb64 {
    check_bound!(top <= FOLD);
    match r0.overflowing_add(top * FOLD) {
        (r0, false) => Limb64([r0, r1, r2, r3]),
        (r0, true) => Limb64(carry_into_upper_limbs(r0, r1, r2, r3)),
    }
}

/// Needed once in 2^50 products. As a branch, it keeps the upper limbs off the critical path.
#[cold]
fn carry_into_upper_limbs(r0: u64, r1: u64, r2: u64, r3: u64) -> [u64; 4] {
    let ([r1, r2, r3], wrapped) = add([r1, r2, r3], [1, 0, 0]);
    // Having just carried, r0 is below 189 * 189.
    if wrapped { [r0 + FOLD, r1, r2, r3] } else { [r0, r1, r2, r3] }
}

/// For sums that are known to fit.
#[inline(always)]
fn sum<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    let (sum, carry) = add(a, b);
    check_bound!(!carry);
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
    let product = u128::from(a) * u128::from(b);
    (product as u64, (product >> 64) as u64)
}

#[cfg(test)]
impl super::conformance::Limbs for Limb64 {
    const RADIX: usize = 64;
    const LARGEST: &[u64] = &[u64::MAX; 4];

    fn from_limbs(limb: impl FnMut(usize) -> u64) -> Self {
        Self(core::array::from_fn(limb))
    }
}
