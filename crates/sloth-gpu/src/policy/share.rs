//! Divides pending pieces so that all workers finish at the same time.

use super::constants::*;

/// What a worker can do for pieces with some number of layers. Times are seconds from now.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    /// `None` for the host.
    pub(super) device: Option<usize>,
    /// Pieces a second.
    pub(super) rate: f64,
    /// When it will have done what it holds.
    pub(super) backlog: f64,
    /// When it could have done one more piece; not before `backlog`.
    pub(super) soonest: f64,
}

impl Offer {
    /// The pieces that it can finish in this time.
    fn capacity(&self, time: f64) -> usize {
        if time < self.soonest { 0 } else { (self.rate * (time - self.backlog)).ceil() as usize }
    }
}

#[derive(Debug, Default)]
pub(super) struct Shares {
    pub(super) host: usize,
    /// Devices and their pieces, the soonest first.
    pub(super) devices: Vec<(usize, usize)>,
}

/// The earliest time by which these workers can do so many pieces; infinite if there are none.
pub(super) fn finish_time(offers: &mut [Offer], pieces: usize) -> f64 {
    offers.sort_by(|a, b| a.soonest.total_cmp(&b.soonest));
    let (mut time, mut rate, mut work) = (f64::INFINITY, 0.0, pieces as f64);
    for offer in offers.iter() {
        if offer.soonest >= time {
            break;
        }
        rate += offer.rate;
        work += offer.rate * offer.backlog;
        time = offer.soonest.max(work / rate);
    }
    time
}

pub(super) fn share(mut offers: Vec<Offer>, pieces: usize) -> Shares {
    let fastest = offers.iter().map(|offer| offer.rate).fold(0.0, f64::max);
    let is_minor = |offer: &Offer| offer.rate < fastest / MINOR_DIVISOR;
    for offer in offers.iter_mut().filter(|offer| offer.device.is_some() && is_minor(offer)) {
        offer.rate /= MINOR_CAUTION;
        offer.backlog *= MINOR_CAUTION;
        offer.soonest *= MINOR_CAUTION;
    }
    let mut time = finish_time(&mut offers, pieces);
    let host = offers.iter().position(|offer| offer.device.is_none()).map(|at| offers.remove(at));
    let on_host = |time| host.map_or(0, |host| host.capacity(time)).min(pieces);
    // Where a latency sets the time there is room to spare. The host then keeps only what it will
    // surely finish, and the first devices take the rest.
    let (host_share, mut left) = (on_host(time), pieces - on_host(time * SAFE_HOST_TIME));
    // A minor host is busy copying and checking, and gets only what the devices have no room for.
    if host.is_some_and(|host| is_minor(&host)) && offers.iter().any(|offer| offer.soonest <= time)
    {
        (time, left) = (finish_time(&mut offers, pieces), pieces);
    }
    let devices = offers.iter().filter_map(|offer| {
        let (device, its_own) = (offer.device?, offer.capacity(time).min(left));
        left -= its_own;
        (its_own > 0).then_some((device, its_own))
    });
    Shares { host: host_share, devices: devices.collect() }
}
