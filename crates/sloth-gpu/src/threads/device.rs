//! A device's thread: the only one that calls its driver.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use cl_cache::DriverThread;

use super::memory::Region;
use super::state::Shared;
use crate::ledger::{SlotLease, StepLease};
use crate::pages;
use crate::schedule::Order;
use crate::worker::{Fault, SlotMemory, Span, Worker};

impl Shared {
    /// Adds a device, whose thread `start` makes. Nothing ever joins it, since it may hang.
    pub(crate) fn add_device(
        self: &Arc<Self>,
        name: String,
        number: usize,
        start: impl FnOnce(DeviceLink) -> io::Result<DriverThread>,
    ) {
        let mut state = self.lock();
        if state.is_closing {
            return;
        }
        let device = state.schedule.add_device(name.clone(), number);
        match start(DeviceLink { shared: self.clone(), device, name }) {
            Ok(thread) => _ = state.device_threads.insert(device, thread.into()),
            Err(error) => {
                state.schedule.drop_device(device, format!("cannot start a thread: {error}"))
            }
        }
    }
}

/// A device's place in the pipeline.
#[derive(Clone, Debug)]
pub(crate) struct DeviceLink {
    shared: Arc<Shared>,
    device: usize,
    name: String,
}

impl DeviceLink {
    /// Drops the device, because opening or driving it has failed.
    pub(crate) fn fail(&self, fault: Fault) {
        let mut state = self.shared.lock();
        state.schedule.drop_device(self.device, fault.reason);
        state.wake_callers();
    }

    fn log(&self, fault: &Fault) {
        tracing::info!("{}: {fault}", self.name);
    }

    /// Runs the device until it is dropped or the pipeline closes.
    pub(crate) fn drive<W: Worker>(&self, worker: &mut W) {
        let (slots, running) = (ManuallyDrop::new(Vec::new()), Vec::new());
        DeviceLoop { link: self, worker, slots, running }.run();
    }
}

struct DeviceLoop<'a, W: Worker> {
    link: &'a DeviceLink,
    worker: &'a mut W,
    /// A panic must not free memory that host threads are using.
    slots: ManuallyDrop<Vec<Option<W::Memory>>>,
    running: Vec<(StepLease, W::Running)>,
}

impl<W: Worker> DeviceLoop<'_, W> {
    fn run(mut self) {
        let abilities = self.worker.abilities();
        self.link.shared.lock().schedule.start_device(self.link.device, abilities);
        loop {
            let mut state = self.link.shared.lock();
            if state.may_stop(self.link.device) {
                break;
            }
            let order = state.schedule.next_order(self.link.device);
            let pause = Duration::from_secs_f64(
                state.schedule.workers.devices[self.link.device].poll_interval(),
            );
            drop(state);
            match order {
                Some(Order::Allocate(leases)) => self.allocate(leases),
                Some(Order::Step(lease)) => {
                    match self.worker.start(lease.step(), &mut self.slots) {
                        Ok(running) => self.running.push((lease, running)),
                        Err(fault) => self.finish_step(lease, Err(fault)),
                    }
                }
                None if self.running.is_empty() => thread::park(),
                // There a timed park ends on a tick of 15.6 ms, and only a sleep is finer.
                None if cfg!(windows) => thread::sleep(pause),
                None => thread::park_timeout(pause),
            }
            self.poll();
        }
        drop(ManuallyDrop::into_inner(self.slots));
    }

    /// Stops at the first slot that fails.
    fn allocate(&mut self, leases: Vec<SlotLease>) {
        for lease in &leases {
            let count = self.slots.len().max(lease.place().1 + 1);
            self.slots.resize_with(count, || None);
            self.slots[lease.place().1] = None;
        }
        let mut regions = Vec::new();
        let memories = pages::allocate_resident(leases.iter().map(SlotLease::capacity));
        let result = leases.iter().zip(memories).try_for_each(|(lease, memory)| {
            let reason = |error| format!("cannot allocate staging: {error}");
            let memory =
                memory.map_err(|error| Fault { reason: reason(error), out_of_memory: true })?;
            let pinned = self.slots[lease.place().1].insert(self.worker.pin(memory)?);
            regions.push((lease.place(), Region::of_slot(pinned.bytes()?)));
            Ok(())
        });
        let result = result.inspect_err(|fault| self.link.log(fault));
        let mut state = self.link.shared.lock();
        state.schedule.finish_allocation(leases, result.map_err(|fault| (regions.len(), fault)));
        state.slots.extend(regions);
        state.wake_callers();
    }

    fn poll(&mut self) {
        for (lease, mut running) in std::mem::take(&mut self.running) {
            let result = match self.worker.poll(&mut running) {
                Ok(Poll::Pending) => {
                    self.running.push((lease, running));
                    continue;
                }
                Ok(Poll::Ready(span)) => Ok(span),
                Err(fault) => Err(fault),
            };
            // Releasing can hang too, and only an open step has a deadline.
            drop(running);
            self.finish_step(lease, result);
        }
    }

    fn finish_step(&self, lease: StepLease, result: Result<Span, Fault>) {
        let result = result.inspect_err(|fault| self.link.log(fault));
        self.link.shared.lock().schedule.finish_step(lease, result);
    }
}
