//! The part of a queue that its events share.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};
use std::thread::{self, ThreadId};

use cl3::command_queue as cl;
use cl3::types::{cl_command_queue, cl_event};

use super::handle::{EVENT, Handle, QUEUE};
use super::host_copy::HostCopy;
use crate::lock::lock;
use crate::{Context, Device, Result};

/// A command's place in its queue. Threads may enqueue at once, so the place has two bounds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    /// Commands with numbers up to this one were enqueued before the call for this one began.
    follows: u64,
    /// Its number, taken after that call returned.
    number: u64,
}

#[derive(Debug)]
pub(super) struct QueueState {
    pub(super) handle: Handle,
    pub(super) context: Context,
    enqueued: AtomicU64,
    /// Commands with numbers up to this one are known to have ended.
    ended: AtomicU64,
    /// Host memory that commands read, with their numbers, oldest first.
    sources: Mutex<VecDeque<(u64, HostCopy)>>,
    /// Shared by the threads that are enqueueing, unless one of them has it to itself.
    access: RwLock<()>,
    /// That thread.
    exclusive_thread: Mutex<Option<ThreadId>>,
}

/// Keeps other threads from enqueueing until it is dropped.
pub(super) struct Exclusive<'a> {
    queue: &'a QueueState,
    _access: RwLockWriteGuard<'a, ()>,
}

impl Drop for Exclusive<'_> {
    fn drop(&mut self) {
        *lock(&self.queue.exclusive_thread) = None;
    }
}

impl QueueState {
    pub(super) fn create(context: &Context, properties: u64) -> Result<Arc<Self>> {
        let device = context.device();
        // SAFETY: the device is the context's; the result is a new queue.
        let handle = unsafe {
            let raw = cl::create_command_queue(context.as_raw(), device.as_raw(), properties)
                .map_err(device.failed("clCreateCommandQueue"))?;
            Handle::own(raw, &QUEUE)
        };
        Ok(Self::wrap(handle, context))
    }

    /// The queue must be in-order.
    pub(super) fn wrap(handle: Handle, context: &Context) -> Arc<Self> {
        let (enqueued, ended, sources, access, exclusive_thread) = Default::default();
        Arc::new(Self {
            handle,
            context: context.clone(),
            enqueued,
            ended,
            sources,
            access,
            exclusive_thread,
        })
    }

    pub(super) fn device(&self) -> &Device {
        self.context.device()
    }

    pub(super) fn flush(&self) -> Result<()> {
        cl::flush(self.handle.raw()).map_err(self.device().failed("clFlush"))
    }

    /// Waits for the calls that other threads have begun. It must not be nested.
    pub(super) fn exclusive(&self) -> Exclusive<'_> {
        let access = self.access.write().unwrap_or_else(PoisonError::into_inner);
        *lock(&self.exclusive_thread) = Some(thread::current().id());
        Exclusive { queue: self, _access: access }
    }

    /// Runs one of cl3's enqueue functions, and owns the event that it returns.
    pub(super) fn enqueue(
        &self,
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>,
    ) -> Result<(Handle, Order), i32> {
        let is_exclusive =
            lock(&self.exclusive_thread).is_some_and(|id| id == thread::current().id());
        let _access = (!is_exclusive).then(|| self.access.read());
        let follows = self.enqueued.load(SeqCst);
        let raw = enqueue(self.handle.raw())?;
        let number = self.enqueued.fetch_add(1, SeqCst) + 1;
        // SAFETY: every enqueue function returns a new event.
        Ok((unsafe { Handle::own(raw, &EVENT) }, Order { follows, number }))
    }

    /// Keeps `source` until the command is seen to end. Its event must be kept until then too.
    pub(super) fn keep_until_end(&self, order: Order, source: HostCopy) {
        lock(&self.sources).push_back((order.number, source));
    }

    /// A success shows that the earlier commands have ended as well. A failure may overtake them.
    pub(super) fn record_end(&self, order: Order, has_succeeded: bool) {
        if has_succeeded {
            let was_alone = order.number == order.follows + 1;
            self.ended.fetch_max(if was_alone { order.number } else { order.follows }, SeqCst);
        }
        let (mut sources, ended) = (lock(&self.sources), self.ended.load(SeqCst));
        while sources.front().is_some_and(|(n, _)| *n <= ended || *n == order.number) {
            sources.pop_front();
        }
    }

    pub(super) fn is_known_to_have_ended(&self, order: Order) -> bool {
        order.number <= self.ended.load(SeqCst)
    }

    pub(super) fn is_known_to_be_idle(&self) -> bool {
        self.ended.load(SeqCst) == self.enqueued.load(SeqCst)
    }
}
