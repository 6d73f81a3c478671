//! The AVX2 instructions that the field uses.

use core::arch::asm;
use core::arch::x86_64::*;

use crate::field::Word;

register!(Ymm(__m256i): _mm256_add_epi64, _mm256_and_si256, _mm256_or_si256, _mm256_xor_si256);

#[inline(always)]
pub(super) fn splat(value: u64) -> Ymm {
    Ymm(simd!(_mm256_set1_epi64x(value as i64)))
}

/// Turns four blocks into their first words, second words and so on, and back.
#[inline(always)]
pub(super) fn transpose([Ymm(a), Ymm(b), Ymm(c), Ymm(d)]: [Ymm; 4]) -> [Ymm; 4] {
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

/// LLVM models `_mm256_mul_epu32` as a masked 64-bit product. Across a loop it drops masks that it
/// can prove needless, and then pays for the wide product with three multiplications.
#[inline]
#[target_feature(enable = "avx2")]
fn vpmuludq(a: __m256i, b: __m256i) -> __m256i {
    let product;
    // SAFETY: an AVX2 instruction that touches only its operands.
    unsafe {
        asm!(
            "vpmuludq {}, {}, {}",
            lateout(ymm_reg) product,
            in(ymm_reg) a,
            in(ymm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    product
}

impl Ymm {
    /// The 64-bit products of the lanes' low 32 bits.
    #[inline(always)]
    pub(super) fn times(self, other: Self) -> Self {
        Self(simd!(vpmuludq(self.0, other.0)))
    }

    #[inline(always)]
    pub(super) fn shr(self, bits: usize) -> Self {
        Self(simd!(_mm256_srlv_epi64(self.0, splat(bits as u64).0)))
    }

    #[inline(always)]
    pub(super) fn shl(self, bits: usize) -> Self {
        Self(simd!(_mm256_sllv_epi64(self.0, splat(bits as u64).0)))
    }

    #[inline(always)]
    pub(super) fn negated(self) -> Self {
        Self(simd!(_mm256_sub_epi64(splat(0).0, self.0)))
    }

    /// Whether any lane has any of these bits.
    #[inline(always)]
    pub(super) fn has_any(self, bits: u64) -> bool {
        simd!(_mm256_testz_si256(self.0, splat(bits).0)) == 0
    }
}

impl Word for Ymm {
    #[inline(always)]
    fn is_zero(self) -> bool {
        !self.has_any(!0)
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        simd!(_mm_prefetch::<_MM_HINT_T1>(address.cast()));
    }
}
