#![doc = include_str!("../README.md")]

mod block;
mod device;
mod epoch;
mod error;
mod keccak;
mod light;
mod seal;
mod search;
mod target;
mod verifier;
mod words;

pub use block::{Block, BlockError, BlockReader, Header, Place, ReadError};
pub use cl_cache::{Ban, Cache};
pub use cl_core::Selection;
pub use device::error::DeviceError;
pub use epoch::{Chain, Epoch, ROW_SIZE};
pub use error::{Error, Rejection};
pub use ethnum::U256;
pub use light::{LightCache, ROWS_PER_HASH};
pub use seal::Seal;
pub use search::{
    DatasetReport, DeviceReport, Goal, Nonces, Outcome, Partial, Progress, Search, Searcher,
    SearcherBuilder,
};
pub use target::Target;
pub use verifier::{Verdict, Verifier, VerifierBuilder};
