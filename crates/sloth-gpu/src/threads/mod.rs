//! Runs the schedule on real threads and memory. All share one lock, which no one holds while it
//! computes or calls a driver.

mod buffer;
mod call;
mod copy;
mod device;
mod host;
mod memory;
mod pipeline;
mod state;

pub(crate) use self::memory::{BufferMemory, Checksum};
pub(crate) use self::pipeline::Pipeline;
pub(crate) use self::state::{Locked, Shared};
