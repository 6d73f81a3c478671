//! The light cache, and hashing from it on the CPU.
//!
//! A DAG item takes 256 reads of the cache, each of which waits for the one before, so the time
//! goes on memory latency. Many items therefore advance in step, each prefetching its next read,
//! and the cache lies in huge pages where the system gives them.

use std::sync::Arc;
use std::{array, fmt};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x16};
use memmap2::MmapMut;

use crate::keccak::{keccak_256, keccak_512};
use crate::words::{self, Divisor, FNV_PRIME, Item, fnv};
use crate::{Epoch, Error, Rejection, Seal, Target};

const CACHE_ROUNDS: usize = 3;
const PARENTS: u32 = 256;
/// The DAG rows that one hash reads.
pub const ROWS_PER_HASH: u32 = 64;
/// Two items each. Fewer leave the prefetches too little time, and more overflow the L1 cache.
pub(crate) const NONCES_IN_STEP: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// An epoch's light cache, from which any DAG item and so any hash can be worked out.
/// Clones share the memory.
#[derive(Clone)]
pub struct LightCache {
    epoch: Epoch,
    memory: Arc<MmapMut>,
}

impl LightCache {
    /// Builds the cache: four Keccaks an item, one after another, so about a second at epoch 400.
    pub fn new(epoch: Epoch) -> Result<Self, Error> {
        let size = epoch.cache_size();
        let mut memory = usize::try_from(size)
            .ok()
            // Linux aligns a mapping to huge pages only if it is a whole number of them.
            .and_then(|size| size.checked_next_multiple_of(HUGE_PAGE))
            .and_then(|size| MmapMut::map_anon(size).ok())
            .ok_or(Error::OutOfMemory { size })?;
        // Only a hint: without huge pages the cache is the same, and slower.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        fill(bytemuck::cast_slice_mut(&mut memory[..size as usize]), &epoch.seed());
        Ok(Self { epoch, memory: Arc::new(memory) })
    }

    /// The epoch that it was built for.
    pub fn epoch(&self) -> &Epoch {
        &self.epoch
    }

    /// The cache as the specification has it: items of 16 words.
    pub fn items(&self) -> &[[u32; 16]] {
        bytemuck::cast_slice(&self.memory[..self.epoch.cache_size() as usize])
    }

    /// Works out the 64-byte DAG item at `index`.
    pub fn dataset_item(&self, index: u32) -> [u8; 64] {
        words::to_bytes(&self.dag_items(&[index])[0])
    }

    /// Hashes one nonce. `header` is a block's [seal hash](crate::Header::seal_hash).
    pub fn hash(&self, header: &[u8; 32], nonce: u64) -> Seal {
        self.hash_in_step(&[(*header, nonce)])[0]
    }

    /// Hashes many nonces on the calling thread, several times faster than one by one.
    pub fn hash_many(&self, header: &[u8; 32], nonces: &[u64]) -> Vec<Seal> {
        let inputs: Vec<_> = nonces.iter().map(|&nonce| (*header, nonce)).collect();
        inputs.chunks(NONCES_IN_STEP).flat_map(|group| self.hash_in_step(group)).collect()
    }

    /// Checks a block's proof of work.
    ///
    /// The target is checked first, with two Keccaks, so a forgery that took no work to make
    /// takes next to none to reject.
    pub fn verify(
        &self,
        header: &[u8; 32],
        nonce: u64,
        mix_digest: &[u8; 32],
        target: Target,
    ) -> Result<Seal, Rejection> {
        if !target.is_met_by(&claimed_hash(header, nonce, mix_digest)) {
            return Err(Rejection::AboveTarget);
        }
        let seal = self.hash(header, nonce);
        if seal.mix_digest == *mix_digest { Ok(seal) } else { Err(Rejection::WrongMixDigest) }
    }

    /// Hashes pairs of a seal hash and a nonce. It is fastest with [`NONCES_IN_STEP`] of them.
    pub(crate) fn hash_in_step(&self, inputs: &[([u8; 32], u64)]) -> Vec<Seal> {
        let row_count = Divisor::new(self.epoch.rows);
        let seeds: Vec<_> =
            inputs.iter().map(|(header, nonce)| first_hash(header, *nonce)).collect();
        let mut mixes: Vec<[Item; 2]> = seeds.iter().map(|&seed| [seed; 2]).collect();
        let mut indices = Vec::new();
        for access in 0..ROWS_PER_HASH {
            indices.clear();
            for (mix, seed) in mixes.iter().zip(&seeds) {
                let pick = mix.as_flattened()[access as usize % 32];
                let row = row_count.remainder(fnv(access ^ seed[0], pick));
                indices.extend([2 * row, 2 * row + 1]);
            }
            let items = self.dag_items(&indices);
            let mix_words = mixes.as_flattened_mut().as_flattened_mut();
            for (word, &other) in mix_words.iter_mut().zip(items.as_flattened()) {
                *word = fnv(*word, other);
            }
        }
        let seal = |n: usize| {
            let digest = compress(&mixes[n]);
            let hash = final_hash(&seeds[n], &digest);
            Seal { nonce: inputs[n].1, mix_digest: words::to_bytes(&digest), hash }
        };
        (0..inputs.len()).map(seal).collect()
    }

    pub(crate) fn dag_row(&self, row: u32) -> [Item; 2] {
        let items = self.dag_items(&[2 * row, 2 * row + 1]);
        [items[0], items[1]]
    }

    fn dag_items(&self, indices: &[u32]) -> Vec<Item> {
        let (cache, divisor) = (self.items(), Divisor::new(self.epoch.cache_items));
        let begin = |&index: &u32| {
            let mut start = cache[divisor.remainder(index) as usize];
            start[0] ^= index;
            let mix = keccak_512(&start);
            PendingItem { mix, index, parent: divisor.remainder(fnv(index, mix[0])) }
        };
        let mut pending: Vec<_> = indices.iter().map(begin).collect();
        dispatch!(Level::new(), simd => mix_parents(simd, cache, divisor, &mut pending));
        pending.iter().map(|item| keccak_512(&item.mix)).collect()
    }
}

/// A DAG item that is being worked out.
struct PendingItem {
    mix: Item,
    index: u32,
    /// The cache item to mix in next.
    parent: u32,
}

#[inline(always)]
fn mix_parents<S: Simd>(simd: S, cache: &[Item], divisor: Divisor, pending: &mut [PendingItem]) {
    for next_step in 1..=PARENTS {
        let word = next_step as usize % 16;
        for item in pending.iter_mut() {
            let parent = &cache[item.parent as usize];
            // The one word that picks the next parent is also mixed as a scalar, so that the read
            // need not wait for the vector arithmetic.
            let pick = fnv(item.mix[word], parent[word]);
            item.parent = divisor.remainder(fnv(item.index ^ next_step, pick));
            prefetch(&cache[item.parent as usize]);
            let scaled = u32x16::from_slice(simd, &item.mix) * FNV_PRIME;
            (scaled ^ u32x16::from_slice(simd, parent)).store_slice(&mut item.mix);
        }
    }
}

/// Starts loading `item` into the CPU's cache. Stable Rust has no portable call for it.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
fn prefetch(item: &Item) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it changes no memory.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(item.as_ptr().cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every AArch64 CPU has the instruction, and it changes no memory or register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) item, options(nostack, readonly, preserves_flags));
    }
}

/// Folds each four words of a mix into one word of its digest.
fn compress(mix: &[Item; 2]) -> [u32; 8] {
    let fours = mix.as_flattened().as_chunks().0;
    array::from_fn(|i| {
        let [a, b, c, d] = fours[i];
        fnv(fnv(fnv(a, b), c), d)
    })
}

impl fmt::Debug for LightCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LightCache").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}

fn fill(items: &mut [Item], seed: &[u8; 32]) {
    let count = items.len();
    let divisor = Divisor::new(count as u32);
    items[0] = keccak_512(&words::from_bytes(seed));
    for i in 1..count {
        items[i] = keccak_512(&items[i - 1]);
    }
    let mut previous = items[count - 1];
    for _ in 0..CACHE_ROUNDS {
        for i in 0..count {
            // Starts the miss for a later step, to overlap it with the Keccaks before that.
            if let Some(later) = items.get(i + 2) {
                prefetch(&items[divisor.remainder(later[0]) as usize]);
            }
            let other = &items[divisor.remainder(items[i][0]) as usize];
            previous = keccak_512(&array::from_fn::<_, 16, _>(|w| previous[w] ^ other[w]));
            items[i] = previous;
        }
    }
}

/// The final hash that follows if `mix_digest` is right. It needs no light cache.
pub(crate) fn claimed_hash(header: &[u8; 32], nonce: u64, mix_digest: &[u8; 32]) -> [u8; 32] {
    final_hash(&first_hash(header, nonce), &words::from_bytes(mix_digest))
}

fn first_hash(header: &[u8; 32], nonce: u64) -> Item {
    let nonce = [nonce as u32, (nonce >> 32) as u32];
    keccak_512(&[&words::from_bytes(header)[..], &nonce].concat())
}

fn final_hash(seed: &Item, mix_digest: &[u32; 8]) -> [u8; 32] {
    words::to_bytes(&keccak_256(&[&seed[..], mix_digest].concat()))
}
