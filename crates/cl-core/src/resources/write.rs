//! Writes that copy their data, so that the caller need not wait for the device.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use cl3::types::cl_mem;

use super::commands::{self, Blocking};
use super::host_copy::HostCopy;
use super::parts::Parts;
use crate::lock::lock;
use crate::{Buffer, Event, Pod, Queue, Result};

/// A part costs NVIDIA's driver about 6 µs, a tenth of copying it. Larger ones overlap less.
const PART_SIZE: usize = 512 << 10;
/// Few, so that their memory stays in the processor's cache and the driver's queue does not fill.
const PARTS_IN_FLIGHT: usize = 4;
/// Bytes a second of a copy into new memory, on a fast host.
const COPY_RATE: f64 = 4e9;

impl Queue {
    /// Sends a copy of `data` to `buffer`, from element `offset`, and returns in about the time that
    /// the copying takes. [`write_from`](Self::write_from) makes no copy.
    ///
    /// Large data is copied and sent in parts, so it takes 2 MiB of host memory while the device
    /// keeps up. If the device falls behind, the rest is copied at once. A copy is freed when the
    /// end of this or a later command is seen. The event stands for all the parts, but its raw
    /// handle is that of the last.
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, offset: usize, data: &[T]) -> Result<Event> {
        let (span, raw) = (buffer.span(offset, data.len())?, buffer.raw_for(&self.state)?);
        let bytes: &[u8] = bytemuck::cast_slice(data);
        if bytes.len() <= PART_SIZE {
            // SAFETY: the bytes fill the span.
            return unsafe { self.write_copy(raw, span.start, bytes) };
        }
        let (mut parts, start, mut sent) = (Parts::begin(&self.state), Instant::now(), 0);
        while sent < bytes.len() {
            // The device may take as long as a plain copy would, and a sixteenth more for its pauses.
            let allowed = Duration::from_secs_f64((sent + bytes.len() / 16) as f64 / COPY_RATE);
            let mut part = &bytes[sent..];
            if part.len() > PART_SIZE && self.wait_for_room(start + allowed) {
                part = &part[..PART_SIZE];
            }
            // SAFETY: the part is within the span.
            let event = unsafe { self.write_copy(raw, span.start + sent, part) }?;
            event.flush()?;
            parts.push(event);
            sent += part.len();
        }
        Ok(parts.end())
    }

    /// # Safety
    /// As many bytes from `start` must be within `buffer`.
    unsafe fn write_copy(&self, buffer: cl_mem, start: usize, bytes: &[u8]) -> Result<Event> {
        // Nobody may ever wait for the earlier writes, and this one can use their memory.
        drop_ended(&mut lock(&self.writes));
        let (copy, span) = (HostCopy::of(bytes, self.context()), start..start + bytes.len());
        // SAFETY: the caller's contract; the copy has the span's length and is kept until the end.
        let event = unsafe {
            commands::write(&self.state, copy.as_ptr().cast(), buffer, span, Blocking::No)
        }?;
        event.keep_until_end(copy);
        lock(&self.writes).push_back(event.clone());
        Ok(event)
    }

    /// Whether fewer than `PARTS_IN_FLIGHT` writes are pending by the deadline.
    fn wait_for_room(&self, deadline: Instant) -> bool {
        let oldest = lock(&self.writes).iter().nth_back(PARTS_IN_FLIGHT - 1).cloned();
        // If it failed, its own event says so.
        oldest.is_none_or(|write| write.wait(deadline).is_ok() || write.has_ended() == Ok(true))
    }
}

/// Forgets the oldest writes as far as they have ended, which frees their copies.
pub(super) fn drop_ended(writes: &mut VecDeque<Event>) {
    while writes.front().is_some_and(|write| write.has_ended() == Ok(true)) {
        writes.pop_front();
    }
}
