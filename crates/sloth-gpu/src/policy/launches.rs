//! When pending pieces become launches, and which are left for the host.

use super::constants::*;
use super::share::{Offer, Shares, finish_time, share};
use super::{Decision, Device, Policy, Sizing};
use crate::ledger::{Class, JobId, Launch, Ledger, Slot, Stage};

/// The pending pieces of a class that encodes.
pub(super) struct Demand {
    pub(super) layers: usize,
    /// The job to be served next, and the device in whose pinned memory it lies.
    pub(super) first: JobId,
    owner: Option<usize>,
    pending: usize,
    /// The pieces to plan for. Streams and concurrent callers will bring more than is pending, and
    /// a host that took each small arrival would have no time to feed the devices.
    expected: usize,
}

/// Whether a device takes its share.
pub(super) enum Readiness {
    Now(Decision),
    /// At this time, or else once a launch has started.
    Soon(f64),
    Full,
}

impl Policy {
    /// In the order of their turns.
    pub(super) fn demands(&self, ledger: &Ledger) -> impl Iterator<Item = Demand> {
        ledger.classes().iter().filter_map(|class| {
            let Class { layers, pending, leased, .. } = *class;
            let job = ledger.job(class.waiting().next()?);
            let (first, owner) = (job.id(), job.slot().map(|(device, _)| device));
            let expected = (pending + leased - job.leased()).max(self.coming(job.caller()));
            Some(Demand { layers: layers?, first, owner, pending, expected })
        })
    }

    /// What each device with a share would do with it, and the pieces in that share.
    pub(super) fn readiness(
        &self,
        ledger: &Ledger,
        now: f64,
        demand: &Demand,
    ) -> impl Iterator<Item = (Readiness, usize)> {
        let shares = self.shares(ledger, demand, demand.expected).devices;
        shares.into_iter().map(move |(device, share)| {
            let share = share.min(demand.pending);
            (self.cut(ledger, now, device, demand.layers, share), share)
        })
    }

    /// The host's share, less what devices are about to take.
    pub(super) fn host_share(&self, ledger: &Ledger, now: f64, demand: &Demand) -> usize {
        let soon =
            self.readiness(ledger, now, demand).filter(|(r, _)| matches!(r, Readiness::Soon(_)));
        let left = demand.pending.saturating_sub(soon.map(|(_, share)| share).sum());
        self.shares(ledger, demand, demand.pending).host.min(left)
    }

    /// A late device keeps its pieces only as long as the others would take to do them again.
    pub(super) fn recall_time(&self, ledger: &Ledger, now: f64, index: usize) -> f64 {
        let device = &self.devices[index];
        let due = device.due().filter(|_| device.ready().is_some()).unwrap_or(f64::INFINITY);
        if now < due {
            return due;
        }
        let owed = ledger.launches(index).iter().filter(|launch| launch.stage() != Stage::Checking);
        let mut others = self.offers(ledger, owed.clone().map(Launch::layers).max().unwrap_or(1));
        others.retain(|offer| offer.device != Some(index));
        due + finish_time(&mut others, owed.map(|launch| launch.step().pieces).sum())
    }

    /// A device's part, by its speed, of the pieces that callers have or may have in flight.
    pub(super) fn load(&self, ledger: &Ledger, sizing: &Sizing) -> usize {
        let encoding = ledger.classes().iter().filter(|class| class.layers.is_some());
        let coming = |class: &Class| {
            class.waiting().next().map_or(0, |job| self.coming(ledger.job(job).caller()))
        };
        let pieces: usize = encoding.map(|class| class.size.max(coming(class))).sum();
        let rate = |sizing: &Sizing| sizing.speed(0).rate;
        let total: f64 = self.devices.iter().filter_map(Device::ready).map(rate).sum();
        (pieces as f64 * rate(sizing) / total).round() as usize
    }

    pub(super) fn offers(&self, ledger: &Ledger, layers: usize) -> Vec<Offer> {
        let devices = self.devices.iter().enumerate().filter_map(|(index, device)| {
            let sizing = device.ready().filter(|_| ledger.staging(index).next().is_some())?;
            let kernel = sizing.kernel_for(self.load(ledger, sizing));
            Some(sizing.offer(
                index,
                &device.health,
                device.backlog(ledger.launches(index)),
                kernel,
                layers,
            ))
        });
        devices.chain(self.host.offer(layers)).collect()
    }

    fn shares(&self, ledger: &Ledger, demand: &Demand, pieces: usize) -> Shares {
        if demand.layers == 0 {
            return Shares { host: pieces, devices: Vec::new() };
        }
        let mut offers = self.offers(ledger, demand.layers);
        for offer in &mut offers {
            // Any device but the owner would need a copy.
            if offer.device.zip(demand.owner).is_some_and(|(device, owner)| device != owner) {
                offer.soonest *= ROUND_TRIP;
            }
        }
        share(offers, pieces)
    }

    /// Cuts a device's share into launches, if now is the time.
    fn cut(
        &self,
        ledger: &Ledger,
        now: f64,
        index: usize,
        layers: usize,
        share: usize,
    ) -> Readiness {
        let device = &self.devices[index];
        let sizing = device.ready().expect("only a ready device has a share");
        let load = self.load(ledger, sizing);
        let (kernel, largest) = (sizing.kernel_for(load), sizing.largest_launch(&device.health));
        let speed = sizing.speed(kernel);
        let seconds = speed.latency * layers as f64;
        let alike = ledger.launches(index).iter().filter(|launch| launch.layers() == layers);
        let ahead = alike.filter(|launch| launch.stage() != Stage::Checking);

        // Long launches leave a slot, so that a short call never waits for them.
        let is_long = seconds > WATCHDOG_SECONDS && ledger.staging(index).count() > 1;
        let free = ledger.staging(index).filter(|slot| slot.is_free()).skip(usize::from(is_long));
        let pieces = share.min(free.clone().map(Slot::capacity).sum());
        // One launch is filled ahead, for the next queue that becomes free.
        let held: usize = ahead.clone().map(|launch| launch.step().pieces).sum();
        // A launch that lacks staging would take a busy driver's turn for a sliver of work.
        let launches = ahead.clone().count();
        let is_sliver = pieces < share.min(largest) && launches >= sizing.concurrency();
        if pieces == 0 || is_sliver || held >= largest * (sizing.queues() + 1) {
            return Readiness::Full;
        }

        // While one launch waits for a queue, the next can grow.
        let is_waiting = launches >= sizing.queues()
            && ahead.clone().any(|launch| launch.step().layers.is_empty());
        if pieces < largest && is_waiting {
            return Readiness::Soon(f64::INFINITY);
        }
        // Small launches are spread over a latency, so that they gather callers and find a free queue.
        // Those of half the size wait only for what is arriving in a burst.
        let spacing = seconds / sizing.concurrency() as f64;
        let next = device.launched_at
            + if pieces < largest / 2 { spacing } else { spacing / BURST_DIVISOR };
        if pieces < largest && now < next {
            return Readiness::Soon(next);
        }

        // Several launches overlap their copies and transfers with each other's kernels. One queue
        // is left for another caller. A quick kernel that is overloaded spreads best in one launch.
        let queues = sizing.concurrency().saturating_sub(launches + 1).min(free.count());
        let smallest = (load / sizing.concurrency()).max(SMALLEST_LAUNCH);
        let is_overloaded = kernel > 0 && pieces > speed.traits.width;
        let count = if is_overloaded { 1 } else { queues.min(pieces / smallest).max(1) };
        let group = if count > 1 { speed.traits.group } else { 1 };
        let pieces = pieces.div_ceil(count).next_multiple_of(group).min(largest);
        Readiness::Now(Decision::Launch { device: index, kernel, layers, pieces, count })
    }
}
