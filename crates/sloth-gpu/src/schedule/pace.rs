//! How fast workers have been seen to go. Times are seconds, and work is pieces times layers.

use crate::worker::KernelTraits;

/// A step that takes this many latencies has queued, so the device was full.
const SATURATED: f64 = 1.5;
/// A rate is sampled over this many latencies, since chunks finish in bursts.
const WINDOW: f64 = 16.0;
/// A device's first kernel has at least this many times the throughput of its others.
const LEAD: f64 = 2.0;

/// One kernel on one device: no layer takes less than `latency`, or goes faster than `rate`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub(super) latency: f64,
    pub(super) rate: f64,
    pub(super) group: usize,
    is_guess: bool,
}

impl From<KernelTraits> for Pace {
    fn from(traits: KernelTraits) -> Self {
        let KernelTraits { latency, width, group, .. } = traits;
        Self { latency, rate: width as f64 / latency, group, is_guess: true }
    }
}

impl Pace {
    /// The time for a chunk that has the device to itself.
    pub(super) fn seconds_alone(&self, pieces: usize, layers: usize) -> f64 {
        layers as f64 * self.latency.max(pieces as f64 / self.rate)
    }
}

/// The steps that a device has finished since its rate was last sampled.
#[derive(Debug, Default)]
pub(super) struct Window {
    kernel: Option<usize>,
    work: f64,
    seconds: f64,
    saturated: bool,
    /// Time went to something else: another kernel, an allocation or a fault.
    pub(super) spoilt: bool,
}

/// A finished step.
pub(super) struct Sample {
    pub(super) kernel: usize,
    pub(super) pieces: usize,
    pub(super) layers: usize,
    /// From its launch to its end.
    pub(super) seconds: f64,
    /// The device's busy time since the step before it ended.
    pub(super) busy: f64,
    pub(super) leaves_idle: bool,
}

impl Window {
    pub(super) fn record(&mut self, paces: &mut [Pace], sample: Sample) {
        let per_layer = sample.seconds / sample.layers as f64;
        // A launch that did nothing ends at once, so one sample moves the latency only so far.
        let shrink = (per_layer / paces[sample.kernel].latency).clamp(0.5, 1.0);
        // If this kernel's self-test met a card at its idle clock, so did those not used since.
        for (kernel, pace) in paces.iter_mut().enumerate() {
            if kernel == sample.kernel || pace.is_guess {
                pace.latency *= shrink;
            }
        }
        let pace = &mut paces[sample.kernel];
        self.spoilt |= *self.kernel.get_or_insert(sample.kernel) != sample.kernel;
        self.saturated |= per_layer > SATURATED * pace.latency;
        self.work += (sample.pieces * sample.layers) as f64;
        self.seconds += sample.busy;
        if !sample.leaves_idle && self.seconds < WINDOW * pace.latency * sample.layers as f64 {
            return;
        }
        let Self { work, seconds, saturated, spoilt, .. } = std::mem::take(self);
        let rate = work / seconds.max(pace.latency);
        // A device with room to spare shows only that it is at least this fast.
        if !spoilt && (saturated || rate > pace.rate) {
            pace.rate = if pace.is_guess { rate } else { (pace.rate + rate) / 2.0 };
            pace.is_guess = false;
            keep_in_order(paces, sample.kernel);
        }
    }
}

/// A kernel that looks worse than another is never used, and so never measured again. One bad
/// sample must not do that to the first kernel, so the others' rates follow the `measured` one.
fn keep_in_order(paces: &mut [Pace], measured: usize) {
    let Some((first, others)) = paces.split_first_mut() else { return };
    for (other, kernel) in others.iter_mut().zip(1..) {
        if kernel == measured {
            first.rate = first.rate.max(LEAD * other.rate);
        } else {
            other.rate = other.rate.min(first.rate / LEAD);
        }
    }
}

/// The running mean of the seconds that a host thread takes for a unit of work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cost(pub(super) f64);

impl Cost {
    pub(super) fn record(&mut self, seconds: f64, work: usize) {
        // A pre-empted thread says little about the next task.
        self.0 += ((seconds / work as f64).min(3.0 * self.0) - self.0) / 8.0;
    }
}
