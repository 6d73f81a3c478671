//! The size of launches, which follows the device's speed.

use std::time::Duration;

use super::kernels::Kernels;

/// Two launches in flight end well within the 100 ms allowed for a stop, and far within any
/// display watchdog.
const LAUNCH_TIME: Duration = Duration::from_millis(25);
/// How far one measurement is extrapolated. A small launch understates the rate, so this guards
/// only against a bad clock.
const GROWTH: u32 = 32;
const LARGEST: u32 = 1 << 25;

pub(super) struct LaunchSize {
    items: u32,
    /// A work-group for each compute unit: less would take as long.
    smallest: u32,
}

impl LaunchSize {
    pub(super) fn new(kernels: &Kernels) -> Self {
        let units = kernels.context().device().compute_units;
        Self::starting_at(units.saturating_mul(kernels.group() as u32))
    }

    fn starting_at(smallest: u32) -> Self {
        let smallest = smallest.clamp(1, LARGEST);
        Self { items: smallest, smallest }
    }

    /// The work-items for the next launch.
    pub(super) fn items(&self) -> u32 {
        self.items
    }

    pub(super) fn observe(&mut self, items: u32, took: Duration) {
        let fitting = f64::from(items) * LAUNCH_TIME.div_duration_f64(took);
        // A short launch at the end of a range is mostly overhead, and says nothing of the rate.
        if took > LAUNCH_TIME || fitting > self.items.into() {
            let trusted = items.saturating_mul(GROWTH).max(self.items).min(LARGEST);
            self.items = (fitting as u32).min(trusted).max(self.smallest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a device that takes `nanos` an item, and gives the length of its last launch.
    fn settle(size: &mut LaunchSize, nanos: u64) -> Duration {
        let took = |items| Duration::from_nanos(50_000 + u64::from(items) * nanos);
        for _ in 0..12 {
            size.observe(size.items(), took(size.items()));
            assert!(took(size.items()) < LAUNCH_TIME * 11 / 10);
        }
        took(size.items())
    }

    #[test]
    fn launches_reach_their_time_and_follow_a_device_that_slows() {
        let mut size = LaunchSize::starting_at(64);
        for nanos in [3, 50, 10_000, 3] {
            assert!(settle(&mut size, nanos) > LAUNCH_TIME * 9 / 10);
        }
    }

    #[test]
    fn a_short_last_launch_leaves_the_size_alone() {
        let mut size = LaunchSize::starting_at(64);
        settle(&mut size, 3);
        let before = size.items();
        size.observe(1, Duration::from_micros(50));
        assert_eq!(size.items(), before);
    }

    #[test]
    fn a_broken_clock_cannot_unbound_a_launch() {
        let mut size = LaunchSize::starting_at(64);
        (0..40).for_each(|_| size.observe(size.items(), Duration::ZERO));
        assert_eq!(size.items(), LARGEST);
        size.observe(size.items(), Duration::MAX);
        assert_eq!(size.items(), 64);
    }
}
