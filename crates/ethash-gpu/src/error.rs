//! What can go wrong.

use std::time::Duration;

use crate::{DeviceReport, Epoch, Partial};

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
    /// The epoch is past [`Epoch::LAST`].
    #[error("epoch {0} is past the last that Ethash defines, {last}", last = Epoch::LAST)]
    EpochTooHigh(u64),
    /// The sizes given to [`Epoch::custom`] are not whole items and rows, or are out of range.
    #[error(
        "a light cache of {cache_size} bytes and a dataset of {dataset_size} bytes are not \
         1 to 2^31 - 1 whole items of 64 bytes and rows of 128"
    )]
    InvalidSizes {
        /// The bytes asked for in the light cache.
        cache_size: u64,
        /// The bytes asked for in the dataset.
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

/// Why a device was dropped.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The dataset cannot fit.
    #[error("too small: the dataset is {dataset_size} bytes, and it has room for {room}")]
    TooSmall {
        /// The bytes in the dataset.
        dataset_size: u64,
        /// The device's memory less the light cache, or eight of its largest buffers if less.
        room: u64,
    },
    /// The dataset should fit, but the driver would not allocate it.
    #[error("the dataset is {dataset_size} bytes, and too few of its {memory} are free: {cause}")]
    OutOfMemory {
        /// The bytes in the dataset.
        dataset_size: u64,
        /// The bytes that the device has, in use or not.
        memory: u64,
        /// What the driver said.
        cause: cl_core::Error,
    },
    /// The kernels need work-groups of eight.
    #[error("it cannot run work-groups of 8 items")]
    WorkGroupTooSmall,
    /// The CPU disagrees with the device about the thing named.
    #[error("it got {0} wrong")]
    WrongResult(&'static str),
    /// The device or its driver went silent for the whole timeout.
    #[error("it did not answer for {0:.1?}")]
    Stalled(Duration),
    /// An OpenCL call failed.
    #[error(transparent)]
    OpenCl(cl_core::Error),
}

impl From<cl_core::Error> for DeviceError {
    fn from(error: cl_core::Error) -> Self {
        match error {
            cl_core::Error::Timeout { waited, .. } => Self::Stalled(waited),
            other => Self::OpenCl(other),
        }
    }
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
