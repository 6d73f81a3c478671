//! The AVX-512 instructions that the field uses.

use core::arch::x86_64::*;

use crate::field::Word;

register!(Zmm(__m512i): _mm512_add_epi64, _mm512_and_si512, _mm512_or_si512, _mm512_xor_si512);

#[inline(always)]
pub(super) fn splat(value: u64) -> Zmm {
    Zmm(simd!(_mm512_set1_epi64(value as i64)))
}

impl Zmm {
    #[inline(always)]
    pub(super) fn add_low(self, a: Self, b: Self) -> Self {
        Self(simd!(_mm512_madd52lo_epu64(self.0, a.0, b.0)))
    }

    #[inline(always)]
    pub(super) fn add_high(self, a: Self, b: Self) -> Self {
        Self(simd!(_mm512_madd52hi_epu64(self.0, a.0, b.0)))
    }

    #[inline(always)]
    pub(super) fn overflow(self) -> Self {
        self.shr::<52>()
    }

    #[inline(always)]
    pub(super) fn shr<const BITS: u32>(self) -> Self {
        Self(simd!(_mm512_srli_epi64::<BITS>(self.0)))
    }

    #[inline(always)]
    pub(super) fn shl<const BITS: u32>(self) -> Self {
        Self(simd!(_mm512_slli_epi64::<BITS>(self.0)))
    }

    /// Shifts right, filling from `high`.
    #[inline(always)]
    pub(super) fn funnel<const BITS: i32>(self, high: Self) -> Self {
        Self(simd!(_mm512_shrdi_epi64::<BITS>(self.0, high.0)))
    }

    #[inline(always)]
    pub(super) fn negated(self) -> Self {
        Self(simd!(_mm512_sub_epi64(splat(0).0, self.0)))
    }

    /// Whether any lane is above the bound.
    #[inline(always)]
    pub(super) fn exceeds(self, bound: u64) -> bool {
        simd!(_mm512_cmpgt_epu64_mask(self.0, splat(bound).0)) != 0
    }

    /// Two selections from the sixteen lanes of `self` and `other`.
    #[inline(always)]
    pub(super) fn pick(self, other: Self, first: [u64; 8], second: [u64; 8]) -> [Self; 2] {
        let [first, second]: [Self; 2] = bytemuck::cast([first, second]);
        [
            Self(simd!(_mm512_permutex2var_epi64(self.0, first.0, other.0))),
            Self(simd!(_mm512_permutex2var_epi64(self.0, second.0, other.0))),
        ]
    }

    /// Both low halves, and both high halves.
    #[inline(always)]
    pub(super) fn halves(self, other: Self) -> [Self; 2] {
        self.pick(other, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
    }
}

impl Word for Zmm {
    #[inline(always)]
    fn is_zero(self) -> bool {
        !self.exceeds(0)
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        simd!(_mm_prefetch::<_MM_HINT_T1>(address.cast()));
    }
}
