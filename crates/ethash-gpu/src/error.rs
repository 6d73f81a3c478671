//! What can go wrong.

use crate::{DeviceReport, Partial};

pub(crate) const LAST_EPOCH: u64 = 32_640;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The block is past [`Chain::last_block`](crate::Chain::last_block).
    #[error("block {block} is past the last supported block of this chain, {last}")]
    BlockTooHigh {
        /// The block asked for.
        block: u64,
        /// The highest that is accepted.
        last: u64,
    },
    /// The epoch is past [`Epoch::LAST`](crate::Epoch::LAST).
    #[error("epoch {0} is past the last that Ethash defines, {LAST_EPOCH}")]
    EpochTooHigh(u64),
    /// The sizes given to [`Epoch::custom`](crate::Epoch::custom) are not whole items and rows, or are out of range.
    #[error(
        "a light cache of {cache_size} bytes and a DAG of {dataset_size} bytes are not \
         1 to 2^31 - 1 whole items of 64 bytes and rows of 128"
    )]
    InvalidSizes {
        /// The bytes asked for in the light cache.
        cache_size: u64,
        /// The bytes asked for in the DAG.
        dataset_size: u64,
    },
    /// No target belongs to a difficulty of zero.
    #[error("the difficulty must be at least 1")]
    ZeroDifficulty,
    /// The system refused the memory for a light cache.
    #[error("not enough memory for a light cache of {size} bytes")]
    OutOfMemory {
        /// The bytes in the cache.
        size: u64,
    },
    /// The selection gives no device.
    #[error(transparent)]
    Devices(cl_core::Error),
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    /// Every device failed before the call was complete.
    #[error("no device is left{}", failures(.devices))]
    NoDeviceLeft {
        /// Each device, with its failure.
        devices: Vec<DeviceReport>,
        /// What a search had done by then.
        partial: Partial,
    },
}

fn failures(devices: &[DeviceReport]) -> String {
    let line = |device: &DeviceReport| Some(format!("; {device}: {}", device.failure.as_ref()?));
    devices.iter().filter_map(line).collect()
}

/// Why a proof of work is invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// The hash that follows from the nonce and the given mix digest misses the target.
    #[error("the hash is above the target")]
    AboveTarget,
    /// The mix digest is not the one that the header and nonce give.
    #[error("the mix digest does not belong to this header and nonce")]
    WrongMixDigest,
}
