//! The AVX2 instructions that the 29-bit field uses.

use core::arch::x86_64::*;

use crate::field::Word;
use crate::field::limb29::Lanes;

register!(Ymm(__m256i): _mm256_add_epi64, _mm256_and_si256, _mm256_or_si256, _mm256_xor_si256);
vpmuludq!(__m256i, ymm_reg, "avx2");

/// Turns four blocks into their first words, second words and so on, and back.
#[inline(always)]
fn transpose([Ymm(a), Ymm(b), Ymm(c), Ymm(d)]: [Ymm; 4]) -> [Ymm; 4] {
    simd!({
        let (ab_even, ab_odd) = (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
        let (cd_even, cd_odd) = (_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d));
        [
            Ymm(_mm256_permute2x128_si256::<0x20>(ab_even, cd_even)),
            Ymm(_mm256_permute2x128_si256::<0x20>(ab_odd, cd_odd)),
            Ymm(_mm256_permute2x128_si256::<0x31>(ab_even, cd_even)),
            Ymm(_mm256_permute2x128_si256::<0x31>(ab_odd, cd_odd)),
        ]
    })
}

impl Lanes for Ymm {
    #[inline(always)]
    fn splat(value: u64) -> Self {
        Self(simd!(_mm256_set1_epi64x(value as i64)))
    }

    #[inline(always)]
    fn low_half_times(self, other: Self) -> Self {
        Self(simd!(vpmuludq(self.0, other.0)))
    }

    #[inline(always)]
    fn shr(self, bits: usize) -> Self {
        Self(simd!(_mm256_srlv_epi64(self.0, Self::splat(bits as u64).0)))
    }

    #[inline(always)]
    fn shl(self, bits: usize) -> Self {
        Self(simd!(_mm256_sllv_epi64(self.0, Self::splat(bits as u64).0)))
    }

    #[inline(always)]
    fn negated(self) -> Self {
        Self(simd!(_mm256_sub_epi64(Self::splat(0).0, self.0)))
    }

    #[inline(always)]
    fn has_any(self, bits: u64) -> bool {
        simd!(_mm256_testz_si256(self.0, Self::splat(bits).0)) == 0
    }
}

impl Word for Ymm {
    #[inline(always)]
    fn is_zero(self) -> bool {
        !self.has_any(!0)
    }

    #[inline(always)]
    fn words_of_blocks(blocks: [Self; 4]) -> [Self; 4] {
        transpose(blocks)
    }

    #[inline(always)]
    fn blocks_of_words(words: [Self; 4]) -> [Self; 4] {
        transpose(words)
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        simd!(_mm_prefetch::<_MM_HINT_T1>(address.cast()));
    }
}
