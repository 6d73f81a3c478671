//! A device's two threads: the only ones that call its driver. One starts and polls steps, and the
//! other pins memory meanwhile.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use cl_cache::DriverThread;

use super::memory::Region;
use super::state::Shared;
use crate::ledger::{SlotLease, StepLease};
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
            Err(error) => state.schedule.drop_device(device, no_thread(error).reason),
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
    pub(crate) fn drive<W: Worker>(&self, worker: &mut W) -> Result<(), Fault> {
        let (allocate, driver) = (worker.allocator(), thread::current());
        let (send_order, orders) = mpsc::channel::<(SlotLease, Option<W::Memory>)>();
        let (send_memory, allocations) = mpsc::channel();
        let pin = move || {
            for (lease, old) in orders {
                drop(old);
                let memory = allocate(lease.capacity());
                _ = send_memory.send((lease, memory));
                driver.unpark();
            }
        };
        thread::scope(|scope| {
            let builder = thread::Builder::new().name("sloth-pin".to_owned());
            let spawned = builder.spawn_scoped(scope, pin);
            spawned.map_err(no_thread)?;
            let (slots, running) = (ManuallyDrop::new(Vec::new()), Vec::new());
            Driver { link: self, worker, slots, running, send_order, allocations }.run();
            Ok(())
        })
    }
}

struct Driver<'a, W: Worker> {
    link: &'a DeviceLink,
    worker: &'a mut W,
    /// A panic must not free memory that host threads are using.
    slots: ManuallyDrop<Vec<Option<W::Memory>>>,
    running: Vec<(StepLease, W::Running)>,
    /// To and from the thread that pins. An order carries the memory that it replaces.
    send_order: mpsc::Sender<(SlotLease, Option<W::Memory>)>,
    allocations: mpsc::Receiver<(SlotLease, Result<W::Memory, Fault>)>,
}

impl<W: Worker> Driver<'_, W> {
    fn run(mut self) {
        let abilities = self.worker.abilities();
        self.link.shared.lock().schedule.start_device(self.link.device, abilities);
        loop {
            let mut state = self.link.shared.lock();
            if state.may_stop(self.link.device) {
                break;
            }
            let order = state.schedule.next_order(self.link.device);
            let pause =
                Duration::from_secs_f64(state.schedule.policy.poll_interval(self.link.device));
            drop(state);
            match order {
                Some(Order::Allocate(lease)) => self.order_memory(lease),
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

    fn order_memory(&mut self, lease: SlotLease) {
        let slot = lease.place().1;
        if slot == self.slots.len() {
            self.slots.push(None);
        }
        let sent = self.send_order.send((lease, self.slots[slot].take()));
        sent.unwrap_or_else(|_| panic!("the thread that pins memory has ended"));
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
        if let Ok((lease, memory)) = self.allocations.try_recv() {
            let (place, slots) = (lease.place(), &mut self.slots);
            let region = memory.and_then(|m| slots[place.1].insert(m).bytes().map(Region::of_slot));
            let region = region.inspect_err(|fault| self.link.log(fault));
            let mut state = self.link.shared.lock();
            let result = region.map(|region| _ = state.slots.insert(place, region));
            state.schedule.finish_allocation(lease, result);
            state.wake_callers();
        }
    }

    fn finish_step(&self, lease: StepLease, result: Result<Span, Fault>) {
        let result = result.inspect_err(|fault| self.link.log(fault));
        self.link.shared.lock().schedule.finish_step(lease, result);
    }
}

fn no_thread(error: io::Error) -> Fault {
    Fault::new(format!("cannot start a thread: {error}"))
}
