#![doc = include_str!("../README.md")]

mod damage;
pub mod encoder;
mod error;
pub mod format;
mod indices;
mod output;
mod read;
mod scheme;
mod shard;
mod storage;
#[cfg(test)]
mod tests;
mod threads;
mod write;

pub use damage::{Damage, Fault};
pub use encoder::{CpuEncoder, Encoder};
pub use error::{Difference, Error, JoinError};
pub use indices::Indices;
pub use output::{Existing, Output};
pub use read::{Place, Plot, Reader, Report, verify_extracted};
pub use scheme::{Layout, Scheme};
pub use shard::Shard;
pub use storage::source::Source;
pub use threads::Cpu;
pub use write::{
    Job, Joined, Progress, Recheck, Repair, Repaired, Stage, Unfinished, Writer, Written, join,
};
