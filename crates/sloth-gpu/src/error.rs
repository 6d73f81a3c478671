//! Why a call failed.

use sloth_cpu::BatchError;

/// Why an encoder was not made, or a batch not encoded. The batch is then as it was passed in.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenCLEncodeError {
    /// The pieces have this many bytes, which is no multiple of 4096.
    #[error("{}", BatchError::InvalidPieces(*.0))]
    InvalidPieces(usize),
    /// The IVs have this many bytes, which is no multiple of 32.
    #[error("{}", BatchError::InvalidIVs(*.0))]
    InvalidIVs(usize),
    /// The number of pieces and the number of IVs, which differ.
    #[error("{}", BatchError::InvalidPiecesIVs(*.0, *.1))]
    InvalidPiecesIVs(usize, usize),
    /// A block XOR its feedback is not below the prime, so it has no root.
    #[error("{}", BatchError::DataBiggerThanPrime { piece: *.piece })]
    DataBiggerThanPrime {
        /// The lowest such piece, counted from the start of the batch.
        piece: usize,
    },
    /// The progress callback asked to stop, or the stream was cancelled or closed.
    #[error("the call was cancelled")]
    Cancelled,
    /// A device was named or required, and none was found.
    #[error(transparent)]
    NoDevice(#[from] cl_core::Error),
    /// A GPU was required, and the selection holds only other devices.
    #[error("a GPU is required, but none of the selected OpenCL devices is one")]
    NoGpu,
    /// The call needs a device, and all were dropped: each is listed with its reason.
    #[error("every device failed: {}", .0.join("; "))]
    DevicesFailed(Vec<String>),
    /// The memory budget cannot hold two pieces with their IVs.
    #[error("a memory budget of {bytes} bytes is too small; the least is {least}")]
    BudgetTooSmall {
        /// The budget asked for.
        bytes: usize,
        /// The smallest that works.
        least: usize,
    },
    /// The system refused memory for a stream's buffer.
    #[error("cannot allocate a buffer: {0}")]
    Memory(#[source] std::io::Error),
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(#[source] std::io::Error),
}

impl From<BatchError> for OpenCLEncodeError {
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::InvalidPieces(bytes) => Self::InvalidPieces(bytes),
            BatchError::InvalidIVs(bytes) => Self::InvalidIVs(bytes),
            BatchError::InvalidPiecesIVs(pieces, ivs) => Self::InvalidPiecesIVs(pieces, ivs),
            BatchError::DataBiggerThanPrime { piece } => Self::DataBiggerThanPrime { piece },
        }
    }
}
