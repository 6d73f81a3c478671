#![doc = include_str!("../README.md")]

mod devices;
mod error;
mod exit;
mod lock;
mod resources;
mod stopwatch;

pub use bytemuck::Pod;

pub use devices::device::{Device, DeviceInfo, Platform};
pub use devices::discovery::{Discovery, Watch, discover, switch_is_set};
pub use devices::identity::{DeviceKind, PciAddress, Uuid, Vendor, Version};
pub use devices::inventory::Inventory;
pub use devices::rules::{Rule, Rules};
pub use devices::selection::{Selection, best_device};
pub use error::{Code, Error, Result, SkipReason, Skipped};
pub use exit::ExitGuard;
pub use resources::arena::Arena;
pub use resources::argument::{KernelArg, Local, RawArg};
pub use resources::buffer::Buffer;
pub use resources::context::Context;
pub use resources::event::{Deadline, Event, Profile};
pub use resources::grid::Grid;
pub use resources::kernel::Kernel;
pub use resources::pinned::PinnedBuffer;
pub use resources::pool::{PooledQueue, QueuePool};
pub use resources::program::Program;
pub use resources::queue::Queue;
pub use stopwatch::Stopwatch;
