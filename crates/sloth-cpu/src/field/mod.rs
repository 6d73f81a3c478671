//! Arithmetic mod p = 2^256 - 189.
//!
//! Everything generic over [`Field`] is `#[inline(always)]` and puts no field operation in a
//! closure: only then is it compiled with the target features of the entry point that uses it.

#[cfg(test)]
pub(crate) mod conformance;
#[allow(dead_code, reason = "only x86-64 and WebAssembly use it")]
pub(crate) mod limb29;
#[cfg(not(target_family = "wasm"))]
mod limb64;
pub(crate) mod portable;
mod scalar;

use core::ops::{BitOr, BitXor};

use bytemuck::Pod;

use crate::piece::Block;

/// 2^256 mod p: what a carry out of the top bit is worth.
pub(crate) const FOLD: u64 = 189;

/// The most lanes that any field has.
pub(crate) const MAX_LANES: usize = 8;

/// A register with 64 bits for each lane.
pub(crate) trait Word: Pod + BitXor<Output = Self> + BitOr<Output = Self> {
    fn is_zero(self) -> bool;

    /// Turns one block for each lane into their first words, second words and so on.
    fn words_of_blocks(blocks: [Self; 4]) -> [Self; 4];

    /// Undoes [`Self::words_of_blocks`].
    fn blocks_of_words(words: [Self; 4]) -> [Self; 4];

    /// Hints that a cache line is needed soon. The address need not be valid.
    #[inline(always)]
    fn prefetch(_address: *const u8) {}
}

/// One block for each lane, laid out as in memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Blocks<W>(pub(crate) [W; 4]);

/// A `T` at any address.
#[repr(C, packed)]
struct Unaligned<T>(T);

impl<W: Word> Blocks<W> {
    const LANES: usize = size_of::<W>() / 8;

    /// Reads the blocks from `first` on.
    #[inline(always)]
    pub(crate) fn read(blocks: &[Block], first: usize) -> Self {
        // Without optimisation, the safe way is a dozen calls.
        #[allow(unsafe_code)]
        if cfg!(unoptimized) {
            assert!(first < blocks.len() && first + Self::LANES <= blocks.len());
            // SAFETY: these blocks lie in the slice, and any bits of their size are a `Self`.
            return unsafe { (*blocks.as_ptr().wrapping_add(first).cast::<Unaligned<Self>>()).0 };
        }
        Self(bytemuck::pod_read_unaligned(blocks[first..][..Self::LANES].as_flattened()))
    }

    /// Overwrites the blocks from `first` on.
    #[inline(always)]
    pub(crate) fn write(self, blocks: &mut [Block], first: usize) {
        #[allow(unsafe_code)]
        if cfg!(unoptimized) {
            assert!(first < blocks.len() && first + Self::LANES <= blocks.len());
            let target = blocks.as_mut_ptr().wrapping_add(first).cast::<Unaligned<Self>>();
            // SAFETY: these blocks lie in the slice, and `Self` has their size and no padding.
            unsafe { (*target).0 = self };
            return;
        }
        blocks[first..][..Self::LANES].copy_from_slice(self.as_slice());
    }

    #[inline(always)]
    pub(crate) fn as_slice(&self) -> &[Block] {
        bytemuck::cast_slice(&self.0)
    }

    /// A word that is zero only if all the blocks are.
    #[inline(always)]
    pub(crate) fn any_bits(self) -> W {
        self.0[0] | self.0[1] | self.0[2] | self.0[3]
    }
}

impl<W: Word> BitXor for Blocks<W> {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, Self(b): Self) -> Self {
        let a = self.0;
        Self([a[0] ^ b[0], a[1] ^ b[1], a[2] ^ b[2], a[3] ^ b[3]])
    }
}

/// One residue for each lane, held as an integer below 2p. Reduction only ever folds high bits
/// down, so a product is the integer 0 only if a factor is.
pub(crate) trait Field: Copy {
    type Word: Word;

    const LANES: usize = Blocks::<Self::Word>::LANES;

    /// Takes any 256-bit integers, unreduced.
    fn unpack(blocks: Blocks<Self::Word>) -> Self;

    /// The residues below p, negated in the lanes where `negate` is all ones. Those lanes must not
    /// hold the integer 0.
    ///
    /// For v in 1..=p, p - v is the complement of v + 188, so negation needs no borrows.
    fn pack(self, negate: Self::Word) -> Blocks<Self::Word>;

    /// All ones in the lanes that hold an odd integer.
    fn odd(self) -> Self::Word;

    /// True if a freshly unpacked lane is p or more, and almost never otherwise.
    fn may_reach_p(self) -> bool;

    fn mul(self, other: Self) -> Self;

    fn square(self) -> Self;
}

/// The first of the blocks that is p or more.
#[cold]
pub(crate) fn first_not_below_p(blocks: &[Block]) -> Option<usize> {
    blocks.iter().position(|[low, high @ ..]| *high == [0xff; 31] && u64::from(*low) + FOLD > 0xff)
}
