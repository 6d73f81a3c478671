//! Tests that span crates or need an OpenCL driver.

pub mod samples;
