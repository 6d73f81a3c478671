//! The instructions of AVX-512F, which every AVX-512 CPU has.

use core::arch::x86_64::*;

use crate::field::Word;
use crate::field::limb29::Lanes;

register!(Zmm(__m512i): _mm512_add_epi64, _mm512_and_si512, _mm512_or_si512, _mm512_xor_si512);
vpmuludq!(__m512i, zmm_reg, "avx512f");

/// Of four blocks, the first and second words, and the third and fourth. It also undoes that.
const PAIRS: [[u64; 8]; 2] = [[0, 4, 8, 12, 1, 5, 9, 13], [2, 6, 10, 14, 3, 7, 11, 15]];
/// Both low halves, and both high halves.
const HALVES: [[u64; 8]; 2] = [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]];

/// Two selections from sixteen lanes.
#[inline(always)]
fn pick(a: Zmm, b: Zmm, lanes: [[u64; 8]; 2]) -> [Zmm; 2] {
    let [first, second]: [Zmm; 2] = bytemuck::cast(lanes);
    [
        Zmm(simd!(_mm512_permutex2var_epi64(a.0, first.0, b.0))),
        Zmm(simd!(_mm512_permutex2var_epi64(a.0, second.0, b.0))),
    ]
}

impl Lanes for Zmm {
    #[inline(always)]
    fn splat(value: u64) -> Self {
        Self(simd!(_mm512_set1_epi64(value as i64)))
    }

    #[inline(always)]
    fn low_half_times(self, other: Self) -> Self {
        Self(simd!(vpmuludq(self.0, other.0)))
    }

    #[inline(always)]
    fn shr(self, bits: usize) -> Self {
        Self(simd!(_mm512_srlv_epi64(self.0, Self::splat(bits as u64).0)))
    }

    #[inline(always)]
    fn shl(self, bits: usize) -> Self {
        Self(simd!(_mm512_sllv_epi64(self.0, Self::splat(bits as u64).0)))
    }

    #[inline(always)]
    fn negated(self) -> Self {
        Self(simd!(_mm512_sub_epi64(Self::splat(0).0, self.0)))
    }

    #[inline(always)]
    fn has_any(self, bits: u64) -> bool {
        simd!(_mm512_test_epi64_mask(self.0, Self::splat(bits).0)) != 0
    }
}

impl Word for Zmm {
    #[inline(always)]
    fn is_zero(self) -> bool {
        !self.has_any(!0)
    }

    #[inline(always)]
    fn words_of_blocks([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        let ([ab_low, ab_high], [cd_low, cd_high]) = (pick(a, b, PAIRS), pick(c, d, PAIRS));
        bytemuck::cast([pick(ab_low, cd_low, HALVES), pick(ab_high, cd_high, HALVES)])
    }

    #[inline(always)]
    fn blocks_of_words([w0, w1, w2, w3]: [Self; 4]) -> [Self; 4] {
        let ([ab_low, cd_low], [ab_high, cd_high]) = (pick(w0, w1, HALVES), pick(w2, w3, HALVES));
        bytemuck::cast([pick(ab_low, ab_high, PAIRS), pick(cd_low, cd_high, PAIRS)])
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        simd!(_mm_prefetch::<_MM_HINT_T1>(address.cast()));
    }
}
