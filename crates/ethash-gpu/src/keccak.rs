//! Keccak with its original padding. Every Ethash message is whole lanes within one block, so
//! the permutation is called directly.

use std::array;

use keccak::Keccak;

use crate::words::Item;

#[inline]
pub(crate) fn keccak_256(message: &[u32]) -> [u32; 8] {
    digest(message)
}

#[inline]
pub(crate) fn keccak_512(message: &[u32]) -> Item {
    digest(message)
}

#[inline(always)]
fn digest<const WORDS: usize>(message: &[u32]) -> [u32; WORDS] {
    let rate = 25 - WORDS;
    let (pairs, rest) = message.as_chunks();
    debug_assert!(rest.is_empty() && pairs.len() < rate);

    let mut state = [0; 25];
    for (lane, &[low, high]) in state.iter_mut().zip(pairs) {
        *lane = u64::from(low) | u64::from(high) << 32;
    }
    state[pairs.len()] = 1;
    state[rate - 1] ^= 1 << 63;
    Keccak::new().with_f1600(|permute| permute(&mut state));
    array::from_fn(|i| (state[i / 2] >> (i % 2 * 32)) as u32)
}
