//! What the threads share, and how they sleep and wake each other.
//!
//! Letting go of the lock advances the schedule and wakes whoever then has something to do, so no
//! change has to announce itself.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use cl_cache::DriverThread;
use sloth_cpu::Backend;

use super::memory::{JobMemory, Region};
use crate::Report;
use crate::ledger::{CallerId, JobId, SlotLease};
use crate::schedule::Schedule;

const LONGEST_SPIN: Duration = Duration::from_micros(50);

/// A hung device's thread may keep this for ever.
#[derive(Debug)]
pub(crate) struct Shared {
    state: Mutex<State>,
    pub(super) backend: Backend,
    epoch: Instant,
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) schedule: Schedule,
    pub(super) jobs: HashMap<JobId, JobMemory>,
    /// By device and slot.
    pub(super) slots: HashMap<(usize, usize), Region>,
    /// By device.
    pub(super) device_threads: HashMap<usize, Arc<DriverThread>>,
    /// What the search for devices has found, without the workers.
    pub(super) report: Report,
    pub(super) is_closing: bool,
    /// Host threads that are asleep, and how many others have been woken but are not yet running.
    idle_hosts: Vec<Thread>,
    waking_hosts: usize,
    /// When the idle host thread that keeps the schedule's time will wake.
    alarm: f64,
    /// Threads that wait for a caller's job or stream, or for the devices.
    waiters: HashMap<Option<CallerId>, Vec<Thread>>,
    /// Threads to wake once the lock is free.
    to_wake: Vec<Thread>,
}

impl State {
    pub(crate) fn wake_caller(&mut self, caller: CallerId) {
        self.to_wake.extend(self.waiters.remove(&Some(caller)).into_iter().flatten());
    }

    pub(super) fn wake_callers(&mut self) {
        self.to_wake.extend(self.waiters.drain().flat_map(|(_, threads)| threads));
    }

    pub(super) fn waiting_callers(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn close(&mut self) {
        self.is_closing = true;
        self.wake_hosts(usize::MAX);
    }

    pub(super) fn slot_region(&self, lease: &SlotLease) -> Region {
        self.slots[&lease.place()]
    }

    /// Whether the device's thread should free its memory and end.
    pub(super) fn may_stop(&self, device: usize) -> bool {
        (self.is_closing || self.schedule.workers.devices[device].health.is_dropped())
            && !self.schedule.ledger.is_memory_in_use(device)
    }

    /// The threads that slept last have the warmest caches.
    fn wake_hosts(&mut self, wanted: usize) {
        let count = wanted.saturating_sub(self.waking_hosts).min(self.idle_hosts.len());
        self.waking_hosts += count;
        self.to_wake.extend(self.idle_hosts.drain(self.idle_hosts.len() - count..));
    }

    fn wake_whoever_has_work(&mut self) {
        let wake_time = self.schedule.advance();
        for caller in self.schedule.ledger.take_settled() {
            self.wake_caller(caller);
        }
        for (&device, thread) in &self.device_threads {
            if self.schedule.has_order(device) || self.may_stop(device) {
                self.to_wake.push(thread.thread().clone());
            }
        }
        if !self.idle_hosts.is_empty() {
            let needs_alarm = wake_time < self.alarm;
            self.wake_hosts(self.schedule.available_tasks().max(usize::from(needs_alarm)));
        }
    }
}

impl Shared {
    pub(super) fn new(schedule: Schedule, backend: Backend) -> Self {
        let state = Mutex::new(State {
            schedule,
            jobs: HashMap::new(),
            slots: HashMap::new(),
            device_threads: HashMap::new(),
            report: Report::default(),
            is_closing: false,
            idle_hosts: Vec::new(),
            waking_hosts: 0,
            alarm: f64::INFINITY,
            waiters: HashMap::new(),
            to_wake: Vec::new(),
        });
        Self { state, backend, epoch: Instant::now() }
    }

    pub(crate) fn lock(&self) -> Locked<'_> {
        let _no_unwinding = AbortOnPanic::new();
        let mut guard = self.spin().unwrap_or_else(|| self.state.lock().expect("a panic aborts"));
        // The time is read under the lock, so that it never runs backwards.
        guard.schedule.set_time(self.now());
        Locked { shared: self, guard: Some(guard), _no_unwinding }
    }

    /// The lock is held for microseconds, and a thread that sleeps on it loses its core for longer.
    fn spin(&self) -> Option<MutexGuard<'_, State>> {
        let start = Instant::now();
        while start.elapsed() < LONGEST_SPIN {
            if let Ok(guard) = self.state.try_lock() {
                return Some(guard);
            }
            (0..8).for_each(|_| std::hint::spin_loop());
        }
        None
    }

    fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }
}

/// The lock on the state.
pub(crate) struct Locked<'a> {
    pub(super) shared: &'a Shared,
    /// `None` only while it is being dropped.
    guard: Option<MutexGuard<'a, State>>,
    _no_unwinding: AbortOnPanic,
}

impl Locked<'_> {
    /// Sleeps until the caller has a result or its stream has changed, or a device has started or
    /// ended. It may wake sooner.
    pub(crate) fn wait(mut self, caller: Option<CallerId>, timeout: Option<Duration>) -> Self {
        let (thread, waiters) = (thread::current(), self.waiters.entry(caller).or_default());
        if waiters.iter().all(|waiter| waiter.id() != thread.id()) {
            waiters.push(thread);
        }
        self.park(timeout)
    }

    /// Sleeps until there may be a task, or the schedule's wake time has come.
    pub(super) fn wait_for_task(mut self) -> Self {
        let wake_time = self.schedule.advance();
        let keeps_time = wake_time < self.alarm;
        let place = if keeps_time { 0 } else { self.idle_hosts.len() };
        self.idle_hosts.insert(place, thread::current());
        self.alarm = self.alarm.min(wake_time);
        let seconds = (wake_time - self.shared.now()).max(0.0);

        let mut state = self.park(keeps_time.then(|| Duration::from_secs_f64(seconds)));
        if keeps_time {
            state.alarm = f64::INFINITY;
        }
        match state.idle_hosts.iter().position(|idle| idle.id() == thread::current().id()) {
            Some(place) => _ = state.idle_hosts.remove(place),
            None => state.waking_hosts -= 1,
        }
        state
    }

    fn park(self, timeout: Option<Duration>) -> Self {
        let shared = self.shared;
        drop(self);
        timeout.map_or_else(thread::park, thread::park_timeout);
        shared.lock()
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.wake_whoever_has_work();
        let to_wake = std::mem::take(&mut self.to_wake);
        let warnings = self.schedule.take_warnings();
        self.guard = None;
        // First, so that a caller that then ends the process cannot cut one off.
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        to_wake.iter().for_each(Thread::unpark);
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.guard.as_ref().expect("the lock is held")
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("the lock is held")
    }
}

/// Ends the process if a panic begins while it lives. A lease that was lost in unwinding would hang
/// its call, and a call that unwound would free memory that other threads are still writing.
pub(super) struct AbortOnPanic {
    was_panicking: bool,
}

impl AbortOnPanic {
    pub(super) fn new() -> Self {
        Self { was_panicking: thread::panicking() }
    }
}

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        // An encoder may be used while an earlier panic unwinds. A second one cannot be told from it.
        if thread::panicking() && !self.was_panicking {
            std::process::abort();
        }
    }
}
