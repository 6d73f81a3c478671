//! Allocating device memory, in bytes.
#![allow(unsafe_code)]

use std::ffi::c_void;

use cl3::memory as cl;

use super::handle::{Handle, MEMORY};
use crate::{Context, Error, Result};

/// The bytes to allocate for `len` elements: at least one, since OpenCL has no empty buffers.
pub(super) fn allocation_size<T>(context: &Context, len: usize) -> Result<usize> {
    let device = context.device();
    let bytes = len as u128 * size_of::<T>() as u128;
    let limit = device.max_allocation.min(isize::MAX as u64);
    if bytes > limit.into() {
        return Err(Error::TooLarge { bytes, limit, device: device.to_string() });
    }
    Ok((bytes as usize).max(1))
}

/// # Safety
/// `host` must be what `flags` call for.
pub(super) unsafe fn allocate(
    context: &Context,
    bytes: usize,
    flags: u64,
    host: *mut c_void,
) -> Result<Handle> {
    let device = context.device();
    // ROCm would put the buffer in host memory without a word, where kernels crawl.
    if flags & (cl::CL_MEM_ALLOC_HOST_PTR | cl::CL_MEM_USE_HOST_PTR) == 0
        && !device.unified_memory
        && let Some(free) = device.free_memory().filter(|free| bytes as u64 > *free)
    {
        return Err(Error::OutOfMemory { bytes, free, device: device.to_string() });
    }
    // SAFETY: the caller's contract; the result is a new buffer.
    unsafe {
        let raw = cl::create_buffer(context.as_raw(), cl::CL_MEM_READ_WRITE | flags, bytes, host)
            .map_err(device.failed("clCreateBuffer"))?;
        Ok(Handle::own(raw, &MEMORY))
    }
}
