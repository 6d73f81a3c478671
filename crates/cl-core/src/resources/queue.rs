//! Command queues.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ops::{Range, RangeBounds};
use std::ptr::{self, null};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cl3::command_queue as cl;
use cl3::types::{CL_NON_BLOCKING, cl_command_queue, cl_event, cl_mem};

use super::buffer::within;
use super::event::Order;
use super::handle::Handle;
use super::in_use::InUse;
use crate::lock::lock;
use crate::{
    Buffer, Context, Deadline, Device, Error, Event, Grid, Kernel, KernelArg, Pod, Result,
};

/// NVIDIA's driver 580 loses the device when it fills single bytes beyond 2 GiB into a buffer. A
/// fill that ends beyond half of that is made of copies of a tile.
const FILL_REACH: usize = 1 << 30;
const FILL_TILE: usize = 16 << 20;

/// An in-order command queue. No command blocks, and offsets and ranges count elements.
#[derive(Debug)]
pub struct Queue {
    /// The copies that `write` made, oldest first.
    staged: Mutex<VecDeque<InUse<Vec<u8>>>>,
    pub(super) stream: Arc<Stream>,
}

/// The part of a queue that its events share.
#[derive(Debug)]
pub(super) struct Stream {
    handle: Handle,
    context: Context,
    enqueued: AtomicU64,
    /// Commands with numbers up to this one are known to have ended.
    pub(super) ended: AtomicU64,
}

impl Queue {
    /// A new queue.
    pub fn new(context: &Context) -> Result<Self> {
        Self::create(context, 0)
    }

    /// A new queue whose events have a [`profile`](Event::profile).
    pub fn with_profiling(context: &Context) -> Result<Self> {
        Self::create(context, cl::CL_QUEUE_PROFILING_ENABLE)
    }

    fn create(context: &Context, properties: u64) -> Result<Self> {
        let device = context.device();
        // SAFETY: the device is the context's; the result is a new queue.
        let handle = unsafe {
            let raw = cl::create_command_queue(context.raw(), device.as_raw(), properties)
                .map_err(device.failed("clCreateCommandQueue"))?;
            Handle::new(raw, cl::release_command_queue)
        };
        let (enqueued, ended) = Default::default();
        let stream = Arc::new(Stream { handle, context: context.clone(), enqueued, ended });
        Ok(Self { staged: Mutex::default(), stream })
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.stream.context
    }

    /// Runs a kernel over a grid, with all its arguments in order.
    ///
    /// # Safety
    /// The arguments must have the parameters' types, and the kernel must stay within its buffers,
    /// in the items that [rounding](Grid) adds too. A lent pinned buffer must not be reclaimed on
    /// another queue before the kernel ends.
    pub unsafe fn launch(
        &self,
        kernel: &mut Kernel,
        grid: impl Into<Grid>,
        arguments: &[&dyn KernelArg],
    ) -> Result<Event> {
        let shape = grid.into().shape(&kernel.limits)?;
        // SAFETY: the caller's contract.
        let raw = unsafe { kernel.bind(self.context(), arguments) }?;
        if shape.global.contains(&0) {
            return self.marker();
        }
        let [offset, global, group] =
            [&shape.offset, &shape.global, &shape.group].map(|a| a.as_ptr());
        // SAFETY: the caller's contract; the arrays have three entries and are read during the
        // call.
        self.stream.enqueue("clEnqueueNDRangeKernel", |queue| unsafe {
            cl::enqueue_nd_range_kernel(
                queue,
                raw,
                shape.dimensions,
                offset,
                global,
                group,
                0,
                null(),
            )
        })
    }

    /// Sends a copy of `data` to `buffer`, from element `offset`. For bulk data,
    /// [`upload`](Self::upload) is faster.
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, offset: usize, data: &[T]) -> Result<Event> {
        let span = buffer.span(self.context(), offset, data.len())?;
        self.free_staged();
        let memory = bytemuck::cast_slice::<T, u8>(data).to_vec();
        // SAFETY: the copy has the span's length, and `InUse` keeps it until the command ends.
        let event = unsafe { self.send(memory.as_ptr().cast(), buffer.raw(), span) }?;
        lock(&self.staged).push_back(InUse { memory, last: Some(event.clone()) });
        Ok(event)
    }

    /// Fetches a range of `buffer`, waiting for it and so for all earlier commands. For bulk data,
    /// [`download`](Self::download) is faster and does not wait.
    pub fn read<T: Pod + Send>(
        &self,
        buffer: &Buffer<T>,
        range: impl RangeBounds<usize>,
        deadline: impl Into<Deadline>,
    ) -> Result<Vec<T>> {
        let (range, deadline) = (within(range, buffer.len())?, deadline.into());
        let span = buffer.span(self.context(), range.start, range.len())?;
        let mut target = InUse { memory: vec![T::zeroed(); range.len()], last: None };
        // SAFETY: the vector has the span's length, and `InUse` keeps it until the command ends.
        let event = unsafe { self.fetch(target.memory.as_mut_ptr().cast(), buffer.raw(), span) }?;
        target.last.insert(event).wait(deadline)?;
        self.free_staged();
        Ok(std::mem::take(&mut target.memory))
    }

    /// Sets a range of `buffer` to `value`, whose size must be a power of two up to 128 bytes.
    pub fn fill<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        range: impl RangeBounds<usize>,
        value: T,
    ) -> Result<Event> {
        let (range, size) = (within(range, buffer.len())?, size_of::<T>());
        let span = buffer.span(self.context(), range.start, range.len())?;
        if !size.is_power_of_two() || size > 128 {
            return Err(Error::Invalid(format!("cannot fill with a value of {size} bytes")));
        }
        if span.is_empty() {
            return self.marker();
        }
        if span.end > FILL_REACH {
            return self.fill_by_copying(buffer, range, value);
        }
        let (raw, pattern) = (buffer.raw(), ptr::from_ref(&value).cast());
        // SAFETY: the span is within the buffer, and the driver copies the pattern during the call.
        self.stream.enqueue("clEnqueueFillBuffer", |queue| unsafe {
            cl::enqueue_fill_buffer(queue, raw, pattern, size, span.start, span.len(), 0, null())
        })
    }

    fn fill_by_copying<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        range: Range<usize>,
        value: T,
    ) -> Result<Event> {
        let tile = Buffer::new(self.context(), range.len().min(FILL_TILE / size_of::<T>()))?;
        let mut last = self.fill(&tile, .., value)?;
        for start in range.clone().step_by(tile.len()) {
            last = self.copy(&tile, ..tile.len().min(range.end - start), buffer, start)?;
        }
        Ok(last)
    }

    /// Copies a range of `source` to `target`, from element `offset`.
    pub fn copy<T: Pod>(
        &self,
        source: &Buffer<T>,
        range: impl RangeBounds<usize>,
        target: &Buffer<T>,
        offset: usize,
    ) -> Result<Event> {
        let range = within(range, source.len())?;
        let from = source.span(self.context(), range.start, range.len())?;
        let to = target.span(self.context(), offset, range.len())?;
        if from.is_empty() {
            return self.marker();
        }
        let (source, target) = (source.raw(), target.raw());
        // SAFETY: both spans are within their buffers, and the driver refuses an overlap.
        self.stream.enqueue("clEnqueueCopyBuffer", |queue| unsafe {
            cl::enqueue_copy_buffer(
                queue,
                source,
                target,
                from.start,
                to.start,
                to.len(),
                0,
                null(),
            )
        })
    }

    /// An event that completes when all earlier commands have.
    pub fn marker(&self) -> Result<Event> {
        // SAFETY: the wait list is empty.
        self.stream.enqueue("clEnqueueMarkerWithWaitList", |queue| unsafe {
            cl::enqueue_marker_with_wait_list(queue, 0, null())
        })
    }

    /// Makes the device start on the commands so far.
    pub fn flush(&self) -> Result<()> {
        self.stream.flush()
    }

    /// Waits for the commands so far.
    pub fn finish(&self, deadline: impl Into<Deadline>) -> Result<()> {
        self.marker()?.wait(deadline)?;
        self.free_staged();
        Ok(())
    }

    fn free_staged(&self) {
        let mut staged = lock(&self.staged);
        let ended = |copy: &&InUse<_>| copy.last.iter().all(|e| e.has_ended().unwrap_or(false));
        let count = staged.iter().take_while(ended).count();
        staged.drain(..count);
    }

    /// # Safety
    /// `span` must be within `buffer`, and as many bytes at `host` unchanged until the command
    /// ends.
    pub(super) unsafe fn send(
        &self,
        host: *const c_void,
        buffer: cl_mem,
        span: Range<usize>,
    ) -> Result<Event> {
        if span.is_empty() {
            return self.marker();
        }
        // SAFETY: the caller's contract.
        self.stream.enqueue("clEnqueueWriteBuffer", |queue| unsafe {
            cl::enqueue_write_buffer(
                queue,
                buffer,
                CL_NON_BLOCKING,
                span.start,
                span.len(),
                host,
                0,
                null(),
            )
        })
    }

    /// # Safety
    /// `span` must be within `buffer`, and as many bytes at `host` unused until the command ends.
    pub(super) unsafe fn fetch(
        &self,
        host: *mut c_void,
        buffer: cl_mem,
        span: Range<usize>,
    ) -> Result<Event> {
        if span.is_empty() {
            return self.marker();
        }
        // SAFETY: the caller's contract.
        self.stream.enqueue("clEnqueueReadBuffer", |queue| unsafe {
            cl::enqueue_read_buffer(
                queue,
                buffer,
                CL_NON_BLOCKING,
                span.start,
                span.len(),
                host,
                0,
                null(),
            )
        })
    }
}

impl Stream {
    pub(super) fn device(&self) -> &Device {
        self.context.device()
    }

    pub(super) fn flush(&self) -> Result<()> {
        cl::flush(self.handle.raw()).map_err(self.device().failed("clFlush"))
    }

    /// Runs one of cl3's enqueue functions and owns the event that it returns.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        call: &'static str,
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>,
    ) -> Result<Event> {
        let follows = self.enqueued.load(Ordering::SeqCst);
        let raw = enqueue(self.handle.raw()).map_err(self.device().failed(call))?;
        let number = self.enqueued.fetch_add(1, Ordering::SeqCst) + 1;
        // SAFETY: every enqueue function returns a new event.
        let handle = unsafe { Handle::new(raw, cl3::event::release_event) };
        Ok(Event::new(handle, self.clone(), call, Order { follows, number }))
    }
}
