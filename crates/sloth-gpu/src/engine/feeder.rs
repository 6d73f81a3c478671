//! A device's thread: the only one that calls its driver.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::memory::Region;
use super::{Shared, State};
use crate::schedule::Order;
use crate::worker::{Fault, Worker};

/// A driver's own wait spins a core and has no deadline, so running steps are polled this many
/// times a latency, with pauses between the two bounds in seconds.
const POLLS: f64 = 32.0;
const SHORTEST_PAUSE: f64 = 30e-6;
const LONGEST_PAUSE: f64 = 2e-3;

impl Shared {
    /// Starts a device in the background. Nothing ever joins its thread, which may hang.
    pub(crate) fn add_device<W: Worker>(
        self: &Arc<Self>,
        name: String,
        number: usize,
        open: impl FnOnce() -> Result<W, Fault> + Send + 'static,
    ) {
        let mut state = self.lock();
        if state.is_closing {
            return;
        }
        let (shared, device) = (self.clone(), state.schedule.add_device(name, number));
        let run = move || {
            let fed = catch_unwind(AssertUnwindSafe(|| shared.feed(device, open()?)));
            let fault = fed.unwrap_or_else(|_| Err(Fault::new("its thread panicked"))).err();
            let mut state = shared.lock();
            state.feeders.remove(&device);
            if let Some(fault) = &fault {
                state.schedule.retire_device(device, fault.reason.clone());
            }
            drop(state);
            shared.news.notify_all();
            if let Some(fault) = fault {
                tracing::warn!(device = number, "dropped: {fault}");
            }
        };
        match cl_cache::spawn("sloth-device", run) {
            Ok(handle) => _ = state.feeders.insert(device, handle.thread().clone()),
            Err(error) => {
                state.schedule.retire_device(device, format!("cannot start a thread: {error}"));
            }
        }
    }

    fn feed<W: Worker>(&self, device: usize, worker: W) -> Result<(), Fault> {
        // A panic must not free staging memory that host tasks are using.
        let mut worker = ManuallyDrop::new(worker);
        let abilities = worker.abilities();
        self.lock().schedule.start_device(device, abilities);
        // Slots with a step under way, and whether that is their chunk's last.
        let mut running: Vec<(usize, bool)> = Vec::new();
        loop {
            let mut state = self.lock();
            if state.may_stop(device) {
                break;
            }
            let order = state.schedule.next_order(device, self.now());
            let pause = state.schedule.latency(device) / POLLS;
            drop(state);
            match order {
                Some(Order::Allocate { slot, pieces }) => {
                    let result = worker.allocate(slot, pieces);
                    self.finish_order(&mut *worker, device, slot, result, true);
                }
                Some(Order::Launch { slot, step }) => match worker.launch(slot, &step) {
                    Ok(()) => running.push((slot, step.is_last)),
                    failed => self.finish_order(&mut *worker, device, slot, failed, false),
                },
                None if running.is_empty() => {
                    thread::park();
                    continue;
                }
                None => thread::park_timeout(Duration::from_secs_f64(
                    pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                )),
            }
            running.retain(|&(slot, is_last)| match worker.poll(slot) {
                Ok(false) => true,
                ended => {
                    self.finish_order(&mut *worker, device, slot, ended.map(drop), is_last);
                    false
                }
            });
        }
        drop(ManuallyDrop::into_inner(worker));
        Ok(())
    }

    /// Tells the schedule, and with `for_host` shows host threads where the slot's memory now is.
    fn finish_order(
        &self,
        worker: &mut impl Worker,
        device: usize,
        slot: usize,
        result: Result<(), Fault>,
        for_host: bool,
    ) {
        let staging = result.and_then(|()| {
            for_host.then(|| worker.staging(slot).map(Region::writable)).transpose()
        });
        if let Err(fault) = &staging {
            tracing::warn!("{fault}");
            worker.discard(slot);
        }
        let mut state = self.lock();
        match staging {
            Ok(Some(region)) => state.staging.insert((device, slot), region),
            _ => state.staging.remove(&(device, slot)),
        };
        state.schedule.finish_order(self.now(), device, slot, staging.map(drop));
    }
}

impl State {
    /// Whether the device's thread should free its memory and end.
    pub(super) fn may_stop(&self, device: usize) -> bool {
        (self.is_closing || self.schedule.is_retired(device))
            && !self.schedule.host_uses_staging(device)
    }
}
