//! Waiting for commands.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cl3::event as cl;

use super::handle::Handle;
use super::kernel::decode;
use super::queue::Stream;
use crate::{Error, Result};

/// A wait oversleeps by at most this fraction of its length, within the two bounds below.
const PAUSE_DIVISOR: u32 = 32;
const SHORTEST_PAUSE: Duration = Duration::from_micros(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// When to give up: an `Instant`, or a `Duration` from now.
#[derive(Clone, Copy, Debug)]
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

/// An enqueued command. Clones share it, and dropping it neither waits nor cancels.
#[derive(Clone, Debug)]
pub struct Event(Arc<Command>);

#[derive(Debug)]
struct Command {
    handle: Handle,
    stream: Arc<Stream>,
    call: &'static str,
    order: Order,
    flushed: AtomicBool,
    /// Zero or the error code, once the end has been seen.
    status: OnceLock<i32>,
}

/// A command's place in its queue. Threads may enqueue at once, so the place has two bounds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    /// Commands with numbers up to this one were enqueued before this one began to be.
    pub(super) follows: u64,
    /// Its number, taken after it was enqueued.
    pub(super) number: u64,
}

/// When a command passed each stage, in nanoseconds on the device's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Event {
    pub(super) fn new(
        handle: Handle,
        stream: Arc<Stream>,
        call: &'static str,
        order: Order,
    ) -> Self {
        let (flushed, status) = Default::default();
        Self(Arc::new(Command { handle, stream, call, order, flushed, status }))
    }

    /// Whether the command has succeeded; an error if it failed. The first call flushes the queue,
    /// and none reaches the driver once the end has been seen.
    pub fn is_complete(&self) -> Result<bool> {
        match self.poll()? {
            None => Ok(false),
            Some(cl::CL_COMPLETE) => Ok(true),
            Some(code) => Err(self.0.stream.device().failed(self.0.call)(code)),
        }
    }

    /// Sleeps until the command ends, or fails with [`Error::Timeout`] at the deadline.
    ///
    /// It polls, because a driver's own wait spins a core and cannot be ended. Each pause is a
    /// 32nd of the time waited so far, between 30 µs and 2 ms.
    pub fn wait(&self, deadline: impl Into<Deadline>) -> Result<()> {
        let (start, Deadline(deadline)) = (Instant::now(), deadline.into());
        while !self.is_complete()? {
            let (now, waited) = (Instant::now(), start.elapsed());
            let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(now));
            if left.is_zero() {
                let device = Some(self.0.stream.device().to_string());
                return Err(Error::Timeout { call: self.0.call, device, waited });
            }
            std::thread::sleep(
                (waited / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(left),
            );
        }
        Ok(())
    }

    /// The times of a completed command from a [profiling](crate::Queue::with_profiling) queue.
    pub fn profile(&self) -> Result<Profile> {
        let time = |stage| {
            decode(cl::get_event_profiling_data(self.0.handle.raw(), stage))
                .map_err(self.0.stream.device().failed("clGetEventProfilingInfo"))
        };
        Ok(Profile {
            queued: time(cl::CL_PROFILING_COMMAND_QUEUED)?,
            submitted: time(cl::CL_PROFILING_COMMAND_SUBMIT)?,
            started: time(cl::CL_PROFILING_COMMAND_START)?,
            ended: time(cl::CL_PROFILING_COMMAND_END)?,
        })
    }

    /// Whether the command has let go of its memory, by success or failure. Makes no driver call
    /// if its own end or that of a later command has been seen.
    pub(super) fn has_ended(&self) -> Result<bool> {
        let passed = self.0.order.number <= self.0.stream.ended.load(Ordering::Acquire);
        Ok(passed || self.poll()?.is_some())
    }

    /// Whether it was seen to fail. Makes no driver call.
    pub(super) fn has_failed(&self) -> bool {
        self.0.status.get().is_some_and(|&status| status != cl::CL_COMPLETE)
    }

    pub(super) fn stream(&self) -> &Arc<Stream> {
        &self.0.stream
    }

    fn poll(&self) -> Result<Option<i32>> {
        let Command { handle, stream, order, flushed, status, .. } = &*self.0;
        if let Some(&status) = status.get() {
            return Ok(Some(status));
        }
        if !flushed.load(Ordering::Relaxed) {
            stream.flush()?;
            flushed.store(true, Ordering::Relaxed);
        }
        let device = stream.device();
        let now: i32 =
            decode(cl::get_event_data(handle.raw(), cl::CL_EVENT_COMMAND_EXECUTION_STATUS))
                .map_err(device.failed("clGetEventInfo"))?;
        if now > cl::CL_COMPLETE {
            return Ok(None);
        }
        if now == cl::CL_COMPLETE {
            // Returns at once. Unlike the query, it makes the command's writes visible to the host.
            cl::wait_for_events(&[handle.raw()]).map_err(device.failed("clWaitForEvents"))?;
            stream.ended.fetch_max(order.follows, Ordering::Release);
        }
        Ok(Some(*status.get_or_init(|| now)))
    }
}
