//! Owning handles and the commands that use them.
//!
//! These call cl3 directly, because the handles of opencl3 panic when a release fails, which is
//! what happens on a lost device.

pub(crate) mod arena;
pub(crate) mod argument;
pub(crate) mod buffer;
mod commands;
pub(crate) mod context;
pub(crate) mod event;
pub(crate) mod grid;
mod handle;
mod host_copy;
mod in_use;
pub(crate) mod kernel;
mod memory;
mod parameter;
mod parts;
pub(crate) mod pinned;
pub(crate) mod pool;
pub(crate) mod program;
pub(crate) mod queue;
mod queue_state;
mod region;
mod staging;
mod transfer;
mod watcher;
mod write;
