//! Typed device memory.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::ptr;

use cl3::memory as cl;
use cl3::types::cl_mem;

use super::arena::Region;
use super::handle::Handle;
use super::kernel::{Sealed, Value};
use crate::{Context, Error, Pod, Result};

/// Device memory for `len` values of `T`. Dropping it while commands use it is safe.
#[derive(Debug)]
pub struct Buffer<T> {
    handle: Handle,
    /// Set in a sub-buffer; dropped after the handle.
    _region: Option<Region>,
    context: Context,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Buffer<T> {
    /// Allocates memory with unspecified contents.
    pub fn new(context: &Context, len: usize) -> Result<Self> {
        // SAFETY: no host memory is named.
        unsafe { Self::create(context, len, 0, ptr::null_mut()) }
    }

    /// Allocates memory without zeroing it.
    ///
    /// # Safety
    /// No element may be read before it is written: it holds what the memory held before.
    pub unsafe fn uninit(context: &Context, len: usize) -> Result<Self> {
        Self::new(context, len)
    }

    /// Allocates a copy of `data`.
    pub fn from_slice(context: &Context, data: &[T]) -> Result<Self> {
        if size_of_val(data) == 0 {
            return Self::new(context, data.len());
        }
        let host = data.as_ptr().cast_mut().cast();
        // SAFETY: the driver only reads the slice, and only during the call.
        unsafe { Self::create(context, data.len(), cl::CL_MEM_COPY_HOST_PTR, host) }
    }

    /// # Safety
    /// `host` must be what `flags` call for.
    pub(super) unsafe fn create(
        context: &Context,
        len: usize,
        flags: u64,
        host: *mut c_void,
    ) -> Result<Self> {
        let bytes = allocation_size::<T>(context, len)?;
        // SAFETY: the caller's contract; the result is a new buffer.
        let handle = unsafe {
            let raw = cl::create_buffer(context.raw(), cl::CL_MEM_READ_WRITE | flags, bytes, host)
                .map_err(context.device().failed("clCreateBuffer"))?;
            Handle::new(raw, cl::release_mem_object)
        };
        Ok(Self::own(handle, None, context, len))
    }

    pub(super) fn own(
        handle: Handle,
        region: Option<Region>,
        context: &Context,
        len: usize,
    ) -> Self {
        Self { handle, _region: region, context: context.clone(), len, element: PhantomData }
    }

    /// The bytes of `count` elements from `first`, checked against this buffer and the queue's
    /// context.
    pub(super) fn span(
        &self,
        context: &Context,
        first: usize,
        count: usize,
    ) -> Result<Range<usize>> {
        context.require_same(&self.context, "buffer")?;
        let range = within(first..first.saturating_add(count), self.len)?;
        Ok(range.start * size_of::<T>()..range.end * size_of::<T>())
    }
}

impl<T> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    pub(super) fn raw(&self) -> cl_mem {
        self.handle.raw()
    }
}

impl<T> Sealed for Buffer<T> {
    fn value(&self, context: &Context) -> Result<Value<'_>> {
        context.require_same(&self.context, "buffer")?;
        Ok(Value::Memory(self.raw()))
    }
}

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

/// Resolves a range against a length.
pub(super) fn within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start <= end && end <= len {
        return Ok(start..end);
    }
    Err(Error::Invalid(format!("the range {start}..{end} is outside a buffer of {len} elements")))
}
