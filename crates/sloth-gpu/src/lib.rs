#![doc = include_str!("../README.md")]

mod builder;
mod encoder;
mod engine;
mod error;
mod opencl;
mod report;
mod schedule;
mod worker;

pub use builder::EncoderBuilder;
pub use cl_cache::Cache;
pub use cl_core::Selection;
pub use encoder::{OpenClBatch, OpenClEncoder};
pub use error::OpenCLEncodeError;
#[doc(hidden)]
pub use opencl::kernel_rate;
pub use report::{Progress, Report, WorkerReport};
pub use sloth_cpu::Backend;
