//! Hands out work, and takes it back from devices that are late.

use super::device::PINNING;
use super::job::{Job, JobId};
use super::plan::{DeviceOffer, Plan, plan};
use super::slot::{Chunk, Slot, Stage, Tasks};
use super::{Place, Schedule, Task, TaskKind, job_mut};

/// Seconds of lateness that are put down to the host's own scheduling.
const JITTER: f64 = 0.002;

impl Schedule {
    /// The most urgent task, of any job or `only` of one. Keeping devices fed comes first.
    pub(crate) fn next_task(&mut self, now: f64, only: Option<JobId>) -> Option<Task> {
        if let Some(task) = self.slot_task(now, only, true) {
            return Some(task);
        }
        let mut for_host = None;
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            if only.is_some_and(|id| id != job.id) || job.pending.len() == 0 {
                continue;
            }
            let Some(mut plan) = self.plan_pending(now, job) else { continue };
            if self.lend_chunk(now, index, &mut plan) {
                while self.lend_chunk(now, index, &mut plan) {}
                self.mark_served(index);
                return self.slot_task(now, only, true);
            }
            if plan.host > 0 {
                for_host.get_or_insert((index, plan.host));
            }
        }
        (self.slot_task(now, only, false))
            .or_else(|| self.undo_task(now, only))
            .or_else(|| for_host.and_then(|(index, share)| self.encode_task(now, index, share)))
    }

    fn mark_served(&mut self, index: usize) {
        let job = self.jobs.remove(index);
        self.jobs.extend(job);
    }

    fn plan_pending(&self, now: f64, job: &Job) -> Option<Plan> {
        let pieces = job.pending.len();
        (self.plan(now, job, pieces, |device| !job.bars(device)))
            .or_else(|| self.plan(now, job, pieces, |_| true))
    }

    fn plan(
        &self,
        now: f64,
        job: &Job,
        pieces: usize,
        may_use: impl Fn(usize) -> bool,
    ) -> Option<Plan> {
        let offers: Vec<_> = (self.devices.iter().enumerate())
            .filter(|&(index, device)| device.is_usable() && may_use(index))
            .map(|(index, device)| DeviceOffer {
                device: index,
                paces: device.usable_paces(),
                backlog: device.backlog(now),
            })
            .collect();
        let on_devices = self.devices.iter().map(|device| device.pieces_of(job.id)).sum();
        let host = self.host.offer(now, job.layers, self.jobs.len(), on_devices);
        plan(pieces, job.layers, host, &offers)
    }

    /// Gives a chunk to the device with room that is furthest behind with its share.
    fn lend_chunk(&mut self, now: f64, job: usize, plan: &mut Plan) -> bool {
        let job = &mut self.jobs[job];
        let rooms = plan.devices.iter_mut().filter(|share| share.pieces > 0).filter_map(|share| {
            let device = &mut self.devices[share.device];
            let room = device.room_for(job, *share)?;
            Some((device.backlog(now), share, room))
        });
        let Some((backlog, share, (slot, most))) = rooms.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return false;
        };
        let Some(pieces) = job.lend(most) else { return false };
        share.pieces -= pieces.len();
        let device = &mut self.devices[share.device];
        let (pace, layers) = (device.paces[share.kernel], job.layers);
        let alone = pace.seconds_alone(pieces.len(), layers);
        self.serial += 1;
        let slot = &mut device.slots[slot];
        slot.stage = Stage::Filling(Tasks::over(&pieces));
        slot.chunk = Some(Chunk {
            number: self.serial,
            job: job.id,
            pieces,
            layers,
            layers_done: 0,
            kernel: share.kernel,
            lent: now,
            due: now + backlog + alone,
        });
        self.has_news = true;
        true
    }

    /// The next part of the oldest chunk that is being filled, or else of those being checked.
    fn slot_task(&mut self, now: f64, only: Option<JobId>, filling: bool) -> Option<Task> {
        let slots = self.devices.iter_mut().enumerate().flat_map(|(device, state)| {
            state.slots.iter_mut().enumerate().map(move |(index, slot)| (device, index, slot))
        });
        let open = slots.filter_map(|(device, slot, Slot { stage, chunk, .. })| {
            let tasks = match (stage, filling) {
                (Stage::Filling(tasks), true) | (Stage::Checking(tasks), false) => tasks,
                _ => return None,
            };
            let chunk = chunk.as_ref().filter(|chunk| only.is_none_or(|id| id == chunk.job))?;
            (!tasks.unissued.is_empty()).then_some((device, slot, tasks, chunk))
        });
        let (device, slot, tasks, chunk) = open.min_by_key(|(.., chunk)| chunk.number)?;
        let place = Place { device, slot, chunk: chunk.pieces.clone() };
        let (kind, passes) = if filling {
            (TaskKind::Fill(place), 1)
        } else {
            (TaskKind::Check(place), chunk.layers)
        };
        let pieces = tasks.issue(self.host.light_size(chunk.pieces.len(), passes));
        Some(Task { job: chunk.job, pieces, layers: chunk.layers, kind, started: now })
    }

    fn undo_task(&mut self, now: f64, only: Option<JobId>) -> Option<Task> {
        self.jobs.iter_mut().filter(|job| only.is_none_or(|id| id == job.id)).find_map(|job| {
            let pieces = job.lend_for_undo(self.host.light_size(job.done.len(), job.layers))?;
            Some(Task {
                job: job.id,
                pieces,
                layers: job.layers,
                kind: TaskKind::Undo,
                started: now,
            })
        })
    }

    fn encode_task(&mut self, now: f64, index: usize, share: usize) -> Option<Task> {
        let job = &mut self.jobs[index];
        let (id, layers) = (job.id, job.layers);
        // Threads that all encode would keep a device's thread from its launch for a time slice.
        if self.devices.iter().any(|device| device.is_about_to_start(now, id)) {
            return None;
        }
        let pieces = job.lend(self.host.encode_size(share))?;
        let expected_end = self.host.begin_encode(now, pieces.len(), layers);
        self.mark_served(index);
        let kind = TaskKind::Encode { expected_end };
        Some(Task { job: id, pieces, layers, kind, started: now })
    }

    /// Once a job has nothing else to hand out, it waits for a late device only as long as the
    /// other workers would take to do that device's pieces again.
    pub(super) fn recall_late_chunks(&mut self, now: f64) {
        for job in 0..self.jobs.len() {
            for device in 0..self.devices.len() {
                if self.is_too_late(now, &self.jobs[job], device) {
                    let id = self.jobs[job].id;
                    self.devices[device].is_stalled = true;
                    self.devices[device].report.late += self.recall(device, |c, _| c.job == id);
                }
            }
        }
    }

    fn is_too_late(&self, now: f64, job: &Job, device: usize) -> bool {
        let chunks = || {
            let held = self.devices[device].slots.iter().filter_map(Slot::recallable);
            held.filter(|chunk| chunk.job == job.id)
        };
        let grace = self.devices[device].allocating_since().map_or(JITTER, |_| PINNING);
        let late = chunks().map(|chunk| now - chunk.due).fold(0.0, f64::max) - grace;
        let pieces = chunks().map(|chunk| chunk.pieces.len()).sum();
        job.pending.len() == 0
            && late > 0.0
            && self
                .plan(now, job, pieces, |other| other != device)
                .is_some_and(|p| p.horizon < late)
    }

    /// Takes back those of a device's chunks that no host task is on, and counts their pieces.
    pub(super) fn recall(&mut self, device: usize, which: impl Fn(&Chunk, &Job) -> bool) -> u64 {
        let mut pieces = 0;
        for slot in &mut self.devices[device].slots {
            let Some(chunk) = slot.recallable() else { continue };
            let job = job_mut(&mut self.jobs, chunk.job);
            if which(chunk, job) {
                pieces += chunk.pieces.len() as u64;
                job.receive(chunk.pieces.clone(), 0);
                slot.abandon_chunk();
                self.has_news = true;
            }
        }
        pieces
    }
}
