//! Command queues.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use cl3::command_queue as cl;

use super::commands;
use super::handle::{Handle, QUEUE, decode, raw_access};
use super::queue_state::QueueState;
use super::watcher::LEISURELY;
use super::write::drop_ended;
use crate::lock::lock;
use crate::{Context, Deadline, Device, Error, Event, Grid, Kernel, KernelArg, Result};

/// An in-order command queue. A command that takes no deadline returns without waiting for its end.
/// Offsets and ranges count elements.
#[derive(Debug)]
pub struct Queue {
    pub(super) state: Arc<QueueState>,
    /// The writes whose copies of the data may still be in use, oldest first.
    pub(super) writes: Mutex<VecDeque<Event>>,
}

raw_access!(Queue, "cl_command_queue");

impl Queue {
    /// A new queue.
    pub fn new(context: &Context) -> Result<Self> {
        QueueState::create(context, 0).map(Self::wrap)
    }

    /// A new queue whose events have a [`profile`](Event::profile).
    pub fn with_profiling(context: &Context) -> Result<Self> {
        QueueState::create(context, cl::CL_QUEUE_PROFILING_ENABLE).map(Self::wrap)
    }

    /// Shares another library's queue, which must be in-order and on the context's device. The
    /// caller keeps its own reference.
    ///
    /// # Safety
    /// `raw` must be a live `cl_command_queue`.
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Result<Self> {
        const CALL: &str = "clGetCommandQueueInfo";
        let device = context.device();
        let ask = |parameter| cl::get_command_queue_data(raw, parameter);
        context.require_owner(ask(cl::CL_QUEUE_CONTEXT), CALL, "queue")?;
        let its_device: usize = decode(ask(cl::CL_QUEUE_DEVICE)).map_err(device.failed(CALL))?;
        if its_device != device.as_raw().addr() {
            return Err(Error::Invalid(format!("the queue is not on {device}")));
        }
        let properties: u64 = decode(ask(cl::CL_QUEUE_PROPERTIES)).map_err(device.failed(CALL))?;
        if properties & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            return Err(Error::Invalid("the queue is out-of-order".to_owned()));
        }
        // SAFETY: the caller's contract.
        Ok(Self::wrap(QueueState::wrap(unsafe { Handle::retain(raw, &QUEUE, device) }?, context)))
    }

    fn wrap(state: Arc<QueueState>) -> Self {
        Self { state, writes: Mutex::default() }
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.state.context
    }

    fn device(&self) -> &Device {
        self.state.device()
    }

    fn handle(&self) -> &Handle {
        &self.state.handle
    }

    /// Runs a kernel with all its arguments in order. A bare size, or an array of sizes, is exact.
    ///
    /// # Safety
    /// The arguments must have the parameters' types, as far as that is not [checked](KernelArg).
    /// The kernel must stay within its buffers, also in any items that a [`Grid`] adds. A lent
    /// pinned buffer must not be reclaimed on another queue before the kernel ends.
    pub unsafe fn launch(
        &self,
        kernel: &mut Kernel,
        grid: impl Into<Grid>,
        arguments: &[&dyn KernelArg],
    ) -> Result<Event> {
        // SAFETY: the caller's contract.
        match unsafe { kernel.launch(&self.state, grid.into(), arguments) }? {
            Some(event) => Ok(event),
            None => self.marker(),
        }
    }

    /// An event that completes when all earlier commands have.
    pub fn marker(&self) -> Result<Event> {
        self.wait_for(&[])
    }

    /// Holds later commands back until `events` of other queues have completed. The host does not
    /// wait. If one of them fails, the driver decides what becomes of the later commands.
    ///
    /// ```
    /// # use cl_core::{Buffer, Queue};
    /// fn relay(first: &Queue, second: &Queue, a: &Buffer<u8>, b: &Buffer<u8>) -> cl_core::Result<()> {
    ///     let written = first.write(a, 0, b"hello")?;
    ///     second.wait_for(&[&written])?;
    ///     second.copy(a, ..5, b, 0)?;
    ///     Ok(())
    /// }
    /// ```
    pub fn wait_for(&self, events: &[&Event]) -> Result<Event> {
        commands::marker(&self.state, events)
    }

    /// Makes the device start on the commands so far.
    pub fn flush(&self) -> Result<()> {
        self.state.flush()
    }

    /// Waits for the commands so far.
    pub fn finish(&self, deadline: impl Into<Deadline>) -> Result<()> {
        self.marker()?.wait(deadline)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let mut writes = std::mem::take(&mut *lock(&self.writes));
        let mut is_done = move || {
            drop_ended(&mut writes);
            writes.is_empty()
        };
        if !is_done()
            && let Err(error) = self.context().watcher().watch(LEISURELY, is_done)
        {
            tracing::warn!("leaking the memory of writes to {}: {error}", self.device());
        }
    }
}
