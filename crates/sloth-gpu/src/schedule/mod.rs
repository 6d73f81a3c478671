//! Decides who does what. It holds no memory, thread or clock, so tests can run it on virtual time.
//!
//! Host threads pull [`Task`]s and each device's thread pulls [`Order`]s. A piece is either encoded
//! in place by a task, or copied into a slot, encoded by the device, checked and copied back.
//! Until that last copy the caller's bytes are untouched, so a chunk can be recalled from a
//! device at any time and given to another worker.

mod assign;
mod device;
mod host;
mod job;
mod outcome;
mod pace;
mod plan;
mod ranges;
#[cfg(test)]
mod simulation;
mod slot;

use std::collections::VecDeque;
use std::ops::Range;

pub(crate) use device::Order;
pub(crate) use host::Host;
pub(crate) use job::{Failure, JobId};

use self::device::Device;
use self::job::Job;
use crate::WorkerReport;
use crate::worker::Abilities;

/// Seconds between two ticks of a caller that is waiting, with room to spare.
const LONGEST_USUAL_GAP: f64 = 0.05;

/// Work for a host thread. No other task or chunk holds these pieces, or this part of the slot.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub(crate) job: JobId,
    pub(crate) pieces: Range<usize>,
    pub(crate) layers: usize,
    pub(crate) kind: TaskKind,
    started: f64,
}

#[derive(Clone, Debug)]
pub(crate) enum TaskKind {
    Encode {
        expected_end: f64,
    },
    /// Decode finished pieces of a failed job.
    Undo,
    /// Copy pieces and IVs to a slot.
    Fill(Place),
    /// Replace pieces with their encodings from a slot, as far as those are right.
    Check(Place),
}

/// A slot and the chunk that is in it.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) device: usize,
    pub(crate) slot: usize,
    pub(crate) chunk: Range<usize>,
}

/// How a task ended. Pieces are counted from the task's first.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome {
    Done,
    /// The first `encoded` pieces are done, and `piece` has no encoding.
    OutOfRange {
        encoded: usize,
        piece: usize,
    },
    /// The first `encoded` pieces are done, and the device got the next one wrong.
    Wrong {
        encoded: usize,
    },
}

#[derive(Debug)]
pub(crate) struct Schedule {
    host: Host,
    devices: Vec<Device>,
    /// The one that was served longest ago comes first.
    jobs: VecDeque<Job>,
    /// Jobs fail once every device is retired, even if the CPU could go on.
    needs_device: bool,
    /// Seconds that a device may be silent.
    timeout: f64,
    last_tick: f64,
    /// The last number given to a job or chunk.
    serial: u64,
    /// Layers of pieces that have ever been submitted.
    submitted: f64,
    /// Pieces in the batch that devices are to allocate for as soon as they start.
    hint: usize,
    /// Something happened that may concern a sleeping host thread or caller.
    has_news: bool,
}

impl Schedule {
    pub(crate) fn new(host: Host, needs_device: bool, timeout: f64, hint: usize) -> Self {
        Self {
            needs_device: needs_device || !host.encodes,
            host,
            devices: Vec::new(),
            jobs: VecDeque::new(),
            timeout,
            last_tick: 0.0,
            serial: 0,
            submitted: 0.0,
            hint,
            has_news: false,
        }
    }

    /// Registers a device that is about to start, and returns its index.
    pub(crate) fn add_device(&mut self, name: String, number: usize) -> usize {
        let mut device = Device::default();
        (device.report.name, device.report.device) = (name, Some(number));
        self.devices.push(device);
        self.devices.len() - 1
    }

    pub(crate) fn start_device(&mut self, index: usize, abilities: Abilities) {
        let device = &mut self.devices[index];
        device.start(abilities);
        device.split(self.hint, 0);
    }

    pub(crate) fn retire_device(&mut self, index: usize, reason: String) {
        self.devices[index].retire(reason);
        self.sweep();
        self.has_news = true;
    }

    pub(crate) fn submit(&mut self, pieces: usize, layers: usize) -> JobId {
        self.serial += 1;
        self.submitted += pieces as f64 * layers as f64;
        self.jobs.push_front(Job::new(self.serial, pieces, layers));
        self.sweep();
        self.has_news |= pieces > 1;
        self.serial
    }

    pub(crate) fn cancel(&mut self, job: JobId) {
        job_mut(&mut self.jobs, job).fail(Failure::Cancelled);
        self.sweep();
        self.has_news = true;
    }

    /// The pieces that are done, and the result once nothing can touch the job's memory.
    pub(crate) fn status(&mut self, job: JobId) -> (usize, Option<Result<(), Failure>>) {
        let job = job_mut(&mut self.jobs, job);
        (job.done.len(), job.result())
    }

    /// Forgets a job that has a result.
    pub(crate) fn remove(&mut self, job: JobId) {
        self.jobs.retain(|other| other.id != job);
    }

    /// Applies the deadlines. Callers do this regularly while they wait.
    pub(crate) fn tick(&mut self, now: f64) {
        // A long gap means that the process was stopped or idle, which is not a device's fault.
        let gap = now - std::mem::replace(&mut self.last_tick, now);
        let seconds = gap.min((self.timeout / 4.0).max(LONGEST_USUAL_GAP));
        for device in &mut self.devices {
            device.wait(seconds, self.timeout);
        }
        self.recall_late_chunks(now);
        self.sweep();
    }

    pub(crate) fn next_order(&mut self, device: usize, now: f64) -> Option<Order> {
        let order = self.devices[device].next_order(now);
        // The CPU may have been holding back for this launch.
        self.has_news |= order.is_some() && self.jobs.iter().any(|job| job.pending.len() > 0);
        order
    }

    pub(crate) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub(crate) fn has_order(&self, device: usize) -> bool {
        self.devices[device].has_order()
    }

    pub(crate) fn is_retired(&self, device: usize) -> bool {
        self.devices[device].is_retired()
    }

    pub(crate) fn is_stalled(&self, device: usize) -> bool {
        self.devices[device].is_stalled
    }

    /// Whether host tasks are using, or have yet to use, some of the device's staging memory.
    pub(crate) fn host_uses_staging(&self, device: usize) -> bool {
        self.devices[device].slots.iter().any(slot::Slot::is_with_host)
    }

    pub(crate) fn is_any_device_preparing(&self) -> bool {
        self.devices.iter().any(Device::is_preparing)
    }

    pub(crate) fn is_any_device_busy(&self) -> bool {
        self.devices.iter().any(|device| device.chunks().next().is_some())
    }

    /// The shortest time in which the device can finish a step.
    pub(crate) fn latency(&self, device: usize) -> f64 {
        self.devices[device].paces.iter().map(|pace| pace.latency).fold(f64::MAX, f64::min)
    }

    /// Seconds that the CPU alone would take over all jobs so far and `work` more.
    pub(crate) fn cpu_seconds_with(&self, work: f64) -> f64 {
        self.host.seconds_for(self.submitted + work)
    }

    pub(crate) fn reports(&self) -> Vec<WorkerReport> {
        let host = self.host.encodes.then(|| self.host.report.clone());
        host.into_iter().chain(self.devices.iter().map(Device::current_report)).collect()
    }
}

fn job_mut(jobs: &mut VecDeque<Job>, id: JobId) -> &mut Job {
    jobs.iter_mut().find(|job| job.id == id).expect("a job stays until it has a result")
}
