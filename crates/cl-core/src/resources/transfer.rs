//! Moving data to, from and between buffers.
#![allow(unsafe_code)]

use std::ops::{Range, RangeBounds};

use cl3::types::cl_mem;

use super::buffer::resolve;
use super::commands::{self, Blocking};
use super::in_use::InUse;
use super::memory::ask_for_huge_pages;
use super::staging::Block;
use crate::{Buffer, Deadline, Error, Event, Pod, Queue, Result};

impl Queue {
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
        let mut values = bytemuck::zeroed_vec::<T>(range.len());
        // With unified memory the driver copies straight into the vector.
        let is_unified = self.context().device().unified_memory;
        match if is_unified { None } else { Block::take(self.context(), span.len()) } {
            Some(block) => {
                let (host, target) = (block.as_ptr(), values.as_mut_ptr().cast::<u8>());
                // SAFETY: the block and the vector have the span's length, and the read has filled
                // the block.
                unsafe {
                    let _block = self.read_owned(raw, span.clone(), host, block, deadline)?;
                    target.copy_from_nonoverlapping(host, span.len());
                }
            }
            None => {
                ask_for_huge_pages(&mut values);
                let host = values.as_mut_ptr().cast();
                // SAFETY: the vector has the span's length.
                values = unsafe { self.read_owned(raw, span, host, values, deadline) }?;
            }
        }
        // Fails if the buffer's zeroing did.
        buffer.raw_for(&self.state)?;
        Ok(values)
    }

    /// Reads to `host` and gives `owner` back. After an error, `owner` lives until the command ends.
    ///
    /// # Safety
    /// `span` must be within `buffer`, and `owner` must own as many bytes at `host`.
    unsafe fn read_owned<M: Send + 'static>(
        &self,
        buffer: cl_mem,
        span: Range<usize>,
        host: *mut u8,
        owner: M,
        deadline: Deadline,
    ) -> Result<M> {
        let mut target = InUse { memory: Some(owner), last: None };
        // SAFETY: the caller's contract, and `InUse` keeps the owner until the command ends.
        let event =
            unsafe { commands::read(&self.state, host.cast(), buffer, span, Blocking::No) }?;
        target.last.insert(event).wait(deadline)?;
        Ok(target.memory.take().expect("only a drop takes the memory"))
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
