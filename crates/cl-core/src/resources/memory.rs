//! Allocating memory.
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

/// Page faults are most of the time that it takes to fill a large new vector.
pub(super) fn ask_for_huge_pages<T>(untouched: &mut [T]) {
    let bytes = size_of_val(untouched);
    // Below 32 MiB, glibc reuses memory that is already resident.
    if bytes >= 32 << 20 {
        #[cfg(target_os = "linux")]
        {
            const HUGE_PAGE: usize = 2 << 20;
            let start = untouched.as_mut_ptr().cast::<u8>();
            let skipped = start.align_offset(HUGE_PAGE);
            let length = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range is within the slice. The advice changes no contents, and a kernel
            // without huge pages refuses it.
            unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
        }
    }
}
