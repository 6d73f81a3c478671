//! Tests that span crates or need an OpenCL driver.

pub mod faults;
pub mod harness;
pub mod samples;
