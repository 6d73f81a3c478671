//! What a search answers, and the range of nonces that it speaks of.

use std::fmt;
use std::time::Duration;

use crate::{DeviceError, Seal};

/// Consecutive nonces. After `u64::MAX` comes 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nonces {
    /// The first.
    pub start: u64,
    /// How many.
    pub count: u64,
}

impl Nonces {
    /// `count` nonces from a random start, so that separate searches are unlikely to overlap.
    pub fn random(count: u64) -> Self {
        Self { start: fastrand::u64(..), count }
    }

    pub(crate) fn at(self, offset: u64) -> u64 {
        self.start.wrapping_add(offset)
    }
}

/// How a search ended. Solutions are in the order of the range, and the CPU has verified each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// The search is complete, with at least one solution: exactly one for [`Goal::First`](crate::Goal::First).
    Found(Vec<Seal>),
    /// The whole range holds no solution.
    Exhausted,
    /// The caller stopped the search.
    Stopped(Partial),
}

/// An unfinished search. Searching `remaining` gives the other solutions, and repeats none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partial {
    /// Every solution before `remaining`.
    pub solutions: Vec<Seal>,
    /// The range from the first nonce that has not been searched.
    pub remaining: Nonces,
}

/// The state of a running search.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// How many nonces from the start of the range have all been searched.
    pub searched: u64,
    /// The solutions among those nonces, in order. The outcome will begin with them.
    pub solutions: &'a [Seal],
    /// Each device's part so far.
    pub devices: &'a [DeviceReport],
}

/// What one device, or the host, did in one call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceReport {
    /// The device's name, or `cpu` for the host.
    pub name: String,
    /// The device's number in a selection; `None` for the host.
    pub number: Option<usize>,
    /// The DAG that it holds, once that has passed its spot check.
    pub dataset: Option<DatasetReport>,
    /// The rows in the DAG; 0 for the host, and until the device has begun on it.
    pub dataset_rows: u64,
    /// How many of them it has generated.
    pub dataset_rows_done: u64,
    /// The nonces that it has searched.
    pub hashes: u64,
    /// The time from its first nonce to its latest result.
    pub elapsed: Duration,
    /// What [`Searcher::measure_read_limits`](crate::Searcher::measure_read_limits) found, in
    /// hashes a second.
    pub read_limit: Option<f64>,
    /// Why it was dropped.
    pub failure: Option<DeviceError>,
}

impl DeviceReport {
    /// The mean rate of its search, verification included. Zero before the first result.
    pub fn hashes_per_second(&self) -> f64 {
        if self.hashes == 0 { 0.0 } else { self.hashes as f64 / self.elapsed.as_secs_f64() }
    }
}

/// Names the device.
impl fmt::Display for DeviceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            Some(number) => write!(f, "device {number} ({})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// The DAG on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DatasetReport {
    /// How many buffers it is split across.
    pub buffers: usize,
    /// The time that it took to allocate, generate and check.
    pub generated_in: Duration,
}
