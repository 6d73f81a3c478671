#![doc = include_str!("../README.md")]

mod devices;
mod error;
mod resources;

pub use bytemuck::Pod;

pub use devices::device::{Device, DeviceInfo, DeviceKind, Platform};
pub use devices::discovery::{Discovery, Watch, discover, switch_is_set};
pub use devices::identity::{PciAddress, Uuid, Vendor, Version};
pub use devices::inventory::{Inventory, SkipReason, Skipped};
pub use devices::rules::{Rule, Rules};
pub use devices::selection::{Selection, best_device};
pub use error::{Code, Error, Result};
pub use resources::arena::Arena;
pub use resources::buffer::Buffer;
pub use resources::context::Context;
pub use resources::event::{Deadline, Event, Profile};
pub use resources::grid::Grid;
pub use resources::kernel::{Kernel, KernelArg, Local};
pub use resources::pinned::PinnedBuffer;
pub use resources::pool::{PooledQueue, QueuePool};
pub use resources::program::Program;
pub use resources::queue::Queue;

/// Locks a mutex whose data no panic can leave half-changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
