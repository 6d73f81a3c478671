//! Typed device memory.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cl3::memory as cl;
use cl3::types::cl_mem;

use super::argument::{Sealed, Target, Value, element_of};
use super::commands;
use super::handle::{Handle, MEMORY, decode};
use super::memory::{allocate, allocation_size};
use super::queue_state::QueueState;
use super::region::Region;
use crate::lock::lock;
use crate::{Context, Error, Event, Pod, Result};

/// Device memory for `len` values of `T`. Dropping it while commands use it is safe.
#[derive(Debug)]
pub struct Buffer<T> {
    handle: Handle,
    /// Set in a sub-buffer; dropped after the handle.
    _region: Option<Region<Handle>>,
    context: Context,
    len: usize,
    contents: Mutex<Contents>,
    element: PhantomData<fn() -> T>,
}

/// The first queue to use a buffer zeroes it. In an arena, that puts the zeroing after the commands
/// which the room's last owner left on that queue.
#[derive(Debug)]
pub(super) enum Contents {
    ToBeZeroed,
    Zeroing(Event),
    Ready,
}

impl<T: Pod> Buffer<T> {
    /// Allocates zeroed memory. The zeroing is enqueued ahead of the first command that uses it.
    pub fn new(context: &Context, len: usize) -> Result<Self> {
        // SAFETY: no host memory is named.
        unsafe { Self::create(context, len, 0, ptr::null_mut(), Contents::ToBeZeroed) }
    }

    /// Allocates memory without zeroing it.
    ///
    /// # Safety
    /// No element may be read before it is written: it holds what the memory held before.
    pub unsafe fn uninit(context: &Context, len: usize) -> Result<Self> {
        // SAFETY: no host memory is named.
        unsafe { Self::create(context, len, 0, ptr::null_mut(), Contents::Ready) }
    }

    /// Allocates a copy of `data`.
    pub fn from_slice(context: &Context, data: &[T]) -> Result<Self> {
        if size_of_val(data) == 0 {
            return Self::new(context, data.len());
        }
        let host = data.as_ptr().cast_mut().cast();
        // SAFETY: the driver only reads the slice, and only during the call.
        unsafe {
            Self::create(context, data.len(), cl::CL_MEM_COPY_HOST_PTR, host, Contents::Ready)
        }
    }

    /// Shares another library's buffer, which must hold whole elements. The caller keeps its own
    /// reference.
    ///
    /// # Safety
    /// `raw` must be a live `cl_mem`, and no element may be read before it is written. Host memory
    /// that it was made to use must outlive the result and its commands.
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Result<Self> {
        const CALL: &str = "clGetMemObjectInfo";
        let (device, ask) = (context.device(), |parameter| cl::get_mem_object_data(raw, parameter));
        context.require_owner(ask(cl::CL_MEM_CONTEXT), CALL, "buffer")?;
        let kind: u32 = decode(ask(cl::CL_MEM_TYPE)).map_err(device.failed(CALL))?;
        if kind != cl::CL_MEM_OBJECT_BUFFER {
            return Err(Error::Invalid("an image or a pipe is not a buffer".to_owned()));
        }
        let bytes: usize = decode(ask(cl::CL_MEM_SIZE)).map_err(device.failed(CALL))?;
        let size = size_of::<T>();
        if !bytes.is_multiple_of(size) {
            return Err(Error::Invalid(format!("{bytes} bytes are not whole elements of {size}")));
        }
        // SAFETY: the caller's contract.
        let handle = unsafe { Handle::retain(raw, &MEMORY, device) }?;
        Ok(Self::wrap(handle, context, bytes / size, Contents::Ready))
    }

    /// # Safety
    /// `host` must be what `flags` call for.
    unsafe fn create(
        context: &Context,
        len: usize,
        flags: u64,
        host: *mut c_void,
        contents: Contents,
    ) -> Result<Self> {
        let bytes = allocation_size::<T>(context, len)?;
        // SAFETY: the caller's contract.
        Ok(Self::wrap(unsafe { allocate(context, bytes, flags, host) }?, context, len, contents))
    }
}

impl<T> Buffer<T> {
    pub(super) fn wrap(handle: Handle, context: &Context, len: usize, contents: Contents) -> Self {
        let (context, contents) = (context.clone(), Mutex::new(contents));
        Self { handle, _region: None, context, len, contents, element: PhantomData }
    }

    pub(super) fn within(self, region: Region<Handle>) -> Self {
        Self { _region: Some(region), ..self }
    }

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

    /// Its `cl_mem`, valid while `self` lives. Do not release it. This waits for the zeroing of a
    /// [new](Self::new) buffer.
    pub fn as_raw(&self) -> Result<*mut c_void> {
        if !matches!(*lock(&self.contents), Contents::Ready) {
            let queue = QueueState::create(&self.context, 0)?;
            self.raw_for(&queue)?;
            commands::marker(&queue, &[])?.wait(Duration::MAX)?;
            self.raw_for(&queue)?;
        }
        Ok(self.handle.raw())
    }

    /// A new reference to its `cl_mem`, which the caller must release. The wrappers of opencl3 take
    /// such a reference. It does not keep the buffer's room in an arena.
    pub fn to_raw(&self) -> Result<*mut c_void> {
        self.as_raw()?;
        self.handle.new_reference(self.context.device())
    }

    /// The bytes of `count` elements from `first`, which must be within this buffer.
    pub(super) fn span(&self, first: usize, count: usize) -> Result<Range<usize>> {
        let range = resolve(first..first.saturating_add(count), self.len)?;
        Ok(range.start * size_of::<T>()..range.end * size_of::<T>())
    }

    /// The handle, for a command on `queue` that will come after the zeroing. Fails if that has.
    pub(super) fn raw_for(&self, queue: &Arc<QueueState>) -> Result<cl_mem> {
        queue.context.require_same(&self.context, "buffer")?;
        let mut contents = lock(&self.contents);
        match &*contents {
            Contents::ToBeZeroed => *contents = Contents::Zeroing(self.zero(queue)?),
            Contents::Zeroing(event) if event.is_complete()? => *contents = Contents::Ready,
            Contents::Zeroing(event) if !event.is_on(queue) => {
                _ = commands::marker(queue, &[event])?
            }
            Contents::Zeroing(_) | Contents::Ready => {}
        }
        Ok(self.handle.raw())
    }

    fn zero(&self, queue: &Arc<QueueState>) -> Result<Event> {
        let bytes = self.len * size_of::<T>();
        // Drivers fill one pattern at a time, so a wide one is faster.
        let width = 1 << bytes.trailing_zeros().min(4);
        // SAFETY: the span is the whole buffer, and the pattern's width divides it.
        unsafe { commands::fill(queue, self.handle.raw(), 0..bytes, &[0; 16][..width]) }
    }
}

impl<T: 'static> Sealed for Buffer<T> {
    fn value(&self, Target(queue): Target<'_>) -> Result<Value<'_>> {
        Ok(Value::Buffer(self.raw_for(queue)?, element_of::<T>()))
    }
}

/// Resolves a range against a length.
pub(super) fn resolve(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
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
