//! Divides pending pieces so that every worker finishes at the same time.

use super::pace::Pace;

/// Enough to find the horizon to a part in 65,536.
const BISECTIONS: usize = 16;
/// Copying in, polling and checking add about a quarter to a kernel's latency.
const ROUND_TRIP: f64 = 1.25;
/// A device with under this fraction of the largest share gains a call little and can delay it
/// much. It gets only what it would finish if it were this many times slower than expected.
const MINOR_DIVISOR: usize = 8;
const MINOR_CAUTION: f64 = 4.0;
/// The part of the horizon that the CPU can fill without risk: it starts late and its pace varies.
const SAFE_HOST_TIME: f64 = 0.7;

/// The CPU's part of the picture. Times are seconds for the job's number of layers.
#[derive(Clone, Copy, Debug)]
pub(super) struct HostOffer {
    pub(super) threads: f64,
    pub(super) per_piece: f64,
    /// One task, which nothing interrupts.
    pub(super) per_task: f64,
    /// Copying and checking a piece that a device encodes.
    pub(super) per_device_piece: f64,
    /// Thread-seconds that are already promised.
    pub(super) backlog: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct DeviceOffer<'a> {
    pub(super) device: usize,
    pub(super) paces: &'a [Pace],
    /// Seconds until it has done what it holds.
    pub(super) backlog: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub(super) device: usize,
    pub(super) kernel: usize,
    pub(super) pieces: usize,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Seconds until all is done.
    pub(super) horizon: f64,
    pub(super) host: usize,
    /// Largest first; none is empty.
    pub(super) devices: Vec<Share>,
}

impl HostOffer {
    fn capacity(&self, horizon: f64, device_pieces: usize) -> usize {
        if horizon < self.per_task {
            return 0;
        }
        // On average a thread has no use for the last half of a task's time.
        let seconds = self.threads * (horizon - self.per_task / 2.0) - self.backlog;
        ((seconds - self.per_device_piece * device_pieces as f64) / self.per_piece) as usize
    }
}

impl DeviceOffer<'_> {
    /// The most that it can finish by `horizon`, on its best kernel for that.
    fn capacity(&self, horizon: f64, layers: f64) -> Share {
        let shares = self.paces.iter().enumerate().map(|(kernel, pace)| {
            // A chunk that joins others shares the device with them for a while.
            let soonest = ROUND_TRIP * pace.latency * layers + self.backlog / 2.0;
            let seconds = if horizon < soonest { 0.0 } else { horizon };
            let pieces = ((seconds - self.backlog) * pace.rate / layers) as usize;
            Share { device: self.device, kernel, pieces }
        });
        shares.max_by_key(|share| share.pieces).expect("a device has a kernel")
    }
}

/// Finds the earliest time by which the workers can do `pieces`; `None` if there are no workers.
pub(super) fn plan(
    pieces: usize,
    layers: usize,
    host: Option<HostOffer>,
    devices: &[DeviceOffer],
) -> Option<Plan> {
    if host.is_none() && devices.is_empty() {
        return None;
    }
    let shares = |horizon| devices.iter().map(move |offer| offer.capacity(horizon, layers as f64));
    let capacities = |horizon| {
        let on_devices = shares(horizon).fold(0, |sum, share| share.pieces.saturating_add(sum));
        let on_devices = on_devices.min(pieces);
        (host.map_or(0, |host| host.capacity(horizon, on_devices)), on_devices)
    };
    let suffices = |horizon| {
        let (on_host, on_devices) = capacities(horizon);
        on_host >= pieces - on_devices
    };

    let mut horizon = std::iter::successors(Some(1e-4), |horizon| Some(horizon * 2.0))
        .take_while(|horizon: &f64| horizon.is_finite())
        .find(|&horizon| suffices(horizon))?;
    let mut too_soon = horizon / 2.0;
    for _ in 0..BISECTIONS {
        let middle = (too_soon + horizon) / 2.0;
        *(if suffices(middle) { &mut horizon } else { &mut too_soon }) = middle;
    }

    let on_host = capacities(horizon).0;
    if on_host >= pieces {
        return Some(Plan { horizon, host: pieces, devices: Vec::new() });
    }
    let largest = shares(horizon).map(|share| share.pieces).fold(on_host, usize::max);
    let cautious = devices.iter().zip(shares(horizon)).map(|(offer, share)| {
        let is_minor = share.pieces < largest / MINOR_DIVISOR;
        if is_minor { offer.capacity(horizon / MINOR_CAUTION, layers as f64) } else { share }
    });
    let mut devices: Vec<_> = cautious.collect();
    devices.sort_by_key(|share| std::cmp::Reverse(share.pieces));
    // Where a latency sets the horizon there is room to spare, and the CPU takes only a safe part.
    let safe = capacities(horizon * SAFE_HOST_TIME).0.min(on_host);
    let mut left = pieces - safe;
    devices.retain_mut(|share| {
        share.pieces = share.pieces.min(left);
        left -= share.pieces;
        share.pieces > 0
    });
    Some(Plan { horizon, host: on_host.min(safe + left), devices })
}
