//! The permutation of one block, and its inverse, over any field.

use bytemuck::Zeroable;

use crate::field::{Blocks, Field, MAX_LANES, first_not_below_p};
use crate::piece::{Block, IV_SIZE};

/// An addition chain for (p + 1) / 4, which in binary is 248 ones and then 010001.
///
/// Each step squares so many times, then multiplies by an earlier result: 0 is x, and n is what
/// step n gave. Going through x^17 makes it serve for both the run of ones and the last six bits.
const CHAIN: [(u8, usize); 11] = [
    (4, 0),  // 1: x^17
    (1, 1),  // 2: x^51
    (2, 2),  // 3: x^255, or 8 ones
    (8, 3),  // 4: 16 ones
    (8, 3),  // 5: 24
    (24, 5), // 6: 48
    (48, 6), // 7: 96
    (96, 7), // 8: 192
    (48, 6), // 9: 240
    (8, 3),  // 10: 248
    (6, 1),
];

/// Replaces blocks below p by their roots. The `N` vectors are independent, so the processor
/// works on one while another waits for its carries.
#[inline(always)]
pub(crate) fn roots<F: Field, const N: usize>(blocks: &mut [Blocks<F::Word>; N]) {
    const { assert!(N <= 3, "the squaring loop is unrolled for three vectors") };
    let mut power = [F::unpack(blocks[0]); N];
    for i in 1..N {
        power[i] = F::unpack(blocks[i]);
    }
    let mut earlier = [power; CHAIN.len()];
    for (step, &(squarings, factor)) in CHAIN.iter().enumerate() {
        earlier[step] = power;
        for_range!(_squaring in 0..squarings as usize => {
            unroll!(vector in [0, 1, 2] {
                if vector < N {
                    power[vector] = power[vector].square();
                }
            });
        });
        for (power, factor) in power.iter_mut().zip(&earlier[factor]) {
            *power = power.mul(*factor);
        }
    }
    for (x, r) in blocks.iter_mut().zip(power) {
        // r * r is x or p - x, which differ in parity. In the first case the root must be even and
        // in the second odd, so r is the wrong one when the three parities do not cancel.
        let positive = F::Word::zeroed();
        let negate = F::unpack(*x ^ r.square().pack(positive) ^ r.pack(positive)).odd();
        *x = r.pack(negate);
    }
}

/// Undoes [`roots`] for `N` vectors of blocks of any value.
///
/// Unpacking, squaring and packing are each a long chain of dependent instructions. With a short
/// loop for each, the processor has several vectors' chains in view at once.
pub(crate) struct Squares<F: Field, const N: usize> {
    values: [F; N],
    odd: [F::Word; N],
    /// Whether all blocks so far were below p, as those that `roots` gives are.
    pub(crate) all_below_p: bool,
}

impl<F: Field, const N: usize> Squares<F, N> {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        let zero = F::unpack(Blocks::read(&[[0; IV_SIZE]; MAX_LANES], 0));
        Self { values: [zero; N], odd: [F::Word::zeroed(); N], all_below_p: true }
    }

    /// Squares the blocks from `first` on. `meanwhile` is called with each vector's number.
    #[inline(always)]
    pub(crate) fn compute(&mut self, blocks: &[Block], first: usize, meanwhile: impl Fn(usize)) {
        for_range!(vector in 0..N => {
            let i = first + vector * F::LANES;
            self.values[vector] = F::unpack(Blocks::read(blocks, i));
            if self.values[vector].may_reach_p() {
                self.all_below_p &= first_not_below_p(&blocks[i..i + F::LANES]).is_none();
            }
        });
        for_range!(vector in 0..N => {
            meanwhile(vector);
            self.odd[vector] = self.values[vector].odd();
            self.values[vector] = self.values[vector].square();
        });
    }

    /// The squares of one vector, negated where the block was odd.
    #[inline(always)]
    pub(crate) fn get(&self, vector: usize) -> Blocks<F::Word> {
        self.values[vector].pack(self.odd[vector])
    }
}
