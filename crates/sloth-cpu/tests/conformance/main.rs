//! Compares the back ends that this CPU can run with the reference.
//! `back_ends.rs` lists the others as ignored.

mod batches;
mod edges;
mod parity;
#[path = "../samples/mod.rs"]
pub mod samples;
mod support;
