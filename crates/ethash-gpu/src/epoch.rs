//! Which seed and sizes belong to a block.

use std::ops::Range;

use crate::error::{Error, LAST_EPOCH};
use crate::keccak::keccak_256;

/// The bytes in an item of the light cache or the DAG.
pub(crate) const ITEM_SIZE: u64 = 64;
/// The bytes in a row of the DAG: two items, which a hash reads together.
pub const ROW_SIZE: u64 = 128;

const EPOCH_LENGTH: u64 = 30_000;
/// From this block on, ECIP-1099 doubles the length of Ethereum Classic's epochs.
const ECIP_1099_BLOCK: u64 = 11_700_000;
/// The last epoch that a block may be in: its light cache is 285 MB and takes seconds to build.
const LAST_BLOCK_EPOCH: u64 = 2047;
/// Items are numbered with 32 bits.
const MAX_ITEMS: u64 = u32::MAX as u64;

/// A schedule of epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Chain {
    /// Ethereum: 30,000 blocks an epoch.
    #[default]
    Ethereum,
    /// Ethereum Classic: 60,000 blocks an epoch from block 11,700,000 (ECIP-1099).
    EthereumClassic,
}

impl Chain {
    /// The highest block that [`Epoch::of_block`] accepts: the end of epoch 2047.
    pub fn last_block(self) -> u64 {
        (LAST_BLOCK_EPOCH + 1) * self.epoch_length(u64::MAX) - 1
    }

    /// The first block after the merge, from which the chain has no proof of work.
    pub fn merge_block(self) -> Option<u64> {
        match self {
            Self::Ethereum => Some(15_537_394),
            Self::EthereumClassic => None,
        }
    }

    /// The chain that this one is not.
    pub fn other(self) -> Self {
        match self {
            Self::Ethereum => Self::EthereumClassic,
            Self::EthereumClassic => Self::Ethereum,
        }
    }

    /// Whether both chains accept `block` and give it different epochs, as they do from ECIP-1099.
    pub fn differ_at(block: u64) -> bool {
        (ECIP_1099_BLOCK..=Self::Ethereum.last_block()).contains(&block)
    }

    /// The blocks that share an epoch with `block`, which is at most [`Self::last_block`].
    pub(crate) fn epoch_blocks(self, block: u64) -> Range<u64> {
        let length = self.epoch_length(block);
        let start = block - block % length;
        start..start + length
    }

    fn epoch_length(self, block: u64) -> u64 {
        match self {
            Self::EthereumClassic if block >= ECIP_1099_BLOCK => 2 * EPOCH_LENGTH,
            _ => EPOCH_LENGTH,
        }
    }
}

/// The seed and sizes that determine a light cache and a DAG.
///
/// An epoch's number does not identify it: Ethereum Classic has two epochs 200.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    number: u64,
    seed: [u8; 32],
    pub(crate) cache_items: u32,
    pub(crate) rows: u32,
}

impl Epoch {
    /// The last epoch that Ethash defines: after it, item numbers do not fit in 32 bits.
    pub const LAST: u64 = LAST_EPOCH;

    /// The epoch of a block, up to [`Chain::last_block`].
    pub fn of_block(chain: Chain, block: u64) -> Result<Self, Error> {
        if block > chain.last_block() {
            return Err(Error::BlockTooHigh { block, last: chain.last_block() });
        }
        let length = chain.epoch_length(block);
        let number = block / length;
        Ok(Self::scheduled(number, number * length / EPOCH_LENGTH))
    }

    /// Ethereum's epoch `number`, up to [`Epoch::LAST`]. The light cache of that one is 4 GiB, so
    /// give untrusted numbers to [`Epoch::of_block`] instead.
    pub fn numbered(number: u64) -> Result<Self, Error> {
        if number > Self::LAST {
            return Err(Error::EpochTooHigh(number));
        }
        Ok(Self::scheduled(number, number))
    }

    /// An epoch of no chain, numbered 0, for tests and experiments. The sizes are in bytes: whole
    /// 64-byte items for the cache and whole 128-byte rows for the DAG, fewer than 2^31 of
    /// either.
    pub fn custom(seed: [u8; 32], cache_size: u64, dataset_size: u64) -> Result<Self, Error> {
        let count = |size: u64, unit: u64| {
            let valid = size.is_multiple_of(unit) && (1..=MAX_ITEMS / 2).contains(&(size / unit));
            let error = Error::InvalidSizes { cache_size, dataset_size };
            valid.then_some((size / unit) as u32).ok_or(error)
        };
        let cache_items = count(cache_size, ITEM_SIZE)?;
        Ok(Self { number: 0, seed, cache_items, rows: count(dataset_size, ROW_SIZE)? })
    }

    fn scheduled(number: u64, seed_rounds: u64) -> Self {
        let seed = (0..seed_rounds).fold([0; 8], |seed, _| keccak_256(&seed));
        Self {
            number,
            seed: crate::words::to_bytes(&seed),
            cache_items: prime_below(((1 << 24) + (number << 17)) / ITEM_SIZE),
            rows: prime_below(((1 << 30) + (number << 23)) / ROW_SIZE),
        }
    }

    /// The number that sets the sizes.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The seed of the light cache.
    pub fn seed(&self) -> [u8; 32] {
        self.seed
    }

    /// The bytes in the light cache.
    pub fn cache_size(&self) -> u64 {
        u64::from(self.cache_items) * ITEM_SIZE
    }

    /// The bytes in the DAG.
    pub fn dataset_size(&self) -> u64 {
        u64::from(self.rows) * ROW_SIZE
    }
}

/// `limit` is even, and from 2^18 to 2^31.
fn prime_below(limit: u64) -> u32 {
    let mut odd = (limit - 1) as u32;
    while (3..=odd.isqrt()).step_by(2).any(|factor| odd.is_multiple_of(factor)) {
        odd -= 2;
    }
    odd
}
