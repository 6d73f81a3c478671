//! Host memory that a device reaches at full speed.
#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::{Range, RangeBounds};
use std::panic::AssertUnwindSafe;
use std::ptr::{self, null};
use std::sync::Arc;
use std::time::Duration;

use cl3::command_queue as cl;
use cl3::error_codes::CL_MAP_FAILURE;
use cl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_USE_HOST_PTR};
use cl3::types::{CL_NON_BLOCKING, cl_mem};

use super::argument::{Sealed, Target, Value, element_of};
use super::buffer::resolve;
use super::commands::{self, Blocking};
use super::handle::Handle;
use super::in_use::InUse;
use super::memory::{allocate, allocation_size};
use super::queue_state::QueueState;
use crate::{Buffer, Context, Error, Event, Pod, Queue, Result};

/// Pinning takes about a second for every 2 GiB.
const PINNING_TIMEOUT: Duration = Duration::from_secs(60);

/// Page-locked host memory for `len` values of `T`, which tracks its own transfers.
///
/// Transfers can be chained on one queue without waiting; the host and other queues get
/// [`Error::Busy`] until the last has ended. Dropping it never waits for a transfer: memory that
/// is still in use is freed later, or never.
///
/// ```no_run
/// # use cl_core::{Buffer, PinnedBuffer, Queue};
/// # use std::time::Duration;
/// # let context = cl_core::Context::new(cl_core::discover()?.require_device()?)?;
/// let (queue, buffer) = (Queue::new(&context)?, Buffer::<u32>::new(&context, 3)?);
/// let mut pinned = PinnedBuffer::new(&queue, 6)?;
/// pinned.as_mut_slice()?[..3].copy_from_slice(&[1, 2, 3]);
/// queue.upload(&mut pinned, ..3, &buffer, 0)?;
/// // Launch kernels on `buffer` here.
/// queue.download(&mut pinned, 3.., &buffer, 0)?.wait(Duration::from_secs(10))?;
/// assert_eq!(pinned.as_slice()?, [1, 2, 3, 1, 2, 3]);
/// # Ok::<(), cl_core::Error>(())
/// ```
#[derive(Debug)]
pub struct PinnedBuffer<T> {
    state: InUse<Option<Pages>>,
    len: usize,
    element: PhantomData<T>,
}

#[derive(Debug)]
struct Pages {
    /// `None` while the memory is lent to kernels.
    mapping: Option<Mapping>,
    was_lent: bool,
    memory: Arc<Memory>,
    bytes: usize,
    context: Context,
}

#[derive(Debug)]
struct Memory {
    buffer: Handle,
    /// Its owner, unless that is the driver. It is never used but to drop it after the buffer.
    host: Option<AssertUnwindSafe<Box<dyn Any + Send + Sync>>>,
}

#[derive(Debug)]
struct Mapping {
    /// Valid once `event` has succeeded. An address, so that it can cross threads.
    address: usize,
    event: Event,
    queue: Arc<QueueState>,
}

impl PinnedBuffer<u8> {
    /// Pins memory of your own, such as a mapping of huge pages, which NVIDIA pins six times as fast
    /// as it allocates. It should start on a page. It is leaked if this is dropped while lent.
    pub fn from_memory(
        queue: &Queue,
        memory: impl AsMut<[u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (context, mut memory) = (queue.context().clone(), Box::new(memory));
        let slice = (*memory).as_mut();
        if slice.is_empty() {
            return Self::new(queue, 0);
        }
        let bytes = allocation_size::<u8>(&context, slice.len())?;
        // SAFETY: the owner is boxed and not touched again, and `Memory` drops it after the buffer.
        let buffer =
            unsafe { allocate(&context, bytes, CL_MEM_USE_HOST_PTR, slice.as_mut_ptr().cast()) }?;
        Self::map(queue, Memory { buffer, host: Some(AssertUnwindSafe(memory)) }, bytes, bytes)?
            .wait_until_mapped()
    }
}

impl<T: Pod> PinnedBuffer<T> {
    /// Allocates zeroed memory. Waits for the queue's earlier commands.
    pub fn new(queue: &Queue, len: usize) -> Result<Self> {
        // SAFETY: every element is written here.
        let pinned = unsafe { Self::uninit(queue, len) }?;
        // SAFETY: the memory is mapped and idle, and has room for `len` elements.
        unsafe { pinned.address()?.write_bytes(0, len) };
        Ok(pinned)
    }

    /// Like [`new`](Self::new), without the zeroing.
    ///
    /// # Safety
    /// No element may be read before it is written: it holds what the memory held before.
    pub unsafe fn uninit(queue: &Queue, len: usize) -> Result<Self> {
        Self::begin(queue, len)?.wait_until_mapped()
    }

    /// Allocates memory that nobody has written, and does not wait for its mapping.
    pub(super) fn begin(queue: &Queue, len: usize) -> Result<Self> {
        let context = queue.context().clone();
        let bytes = allocation_size::<T>(&context, len)?;
        // SAFETY: the driver allocates the host memory.
        let buffer = unsafe { allocate(&context, bytes, CL_MEM_ALLOC_HOST_PTR, ptr::null_mut()) }?;
        Self::map(queue, Memory { buffer, host: None }, bytes, len)
    }

    fn map(queue: &Queue, memory: Memory, bytes: usize, len: usize) -> Result<Self> {
        let (memory, context) = (Arc::new(memory), queue.context().clone());
        let pages = Pages { mapping: None, was_lent: false, memory, bytes, context };
        let state = InUse { memory: Some(pages), last: None };
        let mut pinned = Self { state, len, element: PhantomData };
        queue.reclaim(&mut pinned)?;
        Ok(pinned)
    }

    fn wait_until_mapped(self) -> Result<Self> {
        self.state.last.iter().try_for_each(|mapping| mapping.wait(PINNING_TIMEOUT))?;
        Ok(self)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The contents, unless the device is using them.
    ///
    /// This makes no driver call once the last transfer, or a later command on its queue, has been
    /// seen to complete; after a [`reclaim`](Queue::reclaim), once that itself has.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.require_idle()?;
        // SAFETY: mapped, aligned and idle; a transfer needs `&mut self`; any bytes are a `T`.
        Ok(unsafe { std::slice::from_raw_parts(self.address()?, self.len) })
    }

    /// The contents, as for [`as_slice`](Self::as_slice).
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.require_idle()?;
        // SAFETY: as in `as_slice`, and the borrow is exclusive.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.address()?, self.len) })
    }

    fn require_idle(&self) -> Result<()> {
        match &self.state.last {
            Some(event) if !event.has_ended()? => Err(Error::Busy),
            _ => Ok(()),
        }
    }

    /// Only one queue's order can tell which transfer is the last.
    fn require_free_for(&self, queue: &Queue) -> Result<()> {
        queue.context().require_same(&self.state.pages()?.context, "pinned buffer")?;
        match &self.state.last {
            Some(event) if event.is_on(&queue.state) => Ok(()),
            _ => self.require_idle(),
        }
    }

    pub(super) fn address(&self) -> Result<*mut T> {
        let Mapping { address, event, queue } =
            self.state.pages()?.mapping.as_ref().ok_or(Error::Busy)?;
        if !event.is_complete()? {
            return Err(Error::Busy);
        }
        let address = ptr::with_exposed_provenance_mut::<T>(*address);
        if address.is_null() || !address.is_aligned() {
            return Err(queue.device().failed("clEnqueueMapBuffer")(CL_MAP_FAILURE));
        }
        Ok(address)
    }

    /// Checks a transfer, and gives its host address, the handle of `buffer` and its bytes there.
    fn prepare(
        &self,
        queue: &Queue,
        range: impl RangeBounds<usize>,
        buffer: &Buffer<T>,
        offset: usize,
    ) -> Result<(*mut c_void, cl_mem, Range<usize>)> {
        let range = resolve(range, self.len)?;
        let span = buffer.span(offset, range.len())?;
        self.require_free_for(queue)?;
        Ok((self.address()?.wrapping_add(range.start).cast(), buffer.raw_for(&queue.state)?, span))
    }

    fn track(&mut self, event: Event) -> Event {
        self.state.last.insert(event).clone()
    }
}

/// The pages are absent only while they are being dropped.
impl InUse<Option<Pages>> {
    fn pages(&self) -> Result<&Pages> {
        self.memory.as_ref().ok_or(Error::Busy)
    }

    fn pages_mut(&mut self) -> Result<&mut Pages> {
        self.memory.as_mut().ok_or(Error::Busy)
    }
}

impl Queue {
    /// Sends a range of `pinned` to `buffer`, from element `offset`.
    pub fn upload<T: Pod>(
        &self,
        pinned: &mut PinnedBuffer<T>,
        range: impl RangeBounds<usize>,
        buffer: &Buffer<T>,
        offset: usize,
    ) -> Result<Event> {
        let (host, raw, span) = pinned.prepare(self, range, buffer, offset)?;
        // SAFETY: both ranges are checked, and `track` keeps the host out until the command ends.
        Ok(pinned.track(unsafe { commands::write(&self.state, host, raw, span, Blocking::No) }?))
    }

    /// Fills a range of `pinned` from `buffer`, from element `offset`.
    pub fn download<T: Pod>(
        &self,
        pinned: &mut PinnedBuffer<T>,
        range: impl RangeBounds<usize>,
        buffer: &Buffer<T>,
        offset: usize,
    ) -> Result<Event> {
        let (host, raw, span) = pinned.prepare(self, range, buffer, offset)?;
        // SAFETY: as in `upload`.
        Ok(pinned.track(unsafe { commands::read(&self.state, host, raw, span, Blocking::No) }?))
    }

    /// Hands `pinned` to the device, so that it can be a kernel's argument. With unified memory
    /// this copies nothing.
    pub fn lend<T: Pod>(&self, pinned: &mut PinnedBuffer<T>) -> Result<Event> {
        pinned.require_free_for(self)?;
        let event = pinned.state.pages_mut()?.unmap(&self.state)?;
        Ok(pinned.track(event))
    }

    /// Takes back a lent buffer. The host can use it once the event completes.
    pub fn reclaim<T: Pod>(&self, pinned: &mut PinnedBuffer<T>) -> Result<Event> {
        pinned.require_free_for(self)?;
        let event = pinned.state.pages_mut()?.map(&self.state)?;
        Ok(pinned.track(event))
    }
}

impl Pages {
    fn map(&mut self, queue: &Arc<QueueState>) -> Result<Event> {
        if self.mapping.as_ref().is_some_and(|mapping| !mapping.event.has_failed()) {
            return Err(Error::Invalid("the pinned buffer is not lent".to_owned()));
        }
        let (memory, bytes, mut address) = (self.memory.buffer.raw(), self.bytes, ptr::null_mut());
        let access = CL_MAP_READ | CL_MAP_WRITE;
        // SAFETY: the range is the whole buffer.
        let event = Event::enqueue(queue, "clEnqueueMapBuffer", None, |queue| unsafe {
            cl::enqueue_map_buffer(
                queue,
                memory,
                CL_NON_BLOCKING,
                access,
                0,
                bytes,
                &mut address,
                0,
                null(),
            )
        })?;
        let address = address.expose_provenance();
        self.mapping = Some(Mapping { address, event: event.clone(), queue: queue.clone() });
        Ok(event)
    }

    fn unmap(&mut self, queue: &Arc<QueueState>) -> Result<Event> {
        let lent = || Error::Invalid("the pinned buffer is already lent".to_owned());
        let address =
            ptr::with_exposed_provenance_mut(self.mapping.as_ref().ok_or_else(lent)?.address);
        // SAFETY: the address is this buffer's mapping, and `&mut self` shows that no slice of it
        // lives.
        let event = Event::enqueue(queue, "clEnqueueUnmapMemObject", None, |queue| unsafe {
            cl::enqueue_unmap_mem_object(queue, self.memory.buffer.raw(), address, 0, null())
        })?;
        (self.mapping, self.was_lent) = (None, true);
        Ok(event)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let Some(queue) = self.mapping.as_ref().map(|mapping| mapping.queue.clone()) else {
            if self.was_lent && self.memory.host.is_some() {
                // Kernels on any queue may still be using it.
                std::mem::forget(self.memory.clone());
            }
            return;
        };
        // Some drivers never free a buffer that is released while it is mapped.
        let last = self
            .unmap(&queue)
            .inspect_err(|error| tracing::debug!("releasing a pinned buffer: {error}"));
        _ = queue.flush();
        if self.memory.host.is_some() {
            drop(InUse { memory: Some(self.memory.clone()), last: last.ok() });
        }
    }
}

impl<T: 'static> Sealed for PinnedBuffer<T> {
    fn value(&self, Target(queue): Target<'_>) -> Result<Value<'_>> {
        let pages = self.state.pages()?;
        queue.context.require_same(&pages.context, "pinned buffer")?;
        if pages.mapping.is_some() {
            return Err(Error::Invalid("lend a pinned buffer before giving it to a kernel".into()));
        }
        Ok(Value::Buffer(pages.memory.buffer.raw(), element_of::<T>()))
    }
}
