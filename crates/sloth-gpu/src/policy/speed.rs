//! What real work has shown of a device. Times are seconds, and rates are layers of pieces a second.

use std::collections::VecDeque;
use std::ops::Range;

use super::constants::{OVERLAP_STEPS, ROUND_TRIP};
use crate::worker::KernelTraits;

/// Moves an estimate up or down, so little that one paused thread or empty launch cannot spoil it.
pub(super) fn approach(estimate: &mut f64, sample: f64) {
    *estimate *= (sample / *estimate).clamp(0.25, 4.0).powf(0.25);
}

/// One kernel on one device: no layer takes less than `latency`, or goes faster than `rate`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Speed {
    pub(super) traits: KernelTraits,
    pub(super) latency: f64,
    pub(super) rate: f64,
}

impl Speed {
    pub(super) fn new(traits: KernelTraits) -> Self {
        Self { traits, latency: traits.latency, rate: traits.width as f64 / traits.latency }
    }

    /// Learns from a step that ran among `mean_load` pieces, its own included. A layer of it took
    /// `on_device` by the device's clock, and `in_flight` with its transfers and waiting.
    pub(super) fn record(&mut self, mean_load: f64, on_device: f64, in_flight: f64) {
        let (width, on_device) = (self.traits.width as f64, on_device.min(in_flight));
        let is_slowed = on_device > ROUND_TRIP * self.latency;
        let should_have_room = mean_load <= width;
        if should_have_room || on_device < self.latency {
            approach(&mut self.latency, on_device);
        }
        if is_slowed || !should_have_room {
            // Little's law.
            approach(&mut self.rate, mean_load / in_flight);
        } else {
            // It has shown no limit, so it may try twice the load. A low estimate would otherwise
            // never be given the load to correct it.
            let next = self.rate.max(width.min(2.0 * mean_load) / self.latency);
            approach(&mut self.rate, next);
        }
    }
}

/// How many steps a driver runs at once: eight on NVIDIA, four on ROCm, one on Intel.
#[derive(Debug)]
pub(super) struct Concurrency {
    steps: usize,
    /// When each of the latest steps was in flight, and when it ran on the device's clock.
    recent: VecDeque<[Range<f64>; 2]>,
}

impl Concurrency {
    pub(super) fn new(queues: usize) -> Self {
        Self { steps: queues, recent: VecDeque::new() }
    }

    pub(super) fn get(&self) -> usize {
        self.steps
    }

    pub(super) fn record(&mut self, in_flight: Range<f64>, on_device: Range<f64>) {
        if self.recent.len() == OVERLAP_STEPS {
            self.recent.pop_front();
        }
        self.recent.push_back([in_flight, on_device]);
        let [offered, running] = [0, 1].map(|clock| {
            let spans = || self.recent.iter().map(|spans| &spans[clock]);
            let middles = spans().map(|span| span.start.midpoint(span.end));
            middles
                .map(|time| spans().filter(|span| span.contains(&time)).count())
                .fold(1, usize::max)
        });
        // Some steps are in flight without running merely because they are being transferred.
        let is_limited = offered > running + running.div_ceil(2);
        self.steps = if is_limited { running } else { running.max(self.steps) };
    }
}
