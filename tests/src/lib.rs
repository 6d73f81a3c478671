//! Tests that span crates or need an OpenCL driver.

pub mod faults;
pub mod harness;
#[path = "../../crates/sloth-cpu/tests/samples/mod.rs"]
pub mod samples;

/// Runs the examples of the workspace's README.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
