//! One device, as the schedule sees it: its slots, its speed and its record of faults.

use std::time::Duration;

use super::job::{Job, JobId};
use super::pace::{Pace, Sample, Window};
use super::plan::Share;
use super::slot::{Chunk, Slot, Stage};
use crate::WorkerReport;
use crate::worker::{Abilities, Fault, STAGED_PIECE_SIZE, Step};

/// A step has the layers that a lone piece does in this many seconds. Other calls, a cancellation
/// and the display get their turn between steps.
const STEP_SECONDS: f64 = 0.02;
/// A layer of a chunk is at most this many seconds of a device's time, or two latencies.
const CHUNK_SECONDS: f64 = 0.025;
/// No step starts while the running ones hold this many seconds of work in a layer, or four
/// latencies. Display watchdogs allow two seconds.
const RUNNING_SECONDS: f64 = 0.2;
/// Filling and launching a chunk should take no longer than this.
const START_SECONDS: f64 = 0.001;
/// Seconds for which an allocation may hold up a device's thread before it counts as late.
pub(super) const PINNING: f64 = 0.05;
/// Smaller chunks cost more in calls than they gain in overlap.
const SMALLEST_SPLIT: usize = 256;

/// A fault adds `FAULT_STRIKES` and a good chunk takes one off: three faults in a row retire a
/// device, and so does getting more than a fifth of its chunks wrong.
const FAULT_STRIKES: u32 = 4;
const RETIRING_STRIKES: u32 = 12;
/// A step may take this many times its latency, on top of the timeout.
const SLOWEST_STEP: f64 = 64.0;
/// Starting includes compiling, so it may take this many timeouts.
const STARTING_TIMEOUTS: f64 = 12.0;

/// What a device's thread is to do next.
#[derive(Clone, Debug)]
pub(crate) enum Order {
    Allocate { slot: usize, pieces: usize },
    Launch { slot: usize, step: Step },
}

#[derive(Debug, Default)]
pub(super) struct Device {
    /// Empty until it has started.
    pub(super) slots: Vec<Slot>,
    pub(super) paces: Vec<Pace>,
    queues: usize,
    largest_chunk: usize,
    /// The staging that batches have called for: so many slots of so many pieces.
    wanted: (usize, usize),
    window: Window,
    /// When a step last ended, or the device last left idleness.
    progressed: f64,
    /// It was late with a chunk and has not caught up since.
    pub(super) is_stalled: bool,
    starting_for: f64,
    strikes: u32,
    pub(super) report: WorkerReport,
}

impl Device {
    pub(super) fn start(&mut self, abilities: Abilities) {
        self.slots.resize_with(abilities.slots, Slot::default);
        self.paces = abilities.kernels.iter().copied().map(Pace::from).collect();
        self.report.programs = abilities.kernels.iter().map(|kernel| kernel.name).collect();
        (self.queues, self.largest_chunk) = (abilities.queues, abilities.largest_chunk);
        self.want(1, SMALLEST_SPLIT);
    }

    pub(super) fn is_retired(&self) -> bool {
        self.report.dropped.is_some()
    }

    /// Whether it has neither been retired nor got all the staging that it wants.
    pub(super) fn is_preparing(&self) -> bool {
        let lacks_staging = self.slot_to_allocate().is_some() || self.allocating_since().is_some();
        !self.is_retired() && (self.slots.is_empty() || lacks_staging)
    }

    pub(super) fn allocating_since(&self) -> Option<f64> {
        self.slots.iter().find_map(|slot| match slot.stage {
            Stage::Allocating { since, .. } => Some(since),
            _ => None,
        })
    }

    /// Whether a chunk that the job has only just lent is on its way to a free queue.
    pub(super) fn is_about_to_start(&self, now: f64, job: JobId) -> bool {
        let is_new = |chunk: &Chunk| chunk.job == job && now < chunk.lent + START_SECONDS;
        let mut unstarted =
            self.slots.iter().filter(|slot| matches!(slot.stage, Stage::Filling(_) | Stage::Ready));
        self.running().count() < self.queues
            && unstarted.any(|slot| slot.chunk.as_ref().is_some_and(is_new))
    }

    /// Beside the first kernel, which has the best throughput, the others lose their low latency.
    pub(super) fn usable_paces(&self) -> &[Pace] {
        if self.chunks().any(|chunk| chunk.kernel == 0) { &self.paces[..1] } else { &self.paces }
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_retired() && !self.is_stalled && self.slots.iter().any(|slot| slot.capacity > 0)
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.slots.iter().filter_map(|slot| slot.chunk.as_ref())
    }

    pub(super) fn pieces_of(&self, job: JobId) -> usize {
        self.chunks().filter(|chunk| chunk.job == job).map(|chunk| chunk.pieces.len()).sum()
    }

    fn running(&self) -> impl Iterator<Item = &Step> {
        self.slots.iter().filter_map(Slot::running_step)
    }

    fn is_idle(&self) -> bool {
        self.running().next().is_none()
    }

    /// Seconds until it has done what it holds. One that is late is expected to be as late again.
    pub(super) fn backlog(&self, now: f64) -> f64 {
        let work = self.slots.iter().filter_map(Slot::work_left);
        let seconds: f64 = work.map(|(kernel, work)| work / self.paces[kernel].rate).sum();
        if self.is_idle() {
            return seconds
                + self.allocating_since().map_or(0.0, |since| (now - since - PINNING).max(0.0));
        }
        let elapsed = now - self.progressed;
        let shortest =
            self.running().map(|step| step_latency(&self.paces, step)).fold(0.0, f64::max);
        (seconds - elapsed).max(elapsed - seconds.max(shortest)).max(0.0)
    }

    /// Splits a share of a job over the queues, so that copies, transfers and kernels overlap, and
    /// asks for the staging that this takes. Returns the size of a chunk.
    pub(super) fn split(&mut self, pieces: usize, kernel: usize) -> usize {
        let Pace { latency, rate, group, .. } = self.paces[kernel];
        let longest = (rate * CHUNK_SECONDS.max(2.0 * latency)) as usize;
        // One queue is spared for what the CPU may leave over.
        let size = pieces.div_ceil(self.queues - 1).max(SMALLEST_SPLIT).min(longest).max(1);
        let size = size.next_multiple_of(group).min(self.largest_chunk);
        self.want(pieces.div_ceil(size).min(self.slots.len() - 1), size);
        size
    }

    /// Sizes go up in powers of two and never down, so varying batches soon stop allocating.
    fn want(&mut self, slots: usize, pieces: usize) {
        let pieces = pieces.next_power_of_two().max(self.wanted.1).min(self.largest_chunk);
        self.wanted = (slots.max(self.wanted.0).min(self.slots.len()), pieces);
    }

    /// A slot for a part of this share, and the pieces to put in it.
    pub(super) fn room_for(&mut self, job: &Job, share: Share) -> Option<(usize, usize)> {
        let held = self.pieces_of(job.id);
        let size = self.split(share.pieces + held, share.kernel).min(share.pieces);
        let taken = self.slots.iter().filter(|slot| !slot.is_free()).count();
        // The last slot is for a brief chunk of a job that has none, so that small calls never wait.
        let is_brief = self.paces[share.kernel].seconds_alone(size, job.layers) <= RUNNING_SECONDS;
        if taken + 1 >= self.slots.len() && (held > 0 || !is_brief) {
            return None;
        }
        let free = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_free());
        let room = free.map(|(index, slot)| (index, slot.capacity.min(size)));
        let best = room.filter(|&(_, pieces)| pieces > 0).rev().max_by_key(|&(_, pieces)| pieces);
        if best.is_none() && taken >= self.wanted.0 {
            self.want(taken + 1, size);
        }
        // A slot that is about to grow would take a queue for a sliver of work.
        best.filter(|&(_, pieces)| pieces == size || held == 0)
    }

    fn slot_to_allocate(&self) -> Option<usize> {
        let (slots, pieces) = self.wanted;
        self.slots[..slots].iter().position(|slot| slot.is_free() && slot.capacity != pieces)
    }

    fn slot_to_launch(&self) -> Option<usize> {
        let seconds = |step: &Step| step.pieces as f64 / self.paces[step.kernel].rate;
        let latency = self.paces.iter().map(|pace| pace.latency).fold(0.0, f64::max);
        if self.running().count() >= self.queues
            || self.running().map(seconds).sum::<f64>() >= RUNNING_SECONDS.max(4.0 * latency)
        {
            return None;
        }
        // Short chunks first: that favours small calls, and staggers the chunks of a deep one.
        let ready = self.slots.iter().enumerate().filter_map(|(index, slot)| {
            let chunk = slot.chunk.as_ref().filter(|_| matches!(slot.stage, Stage::Ready))?;
            Some((chunk.layers - chunk.layers_done, chunk.number, index))
        });
        ready.min().map(|(.., index)| index)
    }

    pub(super) fn has_order(&self) -> bool {
        !self.is_retired() && self.slot_to_launch().or(self.slot_to_allocate()).is_some()
    }

    pub(super) fn next_order(&mut self, now: f64) -> Option<Order> {
        if self.is_retired() {
            return None;
        }
        let Some(index) = self.slot_to_launch() else {
            let (slot, pieces) = (self.slot_to_allocate()?, self.wanted.1);
            self.slots[slot] =
                Slot { stage: Stage::Allocating { pieces, since: now }, ..Slot::default() };
            self.window.spoilt |= !self.is_idle();
            return Some(Order::Allocate { slot, pieces });
        };
        if self.is_idle() {
            self.progressed = now;
        }
        let slot = &mut self.slots[index];
        let Chunk { kernel, ref pieces, layers, layers_done, .. } = *slot.chunk.as_ref()?;
        let most = (STEP_SECONDS / self.paces[kernel].latency).clamp(1.0, 16.0) as usize;
        let end = layers.min(layers_done + most);
        let step =
            Step { kernel, pieces: pieces.len(), layers: layers_done..end, is_last: end == layers };
        (slot.stage, slot.waited) = (Stage::Running { step: step.clone(), since: now }, 0.0);
        Some(Order::Launch { slot: index, step })
    }

    /// Learns from a step that has just left its slot.
    pub(super) fn record_step(&mut self, now: f64, step: &Step, since: f64) {
        let busy = now - std::mem::replace(&mut self.progressed, now);
        self.report.busy += Duration::from_secs_f64(busy);
        let sample = Sample {
            kernel: step.kernel,
            pieces: step.pieces,
            layers: step.layers.len(),
            seconds: now - since,
            busy,
            leaves_idle: self.is_idle(),
        };
        self.window.record(&mut self.paces, sample);
    }

    pub(super) fn record_good_chunk(&mut self) {
        self.strikes = self.strikes.saturating_sub(1);
    }

    /// Counts a fault on so many pieces.
    pub(super) fn record_fault(&mut self, fault: Fault, pieces: usize) {
        self.window.spoilt = true;
        if fault.out_of_memory && pieces > 1 {
            self.largest_chunk = self.largest_chunk.min(pieces / 2);
            self.want(0, 1);
        } else {
            self.strikes += FAULT_STRIKES;
        }
        if self.strikes >= RETIRING_STRIKES {
            self.retire(format!("it keeps failing: {fault}"));
        }
        self.report.last_fault = Some(fault.reason);
    }

    pub(super) fn retire(&mut self, reason: String) {
        self.report.dropped.get_or_insert(reason);
    }

    /// Lets time pass, and retires the device if it has owed an answer for too long.
    pub(super) fn wait(&mut self, seconds: f64, timeout: f64) {
        let mut is_hung = false;
        if self.slots.is_empty() {
            self.starting_for += seconds;
            is_hung = self.starting_for > STARTING_TIMEOUTS * timeout;
        }
        for slot in self.slots.iter_mut().filter(|slot| slot.is_with_device()) {
            slot.waited += seconds;
            let latency = slot.running_step().map_or(0.0, |step| step_latency(&self.paces, step));
            is_hung |= slot.waited > timeout + latency * SLOWEST_STEP;
        }
        if is_hung && !self.is_retired() {
            self.is_stalled = true;
            self.retire("it stopped answering".to_owned());
        }
    }

    pub(super) fn current_report(&self) -> WorkerReport {
        let is_freed = self.is_retired() && !self.is_stalled;
        let pieces = if is_freed { 0 } else { self.slots.iter().map(|slot| slot.capacity).sum() };
        WorkerReport { memory: pieces * STAGED_PIECE_SIZE, ..self.report.clone() }
    }
}

/// The least time in which a step can finish.
fn step_latency(paces: &[Pace], step: &Step) -> f64 {
    paces[step.kernel].latency * step.layers.len() as f64
}
