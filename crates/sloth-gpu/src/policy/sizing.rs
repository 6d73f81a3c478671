//! How large a started device's launches are, and how much memory they need.

use std::ops::Range;

use super::constants::*;
use super::share::Offer;
use super::speed::{Concurrency, Speed};
use crate::health::Health;
use crate::ledger::{Role, Slot};
use crate::worker::{Abilities, STAGED_PIECE_SIZE, Step};

#[derive(Debug)]
pub(crate) struct Sizing {
    abilities: Abilities,
    speeds: Vec<Speed>,
    concurrency: Concurrency,
    /// The most pieces that callers have ever had for it at once, and streams alone.
    peak_load: usize,
    peak_streamed: usize,
}

impl Sizing {
    pub(crate) fn new(abilities: Abilities) -> Self {
        let speeds = abilities.kernels.iter().copied().map(Speed::new).collect();
        let concurrency = Concurrency::new(abilities.queues);
        Self { abilities, speeds, concurrency, peak_load: 1, peak_streamed: 0 }
    }

    /// `streamed` is the part of the load that would come in pinned buffers.
    pub(crate) fn record_load(&mut self, load: usize, streamed: usize) {
        self.peak_load = self.peak_load.max(load);
        self.peak_streamed = self.peak_streamed.max(streamed);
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

    /// The steps to keep in flight: one more than run at once. The extra one is transferred
    /// meanwhile, and shows if the driver can run more.
    pub(super) fn queues(&self) -> usize {
        (self.concurrency() + 1).min(self.abilities.queues)
    }

    /// Pieces that streams need in flight to keep it busy while they read and write.
    pub(super) fn window(&self) -> usize {
        (LOADS_IN_MEMORY * self.full_load() as f64) as usize
    }

    pub(super) fn largest_slot(&self) -> usize {
        let pieces = (self.abilities.affordable_load() / 4).min(self.abilities.largest_buffer);
        1 << pieces.clamp(1, LARGEST_SLOT).ilog2()
    }

    /// Pieces in a launch, such that one launch on each queue fills the device.
    pub(super) fn largest_launch(&self, health: &Health) -> usize {
        let (pieces, slot) = (self.full_load().div_ceil(self.queues()), self.largest_slot());
        let whole_slots = if pieces > slot { (pieces + slot / 2) / slot * slot } else { pieces };
        whole_slots.min(self.abilities.largest_buffer).min(health.limit())
    }

    /// What it can do with launches of up to `limit` pieces.
    pub(super) fn offer(
        &self,
        device: usize,
        limit: usize,
        backlog: f64,
        kernel: usize,
        layers: usize,
    ) -> Offer {
        let Speed { latency, rate, .. } = self.speeds[kernel];
        let in_flight = limit.saturating_mul(self.queues()).min(self.full_load());
        let rate = rate.min(in_flight as f64 / latency) / layers as f64;
        // A launch that joins others shares the device with them for a while.
        let soonest = backlog.max(ROUND_TRIP * latency * layers as f64 + backlog / 2.0);
        Offer { device: Some(device), rate, backlog, soonest }
    }

    /// The slots to allocate, with their roles and capacities. Memory grows with the largest load
    /// so far. Freeing a slot stalls the whole driver, so all have one size unless memory is short.
    pub(super) fn missing_slots(
        &self,
        health: &Health,
        slots: &[Slot],
    ) -> Vec<(usize, Role, usize)> {
        let (largest, capacity) = (self.largest_slot(), self.largest_slot().min(health.limit()));
        // Launches seldom fill their staging, and each has at least one slot.
        let pieces = self.peak_load.saturating_mul(2).min(self.window());
        let launches = self.peak_load.div_ceil(SMALLEST_LAUNCH.min(self.largest_launch(health)));
        let staging = pieces.div_ceil(largest).max(launches.min(self.queues() + 2));
        // Two more than the window, since a launch can hold a buffer after its stream has let go.
        // Half of the budget is left for staging.
        let affordable = self.abilities.budget / STAGED_PIECE_SIZE;
        let buffers =
            self.peak_streamed.min(self.window() + 2 * largest).min(affordable / 2) / largest;

        let is_whole = |slot: &Slot| slot.capacity() >= capacity;
        let mut room = affordable - slots.iter().map(Slot::pinned).sum::<usize>();
        let (mut missing, mut next_new) = (Vec::new(), slots.len());
        for (role, wanted) in [(Role::Staging, staging), (Role::Buffer, buffers)] {
            let of_role = slots.iter().enumerate().filter(|(_, slot)| slot.role() == role);
            // A buffer that is in use is replaced when it comes back, so that buffers never take
            // more than their half.
            let counts = |slot: &Slot| is_whole(slot) || (role == Role::Buffer && !slot.is_free());
            let present = of_role.clone().filter(|(_, slot)| counts(slot)).count();
            let mut spare = of_role.filter(|(_, slot)| slot.is_free() && !is_whole(slot));
            for _ in present..wanted {
                let (index, freed) =
                    spare.next().map_or((next_new, 0), |(index, slot)| (index, slot.pinned()));
                let Some(left) = (room + freed).checked_sub(capacity) else { break };
                room = left;
                next_new = next_new.max(index + 1);
                missing.push((index, role, capacity));
            }
        }
        missing
    }

    /// Pieces in flight that keep it busy, within its budget and a display's watchdog.
    pub(super) fn full_load(&self) -> usize {
        let Speed { latency, rate, .. } = self.speeds[0];
        let in_time = (rate * WATCHDOG_SECONDS.max(2.0 * latency)) as usize;
        self.abilities.affordable_load().min(in_time).max(1)
    }
}
