//! The AVX-512 instructions that the field uses.

use core::arch::x86_64::*;

use crate::field::Word;

register!(Zmm(__m512i): _mm512_add_epi64, _mm512_and_si512, _mm512_or_si512, _mm512_xor_si512);

#[inline(always)]
pub(super) fn splat(value: u64) -> Zmm {
    Zmm(simd!(_mm512_set1_epi64(value as i64)))
}

/// Of four blocks, the first and second words, and the third and fourth. It also undoes that.
const PAIRS: [[u64; 8]; 2] = [[0, 4, 8, 12, 1, 5, 9, 13], [2, 6, 10, 14, 3, 7, 11, 15]];
/// Both low halves, and both high halves.
const HALVES: [[u64; 8]; 2] = [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]];

/// Turns eight blocks into their first words, second words and so on.
#[inline(always)]
pub(super) fn words_of_blocks([a, b, c, d]: [Zmm; 4]) -> [Zmm; 4] {
    let ([ab_low, ab_high], [cd_low, cd_high]) = (pick(a, b, PAIRS), pick(c, d, PAIRS));
    bytemuck::cast([pick(ab_low, cd_low, HALVES), pick(ab_high, cd_high, HALVES)])
}

/// Undoes [`words_of_blocks`].
#[inline(always)]
pub(super) fn blocks_of_words([w0, w1, w2, w3]: [Zmm; 4]) -> [Zmm; 4] {
    let ([ab_low, cd_low], [ab_high, cd_high]) = (pick(w0, w1, HALVES), pick(w2, w3, HALVES));
    bytemuck::cast([pick(ab_low, ab_high, PAIRS), pick(cd_low, cd_high, PAIRS)])
}

/// Two selections from sixteen lanes.
#[inline(always)]
fn pick(a: Zmm, b: Zmm, lanes: [[u64; 8]; 2]) -> [Zmm; 2] {
    let [first, second]: [Zmm; 2] = bytemuck::cast(lanes);
    [
        Zmm(simd!(_mm512_permutex2var_epi64(a.0, first.0, b.0))),
        Zmm(simd!(_mm512_permutex2var_epi64(a.0, second.0, b.0))),
    ]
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

    /// Adds `addend` in the lanes where `value` is above `bound`.
    #[inline(always)]
    pub(super) fn add_where_above(self, addend: u64, value: Self, bound: u64) -> Self {
        let above = simd!(_mm512_cmpgt_epu64_mask(value.0, splat(bound).0));
        Self(simd!(_mm512_mask_add_epi64(self.0, above, self.0, splat(addend).0)))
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
