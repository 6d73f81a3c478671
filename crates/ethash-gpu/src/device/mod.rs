//! The DAG and the search on one OpenCL device.

mod dag;
pub(crate) mod error;
mod kernels;
mod launch_size;
mod pipeline;
mod results;
pub(crate) mod worker;
