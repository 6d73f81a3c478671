//! The commands on memory, in bytes and with nothing checked. An empty span gives a marker.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cl3::command_queue as cl;
use cl3::types::{cl_bool, cl_command_queue, cl_event, cl_mem};

use super::memory::allocate;
use super::parts::Parts;
use super::queue_state::QueueState;
use crate::{Event, Result};

/// NVIDIA's driver 580 loses the device when it fills single bytes beyond 2 GiB into a buffer. A
/// fill that ends beyond half of that is made of copies of a tile.
const FILL_REACH: usize = 1 << 30;
const FILL_TILE: usize = 16 << 20;

/// Whether a transfer's call returns only once the host memory is free again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blocking {
    No,
    Yes,
}

/// A command that ends after the queue's earlier ones and after `events`.
pub(super) fn marker(queue: &Arc<QueueState>, events: &[&Event]) -> Result<Event> {
    for event in events {
        queue.context.require_same(event.context(), "event")?;
        // Or the other queue might never start on it.
        event.flush()?;
    }
    let raw: Vec<_> = events.iter().map(|event| event.as_raw()).collect();
    let list = if raw.is_empty() { null() } else { raw.as_ptr() };
    // SAFETY: the list has that many live events of this context.
    Event::enqueue(queue, "clEnqueueMarkerWithWaitList", None, |queue| unsafe {
        cl::enqueue_marker_with_wait_list(queue, raw.len() as u32, list)
    })
}

/// # Safety
/// `span` must be within `buffer`, and as many bytes at `host` unchanged until the command ends or
/// a blocking call returns.
pub(super) unsafe fn write(
    queue: &Arc<QueueState>,
    host: *const c_void,
    buffer: cl_mem,
    span: Range<usize>,
    blocking: Blocking,
) -> Result<Event> {
    // SAFETY: the caller's contract.
    transfer(queue, "clEnqueueWriteBuffer", &span, blocking, |queue, blocking| unsafe {
        cl::enqueue_write_buffer(queue, buffer, blocking, span.start, span.len(), host, 0, null())
    })
}

/// # Safety
/// `span` must be within `buffer`, and as many bytes at `host` unused until the command ends or a
/// blocking call returns.
pub(super) unsafe fn read(
    queue: &Arc<QueueState>,
    host: *mut c_void,
    buffer: cl_mem,
    span: Range<usize>,
    blocking: Blocking,
) -> Result<Event> {
    // SAFETY: the caller's contract.
    transfer(queue, "clEnqueueReadBuffer", &span, blocking, |queue, blocking| unsafe {
        cl::enqueue_read_buffer(queue, buffer, blocking, span.start, span.len(), host, 0, null())
    })
}

fn transfer(
    queue: &Arc<QueueState>,
    call: &'static str,
    span: &Range<usize>,
    blocking: Blocking,
    enqueue: impl FnOnce(cl_command_queue, cl_bool) -> Result<cl_event, i32>,
) -> Result<Event> {
    if span.is_empty() {
        return marker(queue, &[]);
    }
    let is_blocking = blocking == Blocking::Yes;
    let event = Event::enqueue(queue, call, None, |queue| enqueue(queue, is_blocking.into()))?;
    if is_blocking {
        event.set_blocking();
    }
    Ok(event)
}

/// # Safety
/// `span` must be within `target`, and as many bytes from `from` within `source`.
pub(super) unsafe fn copy(
    queue: &Arc<QueueState>,
    source: cl_mem,
    from: usize,
    target: cl_mem,
    span: Range<usize>,
) -> Result<Event> {
    if span.is_empty() {
        return marker(queue, &[]);
    }
    // SAFETY: the caller's contract, and the driver refuses an overlap.
    Event::enqueue(queue, "clEnqueueCopyBuffer", None, |queue| unsafe {
        cl::enqueue_copy_buffer(queue, source, target, from, span.start, span.len(), 0, null())
    })
}

/// # Safety
/// `span` must be within `buffer`, in whole patterns of a power of two up to 128 bytes.
pub(super) unsafe fn fill(
    queue: &Arc<QueueState>,
    buffer: cl_mem,
    span: Range<usize>,
    pattern: &[u8],
) -> Result<Event> {
    if span.is_empty() {
        return marker(queue, &[]);
    }
    if span.end <= FILL_REACH {
        let (bytes, size) = (pattern.as_ptr().cast(), pattern.len());
        // SAFETY: the caller's contract, and the driver copies the pattern during the call.
        return Event::enqueue(queue, "clEnqueueFillBuffer", None, |queue| unsafe {
            cl::enqueue_fill_buffer(queue, buffer, bytes, size, span.start, span.len(), 0, null())
        });
    }
    let tile_size = span.len().min(FILL_TILE);
    // SAFETY: no host memory is named, and each copy is within the tile and the span.
    unsafe {
        let tile = allocate(&queue.context, tile_size, 0, null_mut())?;
        let mut parts = Parts::begin(queue);
        parts.push(fill(queue, tile.raw(), 0..tile_size, pattern)?);
        for start in span.clone().step_by(tile_size) {
            parts.push(copy(queue, tile.raw(), 0, buffer, start..span.end.min(start + tile_size))?);
        }
        Ok(parts.end())
    }
}
