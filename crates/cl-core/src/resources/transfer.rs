//! Moving data to, from and between buffers.
#![allow(unsafe_code)]

use std::ops::RangeBounds;

use super::buffer::resolve;
use super::commands::{self, Blocking};
use super::in_use::InUse;
use crate::{Buffer, Deadline, Error, Event, Pod, Queue, Result};

impl Queue {
    /// Sends a copy of `data` to `buffer`, from element `offset`. The copy is freed when the end of
    /// this or a later command is seen. [`write_from`](Self::write_from) makes no copy.
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, offset: usize, data: &[T]) -> Result<Event> {
        let (span, raw) = (buffer.span(offset, data.len())?, buffer.raw_for(&self.state)?);
        let copy = copy_of(bytemuck::cast_slice(data));
        // SAFETY: the copy has the span's length, and is kept until the command ends.
        let event =
            unsafe { commands::write(&self.state, copy.as_ptr().cast(), raw, span, Blocking::No) }?;
        self.keep_source(&event, copy);
        Ok(event)
    }

    /// Sends `data` itself to `buffer`, from element `offset`, and waits.
    ///
    /// The deadline bounds the wait for earlier commands. A transfer that has begun cannot be
    /// abandoned, because the driver is using the slice.
    pub fn write_from<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        offset: usize,
        data: &[T],
        deadline: impl Into<Deadline>,
    ) -> Result<()> {
        let (span, raw) = (buffer.span(offset, data.len())?, buffer.raw_for(&self.state)?);
        let deadline = deadline.into();
        self.wait_until_idle(deadline)?;
        // SAFETY: the slice has the span's length, and the driver is done with it on return.
        unsafe { commands::write(&self.state, data.as_ptr().cast(), raw, span, Blocking::Yes) }?
            .wait(deadline)
    }

    /// Fetches a range of `buffer`, waiting for it and so for all earlier commands.
    /// [`read_into`](Self::read_into) allocates nothing, and [`download`](Self::download) does not
    /// wait.
    pub fn read<T: Pod + Send>(
        &self,
        buffer: &Buffer<T>,
        range: impl RangeBounds<usize>,
        deadline: impl Into<Deadline>,
    ) -> Result<Vec<T>> {
        let (range, deadline) = (resolve(range, buffer.len())?, deadline.into());
        let (span, raw) = (buffer.span(range.start, range.len())?, buffer.raw_for(&self.state)?);
        let mut target = InUse { memory: bytemuck::zeroed_vec::<T>(range.len()), last: None };
        let host = target.memory.as_mut_ptr().cast();
        // SAFETY: the vector has the span's length, and `InUse` keeps it until the command ends.
        let event = unsafe { commands::read(&self.state, host, raw, span, Blocking::No) }?;
        target.last.insert(event).wait(deadline)?;
        // Fails if the buffer's zeroing did.
        buffer.raw_for(&self.state)?;
        Ok(std::mem::take(&mut target.memory))
    }

    /// Fills `target` from `buffer`, from element `offset`, and waits. The deadline is as for
    /// [`write_from`](Self::write_from).
    pub fn read_into<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        offset: usize,
        target: &mut [T],
        deadline: impl Into<Deadline>,
    ) -> Result<()> {
        let (span, deadline) = (buffer.span(offset, target.len())?, deadline.into());
        buffer.raw_for(&self.state)?;
        self.wait_until_idle(deadline)?;
        // Asked again, to fail if the buffer's zeroing did.
        let (raw, host) = (buffer.raw_for(&self.state)?, target.as_mut_ptr().cast());
        // SAFETY: the slice has the span's length, and the driver is done with it on return.
        unsafe { commands::read(&self.state, host, raw, span, Blocking::Yes) }?.wait(deadline)
    }

    /// Sets a range of `buffer` to `value`, whose size must be a power of two up to 128 bytes.
    pub fn fill<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        range: impl RangeBounds<usize>,
        value: T,
    ) -> Result<Event> {
        let (range, size) = (resolve(range, buffer.len())?, size_of::<T>());
        if !size.is_power_of_two() || size > 128 {
            return Err(Error::Invalid(format!("cannot fill with a value of {size} bytes")));
        }
        let (span, raw) = (buffer.span(range.start, range.len())?, buffer.raw_for(&self.state)?);
        // SAFETY: the span is whole elements of the buffer, and their size is checked.
        unsafe { commands::fill(&self.state, raw, span, bytemuck::bytes_of(&value)) }
    }

    /// Copies a range of `source` to `target`, from element `offset`.
    pub fn copy<T: Pod>(
        &self,
        source: &Buffer<T>,
        range: impl RangeBounds<usize>,
        target: &Buffer<T>,
        offset: usize,
    ) -> Result<Event> {
        let range = resolve(range, source.len())?;
        let (from, to) =
            (source.span(range.start, range.len())?, target.span(offset, range.len())?);
        let (source, target) = (source.raw_for(&self.state)?, target.raw_for(&self.state)?);
        // SAFETY: both spans are within their buffers.
        unsafe { commands::copy(&self.state, source, from.start, target, to) }
    }

    /// A blocking call would wait for earlier commands with no deadline, and may spin meanwhile.
    fn wait_until_idle(&self, deadline: Deadline) -> Result<()> {
        if self.state.is_known_to_be_idle() { Ok(()) } else { self.finish(deadline) }
    }
}

/// Page faults are most of the time of a large copy, so it asks for huge pages.
fn copy_of(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::<u8>::with_capacity(bytes.len());
    // Below 32 MiB, glibc reuses memory that is already resident.
    #[cfg(target_os = "linux")]
    if bytes.len() >= 32 << 20 {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = copy.as_ptr().align_offset(HUGE_PAGE);
        let length = (bytes.len() - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range is within the allocation. The advice changes no contents, and a kernel
        // without huge pages refuses it.
        unsafe {
            libc::madvise(copy.as_mut_ptr().add(skipped).cast(), length, libc::MADV_HUGEPAGE)
        };
    }
    copy.extend_from_slice(bytes);
    copy
}
