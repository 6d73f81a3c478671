//! Four 64-bit limbs in plain Rust. Any 256-bit integer is a valid element.

use super::{Blocks, FOLD, Field, Word};
use crate::backend::Routines;
use crate::permutation::{decode, encode, verify};

pub(crate) static ROUTINES: Routines = Routines {
    width: 1,
    lanes: 2,
    encode_vectors: &[encode::<Portable, 1>, encode::<Portable, 2>],
    encode_single: encode::<Portable, 1>,
    singles: 1,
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
        if self.may_reach_p() && add_small(self.0, FOLD - (negate & 1)).1 {
            addend += FOLD;
        }
        Blocks(add_small(self.0, addend).0.map(|limb| (limb ^ negate).to_le()))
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

    #[inline(always)]
    fn square(self) -> Self {
        let a = self.0;
        let mut wide = [0; 8];
        for i in 0..3 {
            let mut carry = 0;
            for j in i + 1..4 {
                (wide[i + j], carry) = mul_add(a[i], a[j], wide[i + j], carry);
            }
            wide[i + 4] = carry;
        }
        let mut carry = false;
        for limb in &mut wide[1..] {
            (*limb, carry) = add_carry(*limb, *limb, carry);
        }
        for i in 0..4 {
            let (low, high) = mul_add(a[i], a[i], 0, 0);
            (wide[2 * i], carry) = add_carry(wide[2 * i], low, carry);
            (wide[2 * i + 1], carry) = add_carry(wide[2 * i + 1], high, carry);
        }
        reduce(wide)
    }
}

#[inline(always)]
fn reduce(wide: [u64; 8]) -> Portable {
    let mut limbs = [0; 4];
    let mut top = 0;
    for i in 0..4 {
        (limbs[i], top) = mul_add(wide[i + 4], FOLD, wide[i], top);
    }
    debug_assert!(top <= FOLD);
    let (low, carry) = limbs[0].overflowing_add(top * FOLD);
    if carry {
        return Portable(fold_with_carry(limbs[0], limbs[1], limbs[2], limbs[3], top * FOLD));
    }
    Portable([low, limbs[1], limbs[2], limbs[3]])
}

/// Taken once in 2^49 products. As a branch, it keeps the upper limbs off the critical path.
#[cold]
fn fold_with_carry(a: u64, b: u64, c: u64, d: u64, addend: u64) -> [u64; 4] {
    let (mut limbs, wrapped) = add_small([a, b, c, d], addend);
    // A sum that wrapped is less than the addend, so this cannot carry.
    limbs[0] += u64::from(wrapped) * FOLD;
    limbs
}

#[inline(always)]
fn add_small(mut limbs: [u64; 4], addend: u64) -> ([u64; 4], bool) {
    let mut carry;
    (limbs[0], carry) = limbs[0].overflowing_add(addend);
    for limb in &mut limbs[1..] {
        (*limb, carry) = add_carry(*limb, 0, carry);
    }
    (limbs, carry)
}

#[inline(always)]
fn add_carry(a: u64, b: u64, carry: bool) -> (u64, bool) {
    let (sum, first) = a.overflowing_add(b);
    let (sum, second) = sum.overflowing_add(u64::from(carry));
    (sum, first | second)
}

/// The low and high halves of `a * b + c + d`.
#[inline(always)]
fn mul_add(a: u64, b: u64, c: u64, d: u64) -> (u64, u64) {
    let sum = u128::from(a) * u128::from(b) + u128::from(c) + u128::from(d);
    (sum as u64, (sum >> 64) as u64)
}
