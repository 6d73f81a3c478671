//! Many buffers in one allocation.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex};

use cl3::memory as cl;
use cl3::types::cl_buffer_region;

use super::buffer::allocation_size;
use super::handle::Handle;
use crate::lock::lock;
use crate::{Buffer, Context, Error, Pod, Result};

/// One allocation from which aligned buffers are carved. Clones share it, across threads too.
///
/// A dropped buffer's room is free at once, so wait for its commands first if the next owner may
/// use another queue.
#[derive(Clone, Debug)]
pub struct Arena(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    memory: Buffer<u8>,
    /// In ascending order.
    taken: Mutex<Vec<Range<usize>>>,
}

/// A claim on part of an arena, given back on drop.
#[derive(Debug)]
pub(super) struct Region {
    arena: Arena,
    start: usize,
}

impl Arena {
    /// Allocates `bytes`. Each buffer starts at a multiple of the device's `alignment`.
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        let memory = Buffer::new(context, bytes)?;
        Ok(Self(Arc::new(Shared { memory, taken: Mutex::default() })))
    }

    /// Carves a buffer from the first gap that holds it, or fails with [`Error::TooLarge`].
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let context = self.0.memory.context();
        let size = allocation_size::<T>(context, len)?;
        let region = self.claim(size)?;
        let bounds = cl_buffer_region { origin: region.start, size };
        // SAFETY: `bounds` is the structure that the type names; the result is a new buffer.
        let handle = unsafe {
            let (kind, bounds) = (cl::CL_BUFFER_CREATE_TYPE_REGION, ptr::from_ref(&bounds).cast());
            let raw =
                cl::create_sub_buffer(self.0.memory.raw(), cl::CL_MEM_READ_WRITE, kind, bounds)
                    .map_err(context.device().failed("clCreateSubBuffer"))?;
            Handle::new(raw, cl::release_mem_object)
        };
        Ok(Buffer::own(handle, Some(region), context, len))
    }

    /// Its size in bytes.
    pub fn capacity(&self) -> usize {
        self.0.memory.len()
    }

    /// The bytes in live buffers, padding aside.
    pub fn used(&self) -> usize {
        lock(&self.0.taken).iter().map(Range::len).sum()
    }

    fn claim(&self, size: usize) -> Result<Region> {
        let device = self.0.memory.context().device();
        let mut taken = lock(&self.0.taken);
        let (mut start, mut widest) = (0, 0);
        for index in 0..=taken.len() {
            let next = taken.get(index).cloned().unwrap_or(self.capacity()..self.capacity());
            let gap = next.start.saturating_sub(start);
            if gap >= size {
                taken.insert(index, start..start + size);
                return Ok(Region { arena: self.clone(), start });
            }
            widest = widest.max(gap);
            start = next.end.next_multiple_of(device.alignment);
        }
        Err(Error::TooLarge {
            bytes: size as u128,
            limit: widest as u64,
            device: device.to_string(),
        })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        lock(&self.arena.0.taken).retain(|range| range.start != self.start);
    }
}
