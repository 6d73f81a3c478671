//! The workers and the ledger at one moment.

use super::constants::ROUND_TRIP;
use super::device::DeviceState;
use super::share::{Offer, Shares, share};
use super::sizing::Sizing;
use super::workers::Workers;
use crate::ledger::{CallerId, Class, JobId, Ledger};

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) workers: &'a Workers,
    pub(crate) ledger: &'a Ledger,
    pub(crate) now: f64,
}

/// The pending pieces of a class that encodes.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub(super) layers: usize,
    /// The job to be served next, and the device in whose pinned memory it lies.
    pub(super) first: JobId,
    owner: Option<usize>,
    pub(super) pending: usize,
    /// The pieces to plan for. Streams and concurrent callers will bring more than is pending, and
    /// a host that took each small arrival would have no time to feed the devices.
    pub(super) expected: usize,
}

impl View<'_> {
    /// The pieces that an open stream may have in flight. A device counts once it has pinned its
    /// slots, or the window would fill with memory that needs a copy.
    pub(crate) fn window(self, stream: CallerId) -> usize {
        let Workers { devices, streams, .. } = self.workers;
        let has_memory = |device| self.has_staging(device) && !devices[device].is_setting_up();
        self.workers.window(&streams[&stream], has_memory) / streams.len()
    }

    pub(crate) fn has_staging(self, device: usize) -> bool {
        self.ledger.staging(device).next().is_some()
    }

    /// In the order of their turns.
    pub(super) fn demands(self) -> impl Iterator<Item = Demand> {
        self.ledger.classes().iter().filter_map(move |class| {
            let Class { layers, pending, leased, .. } = *class;
            let job = self.ledger.job(class.waiting().next()?);
            let (first, owner) = (job.id(), job.slot().map(|(device, _)| device));
            let with_other_callers = pending + leased - job.leased();
            let expected = with_other_callers.max(self.workers.coming(job.caller()));
            Some(Demand { layers: layers?, first, owner, pending, expected })
        })
    }

    /// A device's part, by its speed, of the pieces that callers have or may have in flight.
    pub(super) fn load(self, sizing: &Sizing) -> usize {
        let encoding = self.ledger.classes().iter().filter(|class| class.layers.is_some());
        let coming = |job| self.workers.coming(self.ledger.job(job).caller());
        let sizes = encoding.map(|class| class.size.max(class.waiting().next().map_or(0, coming)));
        let rate = |sizing: &Sizing| sizing.speed(0).rate;
        let total: f64 = self.workers.devices.iter().filter_map(DeviceState::ready).map(rate).sum();
        (sizes.sum::<usize>() as f64 * rate(sizing) / total).round() as usize
    }

    pub(super) fn offers(self, layers: usize) -> Vec<Offer> {
        let devices = self.workers.devices.iter().enumerate().filter_map(|(index, device)| {
            let sizing = device.ready().filter(|_| self.has_staging(index))?;
            let limit = device.health.expected_limit(self.now)?;
            let backlog = device.backlog(self.now, self.ledger.launches(index));
            let kernel = sizing.kernel_for(self.load(sizing));
            Some(sizing.offer(index, limit, backlog, kernel, layers))
        });
        devices.chain(self.workers.host.offer(layers)).collect()
    }

    /// How the workers would divide so many pieces of this demand.
    pub(super) fn shares(self, demand: Demand, pieces: usize) -> Shares {
        if demand.layers == 0 {
            return Shares { host: pieces, devices: Vec::new() };
        }
        let mut offers = self.offers(demand.layers);
        for offer in &mut offers {
            // Any device but the owner would need a copy.
            if offer.device.zip(demand.owner).is_some_and(|(device, owner)| device != owner) {
                offer.soonest *= ROUND_TRIP;
            }
        }
        share(offers, pieces)
    }
}
