//! The light cache, and hashing from it on the CPU.
//!
//! An item is a chain of 256 cache reads, each of which waits for the one before, so the time
//! goes on memory latency. Independent chains therefore advance in step, and the cache lies in
//! huge pages where the system gives them.

use std::sync::Arc;
use std::{array, fmt};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x16};
use memmap2::MmapMut;

use crate::keccak::{keccak_256, keccak_512};
use crate::words::{self, Divisor, FNV_PRIME, Item, fnv};
use crate::{Epoch, Error, Rejection, Target};

const CACHE_ROUNDS: usize = 3;
const PARENTS: u32 = 256;
/// The dataset rows that one hash reads.
pub const ROWS_PER_HASH: u32 = 64;
/// Nonces hashed in step: 16 chains, about as many misses as a core keeps in flight.
pub(crate) const NONCES_IN_STEP: usize = 8;
const HUGE_PAGE: usize = 2 << 20;

/// A nonce with the two results of hashing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    /// The nonce, which is hashed as eight little-endian bytes.
    pub nonce: u64,
    /// The digest of the dataset rows that were read, which a block carries.
    pub mix_digest: [u8; 32],
    /// The final hash, which is compared with the target.
    pub hash: [u8; 32],
}

/// An epoch's light cache, from which any dataset item and so any hash can be worked out.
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

    /// Works out the 64-byte dataset item at `index`.
    pub fn dataset_item(&self, index: u32) -> [u8; 64] {
        words::to_bytes(&self.dataset_rows([index / 2])[0][index as usize % 2])
    }

    /// Hashes one nonce. `header` is the hash of a block header without its seal.
    pub fn hash(&self, header: &[u8; 32], nonce: u64) -> Seal {
        self.hash_in_step(header, [nonce])[0]
    }

    /// Hashes many nonces on the calling thread, several times faster than one by one.
    pub fn hash_many(&self, header: &[u8; 32], nonces: &[u64]) -> Vec<Seal> {
        let (groups, rest) = nonces.as_chunks::<NONCES_IN_STEP>();
        let grouped = groups.iter().flat_map(|&group| self.hash_in_step(header, group));
        grouped.chain(rest.iter().map(|&nonce| self.hash(header, nonce))).collect()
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
        let hash = final_hash(&first_hash(header, nonce), &words::from_bytes(mix_digest));
        if !target.is_met_by(&hash) {
            return Err(Rejection::AboveTarget);
        }
        let seal = self.hash(header, nonce);
        if seal.mix_digest == *mix_digest { Ok(seal) } else { Err(Rejection::WrongMixDigest) }
    }

    fn hash_in_step<const N: usize>(&self, header: &[u8; 32], nonces: [u64; N]) -> [Seal; N] {
        let row_count = Divisor::new(self.epoch.rows);
        let seeds = nonces.map(|nonce| first_hash(header, nonce));
        let mut mixes = seeds.map(|seed| [seed; 2]);
        for access in 0..ROWS_PER_HASH {
            let rows = self.dataset_rows::<N>(array::from_fn(|n| {
                let pick = mixes[n].as_flattened()[access as usize % 32];
                row_count.remainder(fnv(access ^ seeds[n][0], pick))
            }));
            for (mix, row) in mixes.iter_mut().zip(&rows) {
                for (word, &other) in mix.as_flattened_mut().iter_mut().zip(row.as_flattened()) {
                    *word = fnv(*word, other);
                }
            }
        }
        array::from_fn(|n| {
            let fours = mixes[n].as_flattened().as_chunks().0;
            let digest = array::from_fn(|i| {
                let [a, b, c, d] = fours[i];
                fnv(fnv(fnv(a, b), c), d)
            });
            let hash = final_hash(&seeds[n], &digest);
            Seal { nonce: nonces[n], mix_digest: words::to_bytes(&digest), hash }
        })
    }

    pub(crate) fn dataset_rows<const N: usize>(&self, rows: [u32; N]) -> [[Item; 2]; N] {
        let cache = self.items();
        let divisor = Divisor::new(self.epoch.cache_items);
        let indices = rows.map(|row| [2 * row, 2 * row + 1]);
        let mut mixes = indices.map(|pair| {
            pair.map(|index| {
                let mut start = cache[divisor.remainder(index) as usize];
                start[0] ^= index;
                keccak_512(&start)
            })
        });
        dispatch!(Level::new(), simd => mix_parents(simd, cache, divisor, &indices, &mut mixes));
        mixes.map(|pair| pair.map(|mix| keccak_512(&mix)))
    }
}

/// The fewer instructions a step takes, the more reads the CPU sees ahead and overlaps.
#[inline(always)]
fn mix_parents<S: Simd, const N: usize>(
    simd: S,
    cache: &[Item],
    divisor: Divisor,
    indices: &[[u32; 2]; N],
    mixes: &mut [[Item; 2]; N],
) {
    // The word that picks the next parent is also kept outside the mix, so that the next read
    // need not wait for the vector arithmetic and a trip through memory.
    let mut picks = mixes.map(|pair| pair.map(|mix| mix[0]));
    for step in 0..PARENTS {
        let next_word = (step as usize + 1) % 16;
        let chains = mixes.as_flattened_mut().iter_mut().zip(picks.as_flattened_mut());
        for ((mix, pick), index) in chains.zip(indices.as_flattened()) {
            let parent = &cache[divisor.remainder(fnv(index ^ step, *pick)) as usize];
            *pick = fnv(mix[next_word], parent[next_word]);
            let scaled = u32x16::from_slice(simd, mix) * FNV_PRIME;
            (scaled ^ u32x16::from_slice(simd, parent)).store_slice(mix);
        }
    }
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
                std::hint::black_box(items[divisor.remainder(later[0]) as usize][0]);
            }
            let other = &items[divisor.remainder(items[i][0]) as usize];
            previous = keccak_512(&array::from_fn::<_, 16, _>(|w| previous[w] ^ other[w]));
            items[i] = previous;
        }
    }
}

fn first_hash(header: &[u8; 32], nonce: u64) -> Item {
    let nonce = [nonce as u32, (nonce >> 32) as u32];
    keccak_512(&[&words::from_bytes(header)[..], &nonce].concat())
}

fn final_hash(seed: &Item, mix_digest: &[u32; 8]) -> [u8; 32] {
    words::to_bytes(&keccak_256(&[&seed[..], mix_digest].concat()))
}
