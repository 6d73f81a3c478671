#![doc = include_str!("../README.md")]

mod builder;
mod encoder;
mod error;
mod health;
mod ledger;
mod opencl;
mod pages;
mod policy;
mod report;
mod schedule;
mod stream;
#[cfg(test)]
mod tests;
mod threads;
mod worker;

pub use builder::{EncoderBuilder, OpenClBatch};
pub use cl_cache::{Ban, Cache};
pub use cl_core::Selection;
pub use encoder::OpenClEncoder;
pub use error::OpenCLEncodeError;
#[doc(hidden)]
pub use opencl::kernel_rate;
pub use report::{Progress, Report, WorkerReport};
pub use sloth_cpu::Backend;
pub use stream::{Buffer, Encoded, Stream};
