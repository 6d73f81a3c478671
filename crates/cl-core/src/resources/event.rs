//! Waiting for commands.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};
use std::{hint, mem, ptr, thread};

use cl3::error_codes::CL_OUT_OF_HOST_MEMORY;
use cl3::event as cl;
use cl3::types::{cl_command_queue, cl_event};

use super::handle::{EVENT, Handle, decode, raw_access};
use super::host_copy::HostCopy;
use super::queue_state::{Order, QueueState};
use super::watcher::{PROMPT, pause_after};
use crate::lock::lock;
use crate::{Context, Device, Error, Result};

/// The shortest sleep takes about 90 µs on Linux. From here on, that is a small part of a wait.
const SPIN: Duration = Duration::from_micros(500);

/// When to give up: an `Instant`, or a `Duration` from now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Deadline(Option<Instant>);

impl From<Instant> for Deadline {
    fn from(instant: Instant) -> Self {
        Self(Some(instant))
    }
}

impl From<Duration> for Deadline {
    fn from(duration: Duration) -> Self {
        Self(Instant::now().checked_add(duration))
    }
}

/// When a command passed each stage, in nanoseconds on the device's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Profile {
    /// The host enqueued it.
    pub queued: u64,
    /// The driver sent it to the device.
    pub submitted: u64,
    /// The device began it.
    pub started: u64,
    /// The device finished it.
    pub ended: u64,
}

impl Profile {
    /// How long the device worked on it.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.ended.saturating_sub(self.started))
    }
}

/// An enqueued command. Clones share it, and dropping it neither waits nor cancels.
///
/// It is also a future, for any executor. One thread for each context polls the driver while any
/// is pending.
///
/// ```
/// async fn clear(queue: &cl_core::Queue, buffer: &cl_core::Buffer<u32>) -> cl_core::Result<()> {
///     queue.fill(buffer, .., 0)?.await
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Event(Arc<Command>);

#[derive(Debug)]
struct Command {
    handle: Handle,
    origin: Origin,
    call: &'static str,
    /// The kernel, for errors.
    subject: Option<Arc<str>>,
    is_flushed: AtomicBool,
    is_blocking: AtomicBool,
    /// Zero or the error code, once the end has been seen.
    status: OnceLock<i32>,
    wakers: Mutex<Vec<Waker>>,
    /// Set if it is the last part of a larger command, for which it then stands.
    earlier_parts: OnceLock<Vec<Event>>,
}

#[derive(Debug)]
enum Origin {
    Queue(Arc<QueueState>, Order),
    Foreign(Context),
}

raw_access!(Event, "cl_event");

impl Event {
    /// Runs one of cl3's enqueue functions, whose OpenCL name is `call`.
    pub(super) fn enqueue(
        queue: &Arc<QueueState>,
        call: &'static str,
        subject: Option<&Arc<str>>,
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>,
    ) -> Result<Self> {
        let failed = |code| queue.device().failed(call)(code).about(subject);
        let (handle, order) = queue.enqueue(enqueue).map_err(failed)?;
        Ok(Self::wrap(handle, Origin::Queue(queue.clone(), order), call, subject.cloned()))
    }

    /// Shares another library's event, which may be a user event, and flushes its queue. The caller
    /// keeps its own reference.
    ///
    /// # Safety
    /// `raw` must be a live `cl_event`.
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Result<Self> {
        let (device, ask) = (context.device(), |parameter| cl::get_event_data(raw, parameter));
        context.require_owner(ask(cl::CL_EVENT_CONTEXT), "clGetEventInfo", "event")?;
        let queue: usize =
            decode(ask(cl::CL_EVENT_COMMAND_QUEUE)).map_err(device.failed("clGetEventInfo"))?;
        if queue != 0 {
            cl3::command_queue::flush(ptr::with_exposed_provenance_mut(queue))
                .map_err(device.failed("clFlush"))?;
        }
        // SAFETY: the caller's contract.
        let handle = unsafe { Handle::retain(raw, &EVENT, device) }?;
        Ok(Self::wrap(handle, Origin::Foreign(context.clone()), "a raw event's command", None))
    }

    fn wrap(handle: Handle, origin: Origin, call: &'static str, subject: Option<Arc<str>>) -> Self {
        let (is_flushed, is_blocking, status, wakers, earlier_parts) = Default::default();
        Self(Arc::new(Command {
            handle,
            origin,
            call,
            subject,
            is_flushed,
            is_blocking,
            status,
            wakers,
            earlier_parts,
        }))
    }

    /// Whether the command has succeeded; an error if it failed. The first call flushes the queue,
    /// and none reaches the driver once the end has been seen.
    pub fn is_complete(&self) -> Result<bool> {
        for part in self.earlier_parts() {
            if !part.is_complete()? {
                return Ok(false);
            }
        }
        match self.status()? {
            None => Ok(false),
            Some(cl::CL_COMPLETE) => Ok(true),
            Some(code) => {
                Err(self.device().failed(self.0.call)(code).about(self.0.subject.as_ref()))
            }
        }
    }

    /// Waits until the command ends, or fails with [`Error::Timeout`] at the deadline.
    ///
    /// It polls, because a driver's own wait may spin a core and cannot be ended. It does not sleep
    /// in the first half millisecond. After that each pause is a 32nd of the time so far, up to
    /// 2 ms.
    pub fn wait(&self, deadline: impl Into<Deadline>) -> Result<()> {
        let (start, Deadline(deadline)) = (Instant::now(), deadline.into());
        while !self.is_complete()? {
            let now = Instant::now();
            let waited = now - start;
            let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(now));
            if left.is_zero() {
                let device = Some(self.device().to_string());
                return Err(Error::Timeout { call: self.0.call, device, waited });
            }
            if waited >= SPIN {
                thread::sleep(pause_after(waited, PROMPT).min(left));
            } else if self.device().is_gpu() {
                hint::spin_loop();
            } else {
                // The driver needs this core for the command itself.
                thread::yield_now();
            }
        }
        Ok(())
    }

    /// The times of a completed command from a [profiling](crate::Queue::with_profiling) queue.
    pub fn profile(&self) -> Result<Profile> {
        let first = self.earlier_parts().first().unwrap_or(self);
        let time = |part: &Self, stage| {
            decode(cl::get_event_profiling_data(part.as_raw(), stage))
                .map(|ticks| self.device().nanoseconds(ticks))
                .map_err(self.device().failed("clGetEventProfilingInfo"))
        };
        Ok(Profile {
            queued: time(first, cl::CL_PROFILING_COMMAND_QUEUED)?,
            submitted: time(first, cl::CL_PROFILING_COMMAND_SUBMIT)?,
            started: time(first, cl::CL_PROFILING_COMMAND_START)?,
            ended: time(self, cl::CL_PROFILING_COMMAND_END)?,
        })
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        match &self.0.origin {
            Origin::Queue(queue, _) => &queue.context,
            Origin::Foreign(context) => context,
        }
    }

    fn device(&self) -> &Device {
        self.context().device()
    }

    fn handle(&self) -> &Handle {
        &self.0.handle
    }

    fn earlier_parts(&self) -> &[Self] {
        self.0.earlier_parts.get().map_or(&[], Vec::as_slice)
    }

    /// Call it once, before the caller of the command gets the event.
    pub(super) fn set_earlier_parts(&self, parts: Vec<Self>) {
        _ = self.0.earlier_parts.set(parts);
    }

    /// Whether the command has let go of its memory, by success or failure. Makes no driver call
    /// if its own end or that of a later command has been seen.
    pub(super) fn has_ended(&self) -> Result<bool> {
        match &self.0.origin {
            Origin::Queue(queue, order) if queue.is_known_to_have_ended(*order) => Ok(true),
            _ => Ok(self.status()?.is_some()),
        }
    }

    /// Whether it was seen to fail. Makes no driver call.
    pub(super) fn has_failed(&self) -> bool {
        self.0.status.get().is_some_and(|&status| status != cl::CL_COMPLETE)
    }

    pub(super) fn is_on(&self, queue: &Arc<QueueState>) -> bool {
        matches!(&self.0.origin, Origin::Queue(own, _) if Arc::ptr_eq(own, queue))
    }

    /// Has its queue keep `source` until the command ends. The event must be kept until then.
    pub(super) fn keep_until_end(&self, source: HostCopy) {
        match &self.0.origin {
            Origin::Queue(queue, order) => queue.keep_until_end(*order, source),
            Origin::Foreign(_) => unreachable!("only a queue's own writes have a source"),
        }
    }

    /// Makes sure that the device will start on the command.
    pub(super) fn flush(&self) -> Result<()> {
        if let Origin::Queue(queue, _) = &self.0.origin
            && !self.0.is_flushed.load(Ordering::Relaxed)
        {
            queue.flush()?;
            self.0.is_flushed.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Notes that a blocking call enqueued it. Such a call has flushed and waited, and doing both
    /// again adds a fifth to a small transfer on NVIDIA's driver.
    pub(super) fn set_blocking(&self) {
        self.0.is_flushed.store(true, Ordering::Relaxed);
        self.0.is_blocking.store(true, Ordering::Relaxed);
    }

    /// Zero or the error code, if the command has ended.
    fn status(&self) -> Result<Option<i32>> {
        if let Some(&status) = self.0.status.get() {
            return Ok(Some(status));
        }
        self.flush()?;
        let status = cl::get_event_info(self.as_raw(), cl::CL_EVENT_COMMAND_EXECUTION_STATUS)
            .map_err(self.device().failed("clGetEventInfo"))?
            .to_int();
        if status > cl::CL_COMPLETE {
            return Ok(None);
        }
        if status == cl::CL_COMPLETE && !self.0.is_blocking.load(Ordering::Relaxed) {
            // Unlike the query, this makes the command's writes visible to the host.
            cl::wait_for_events(&[self.as_raw()])
                .map_err(self.device().failed("clWaitForEvents"))?;
        }
        if let Origin::Queue(queue, order) = &self.0.origin {
            queue.record_end(*order, status == cl::CL_COMPLETE);
        }
        Ok(Some(*self.0.status.get_or_init(|| status)))
    }

    /// Wakes the wakers when the command ends or its driver fails, unless the event is gone.
    fn wake_at_end(&self) -> Result<()> {
        let command = Arc::downgrade(&self.0);
        let is_done = move || {
            let Some(event) = command.upgrade().map(Self) else { return true };
            if event.is_complete() == Ok(false) {
                return false;
            }
            let wakers = mem::take(&mut *lock(&event.0.wakers));
            wakers.into_iter().for_each(Waker::wake);
            true
        };
        self.context().watcher().watch(PROMPT, is_done).map_err(|_| {
            lock(&self.0.wakers).clear();
            self.device().failed("starting a thread")(CL_OUT_OF_HOST_MEMORY)
        })
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<()>> {
        if self.is_complete()? {
            return Poll::Ready(Ok(()));
        }
        let mut wakers = lock(&self.0.wakers);
        let is_watched = !wakers.is_empty();
        if !wakers.iter().any(|waker| waker.will_wake(task.waker())) {
            wakers.push(task.waker().clone());
        }
        drop(wakers);
        if !is_watched {
            self.wake_at_end()?;
        }
        Poll::Pending
    }
}
