//! What can go wrong on a device.

use std::time::Duration;

/// Why a device was dropped.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The DAG cannot fit.
    #[error("too small: the DAG is {dataset_size} bytes, and it has room for {room}")]
    TooSmall {
        /// The bytes in the DAG.
        dataset_size: u64,
        /// The device's memory less the light cache, or eight of its largest buffers if less.
        room: u64,
    },
    /// The DAG should fit, but the driver would not allocate it.
    #[error("the DAG is {dataset_size} bytes, and too few of its {memory} are free: {cause}")]
    OutOfMemory {
        /// The bytes in the DAG.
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
