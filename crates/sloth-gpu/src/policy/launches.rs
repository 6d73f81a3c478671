//! When a device's share of pending pieces becomes launches, and how large those are.

use super::constants::*;
use super::view::{Demand, View};
use crate::ledger::{LaunchStage, Slot};

/// `count` launches of so many pieces each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NewLaunches {
    pub(crate) device: usize,
    pub(crate) kernel: usize,
    pub(crate) layers: usize,
    pub(crate) pieces: usize,
    pub(crate) count: usize,
}

/// Whether a device takes its share.
pub(super) enum Readiness {
    Now(NewLaunches),
    /// It takes so many pieces at this time, or else once a launch has started.
    Soon {
        share: usize,
        time: f64,
    },
    Full,
}

/// For each device that has a share of the demand.
pub(super) fn readiness(view: View, demand: Demand) -> impl Iterator<Item = Readiness> {
    let shares = view.shares(demand, demand.expected).devices.into_iter();
    shares.map(move |(device, share)| cut(view, device, demand.layers, share.min(demand.pending)))
}

fn cut(view: View, index: usize, layers: usize, share: usize) -> Readiness {
    let (ledger, device) = (view.ledger, &view.workers.devices[index]);
    let sizing = device.ready().expect("only a ready device has a share");
    let (load, concurrency) = (view.load(sizing), sizing.concurrency());
    let (kernel, largest) = (sizing.kernel_for(load), sizing.largest_launch(&device.health));
    let speed = sizing.speed(kernel);
    let seconds = speed.latency * layers as f64;
    let alike = ledger.launches(index).iter().filter(|launch| launch.layers() == layers);
    let mut ahead = alike.filter(|launch| launch.stage() != LaunchStage::Checking);
    let launches = ahead.clone().count();

    // Long launches leave a slot, so that a short call never waits for them.
    let is_long = seconds > WATCHDOG_SECONDS && ledger.staging(index).count() > 1;
    let free = ledger.staging(index).filter(|slot| slot.is_free()).skip(usize::from(is_long));
    let pieces = share.min(free.clone().map(Slot::capacity).sum());
    // A launch that is short of staging would take a busy driver's turn for little work.
    let lacks_staging = pieces == 0 || pieces < share.min(largest) && launches >= concurrency;
    // One launch is filled ahead, for the next queue that becomes free.
    let held: usize = ahead.clone().map(|launch| launch.step().pieces).sum();
    if lacks_staging || held >= largest * (sizing.queues() + 1) {
        return Readiness::Full;
    }

    if pieces < largest {
        // While one launch waits for a queue, the next can grow.
        if launches >= sizing.queues() && ahead.any(|launch| launch.step().layers.is_empty()) {
            return Readiness::Soon { share, time: f64::INFINITY };
        }
        // Small launches are spread over a latency, so that they gather callers and find a free
        // queue. Larger ones wait only for what is arriving in a burst.
        let spacing = seconds / concurrency as f64;
        let spacing = if pieces < largest / 2 { spacing } else { spacing / BURST_DIVISOR };
        if view.now < device.launched_at + spacing {
            return Readiness::Soon { share, time: device.launched_at + spacing };
        }
    }

    // Several launches overlap their copies and transfers with each other's kernels. One queue is
    // left for another caller. A quick kernel that is overloaded spreads best in one launch.
    let queues = concurrency.saturating_sub(launches + 1).min(free.count());
    let smallest = (load / concurrency).max(SMALLEST_LAUNCH);
    let is_overloaded = kernel > 0 && pieces > speed.traits.width;
    let count = if is_overloaded { 1 } else { queues.min(pieces / smallest).max(1) };
    let group = if count > 1 { speed.traits.group } else { 1 };
    let pieces = pieces.div_ceil(count).next_multiple_of(group).min(largest);
    Readiness::Now(NewLaunches { device: index, kernel, layers, pieces, count })
}
