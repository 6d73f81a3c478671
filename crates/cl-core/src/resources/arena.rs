//! Many buffers in one allocation.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use cl3::memory as cl;
use cl3::types::cl_buffer_region;

use super::buffer::Contents;
use super::handle::{Handle, MEMORY};
use super::memory::{allocate, allocation_size};
use super::region::Regions;
use crate::{Buffer, Context, Error, Pod, Result};

/// One allocation from which aligned buffers are carved. Clones share it, across threads too.
///
/// A dropped buffer's room is free at once, so wait for its commands first if the next owner may
/// use another queue.
///
/// ```no_run
/// # let context = cl_core::Context::new(cl_core::discover()?.require_device()?)?;
/// let arena = cl_core::Arena::new(&context, 1 << 20)?;
/// let (keys, weights) = (arena.buffer::<u64>(1000)?, arena.buffer::<f32>(1000)?);
/// assert_eq!(arena.used(), 12_000);
/// drop(keys);
/// assert_eq!(arena.used(), 4 * weights.len());
/// # Ok::<(), cl_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Arena {
    regions: Arc<Regions<Handle>>,
    context: Context,
}

impl Arena {
    /// Allocates `bytes`. Each buffer starts at a multiple of the device's `alignment`.
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        let size = allocation_size::<u8>(context, bytes)?;
        // SAFETY: no host memory is named.
        let memory = unsafe { allocate(context, size, 0, ptr::null_mut()) }?;
        Ok(Self { regions: Regions::new(memory, bytes), context: context.clone() })
    }

    /// Carves a [zeroed](Buffer::new) buffer from the first gap that holds it, or fails with
    /// [`Error::TooLarge`].
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.carve(len, Contents::ToBeZeroed)
    }

    /// Like [`buffer`](Self::buffer), without the zeroing.
    ///
    /// # Safety
    /// As for [`Buffer::uninit`].
    pub unsafe fn uninit_buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.carve(len, Contents::Ready)
    }

    /// Its size in bytes.
    pub fn capacity(&self) -> usize {
        self.regions.capacity
    }

    /// The bytes in live buffers, padding aside.
    pub fn used(&self) -> usize {
        self.regions.used()
    }

    fn carve<T: Pod>(&self, len: usize, contents: Contents) -> Result<Buffer<T>> {
        let (device, size) = (self.context.device(), allocation_size::<T>(&self.context, len)?);
        let region =
            self.regions.claim(size, device.alignment).map_err(|widest| Error::TooLarge {
                bytes: size as u128,
                limit: widest as u64,
                device: device.to_string(),
            })?;
        let bounds = cl_buffer_region { origin: region.start, size };
        // SAFETY: `bounds` is the structure that the type names; the result is a new buffer.
        let handle = unsafe {
            let (kind, bounds) = (cl::CL_BUFFER_CREATE_TYPE_REGION, ptr::from_ref(&bounds).cast());
            let raw = cl::create_sub_buffer(
                self.regions.memory.raw(),
                cl::CL_MEM_READ_WRITE,
                kind,
                bounds,
            )
            .map_err(device.failed("clCreateSubBuffer"))?;
            Handle::own(raw, &MEMORY)
        };
        Ok(Buffer::wrap(handle, &self.context, len, contents).within(region))
    }
}
