//! How large a started device's launches are, and how much memory they need.

use std::ops::Range;

use super::constants::*;
use super::share::Offer;
use super::speed::{Concurrency, Speed};
use crate::health::Health;
use crate::ledger::{Role, Slot};
use crate::worker::{Abilities, STAGED_PIECE_SIZE, Step, slot_bytes};

#[derive(Debug)]
pub(crate) struct Sizing {
    abilities: Abilities,
    speeds: Vec<Speed>,
    concurrency: Concurrency,
    /// The most pieces that callers have ever had for it at once.
    peak_load: usize,
    /// Slots that streams have asked for.
    wanted_buffers: usize,
}

impl Sizing {
    pub(crate) fn new(abilities: Abilities) -> Self {
        let speeds = abilities.kernels.iter().copied().map(Speed::new).collect();
        let concurrency = Concurrency::new(abilities.queues);
        Self { abilities, speeds, concurrency, peak_load: 1, wanted_buffers: 0 }
    }

    pub(super) fn record_load(&mut self, load: usize) {
        self.peak_load = self.peak_load.max(load);
    }

    /// Learns from a step that was in flight among `mean_load` pieces. `on_device` is when it ran,
    /// on the device's clock.
    pub(super) fn record_step(
        &mut self,
        step: &Step,
        in_flight: Range<f64>,
        on_device: Range<f64>,
        mean_load: f64,
    ) {
        let a_layer = |span: &Range<f64>| (span.end - span.start) / step.layers.len() as f64;
        self.speeds[step.kernel].record(mean_load, a_layer(&on_device), a_layer(&in_flight));
        self.concurrency.record(in_flight, on_device);
    }

    /// Asks for one more slot to lend to streams. Over half the budget is no use without staging.
    pub(crate) fn want_buffer(&mut self) {
        let affordable = self.abilities.budget / 2 / slot_bytes(self.largest_slot());
        // A launch holds a buffer a little longer than its stream does.
        let useful = self.window() / self.largest_slot() + 2;
        self.wanted_buffers = (self.wanted_buffers + 1).min(useful).min(affordable);
    }

    pub(super) fn speed(&self, kernel: usize) -> Speed {
        self.speeds[kernel]
    }

    /// The kernel with the least latency among those that so many pieces do not overload. The
    /// estimates play no part, so a bad sample cannot keep a kernel from being measured again.
    pub(super) fn kernel_for(&self, load: usize) -> usize {
        let suits = |speed: &Speed| load as f64 <= QUICK_KERNEL_WIDTHS * speed.traits.width as f64;
        self.speeds.iter().rposition(suits).unwrap_or(0)
    }

    pub(super) fn concurrency(&self) -> usize {
        self.concurrency.get().min(self.abilities.queues)
    }

    /// One more than run at once: it hides its transfers, and shows if more can run.
    pub(super) fn queues(&self) -> usize {
        (self.concurrency() + 1).min(self.abilities.queues)
    }

    /// Pieces that streams need in flight to keep it busy while they read and write.
    pub(super) fn window(&self) -> usize {
        (LOADS_IN_MEMORY * self.full_load() as f64) as usize
    }

    pub(super) fn largest_slot(&self) -> usize {
        let pieces = (self.affordable_load() / 4).min(self.abilities.largest_buffer);
        1 << pieces.clamp(1, LARGEST_SLOT).ilog2()
    }

    /// One on each queue fills the device.
    pub(super) fn largest_launch(&self, health: &Health) -> usize {
        let (pieces, slot) = (self.full_load().div_ceil(self.queues()), self.largest_slot());
        let whole_slots = if pieces > slot { (pieces + slot / 2) / slot * slot } else { pieces };
        whole_slots.min(self.abilities.largest_buffer).min(health.limit())
    }

    pub(super) fn offer(
        &self,
        device: usize,
        health: &Health,
        backlog: f64,
        kernel: usize,
        layers: usize,
    ) -> Offer {
        let Speed { latency, rate, .. } = self.speeds[kernel];
        let in_flight = health.limit().saturating_mul(self.queues()).min(self.full_load());
        let rate = rate.min(in_flight as f64 / latency) / layers as f64;
        // A launch that joins others shares the device with them for a while.
        let soonest = backlog.max(ROUND_TRIP * latency * layers as f64 + backlog / 2.0);
        Offer { device: Some(device), rate, backlog, soonest }
    }

    /// The next slot to allocate, with its role and capacity. Staging grows with the largest load
    /// so far. Freeing a slot stalls the whole driver, so all have one size unless memory is short.
    pub(super) fn next_slot(
        &self,
        health: &Health,
        slots: &[Slot],
    ) -> Option<(usize, Role, usize)> {
        let capacity = self.largest_slot().min(health.limit());
        // Launches seldom fill their slots, and each has at least one.
        let pieces = self.peak_load.saturating_mul(2).min(self.window());
        let launches = self.peak_load.div_ceil(SMALLEST_LAUNCH.min(self.largest_launch(health)));
        let staging = pieces.div_ceil(self.largest_slot()).max(launches.min(self.queues() + 2));

        let is_whole = |slot: &Slot| slot.capacity() >= capacity;
        let count =
            |role| slots.iter().filter(|slot| slot.role() == role && is_whole(slot)).count();
        let wanted = [(Role::Staging, staging), (Role::Buffer, self.wanted_buffers)];
        wanted.into_iter().filter(|&(role, wanted)| count(role) < wanted).find_map(|(role, _)| {
            let is_spare = |slot: &Slot| slot.role() == role && slot.is_free() && !is_whole(slot);
            let replaced = slots.iter().position(is_spare).unwrap_or(slots.len());
            let kept = slots.iter().map(Slot::bytes).sum::<usize>()
                - slots.get(replaced).map_or(0, Slot::bytes);
            (kept + slot_bytes(capacity) <= self.abilities.budget)
                .then_some((replaced, role, capacity))
        })
    }

    /// Pieces in flight that keep it busy, within its budget and a display's watchdog.
    pub(super) fn full_load(&self) -> usize {
        let Speed { latency, rate, .. } = self.speeds[0];
        let in_time = (rate * WATCHDOG_SECONDS.max(2.0 * latency)) as usize;
        self.affordable_load().min(in_time).max(1)
    }

    fn affordable_load(&self) -> usize {
        self.abilities.full_load.min(self.abilities.budget / STAGED_PIECE_SIZE / 2)
    }
}
