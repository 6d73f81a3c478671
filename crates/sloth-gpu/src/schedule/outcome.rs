//! Takes in the results of tasks and orders.

use super::device::Device;
use super::job::Failure;
use super::slot::{Slot, Stage, Tasks};
use super::{Outcome, Place, Schedule, Task, TaskKind, job_mut};
use crate::worker::Fault;

impl Schedule {
    pub(crate) fn finish_task(&mut self, now: f64, task: Task, outcome: Outcome) {
        let Task { job: id, pieces, layers, kind, started } = task;
        let job = job_mut(&mut self.jobs, id);
        let encoded = match outcome {
            Outcome::Done => pieces.len(),
            Outcome::OutOfRange { encoded, piece } => {
                job.fail(Failure::OutOfRange { piece: pieces.start + piece });
                encoded
            }
            Outcome::Wrong { encoded } => encoded,
        };
        self.has_news |= encoded < pieces.len();
        match kind {
            TaskKind::Undo => job.receive_undone(pieces),
            TaskKind::Encode { expected_end } => {
                self.host.end_encode(now, pieces.len(), expected_end);
                self.host.record_encoded(encoded, layers, now - started);
                job.receive(pieces, encoded);
            }
            TaskKind::Fill(place) => self.end_slot_task(&place),
            TaskKind::Check(place) => {
                job.receive(pieces.clone(), encoded);
                self.devices[place.device].report.pieces += encoded as u64;
                match outcome {
                    Outcome::Done => self.host.check_cost.record(now - started, encoded * layers),
                    Outcome::Wrong { .. } => self.reject_chunk(&place, pieces.len() - encoded),
                    Outcome::OutOfRange { .. } => {}
                }
                self.end_slot_task(&place);
            }
        }
        self.sweep();
        self.has_news |= job_mut(&mut self.jobs, id).result().is_some();
    }

    /// After a wrong piece, the unchecked rest of its chunk is not worth checking.
    fn reject_chunk(&mut self, place: &Place, unchecked: usize) {
        let device = &mut self.devices[place.device];
        let Slot { stage: Stage::Checking(tasks), chunk: Some(chunk), .. } =
            &mut device.slots[place.slot]
        else {
            unreachable!("a slot is being checked until its last task ends");
        };
        let rest = tasks.unissued.clone();
        tasks.unissued.start = rest.end;
        device.report.retried += (unchecked + rest.len()) as u64;
        let job = job_mut(&mut self.jobs, chunk.job);
        job.receive(rest, 0);
        job.bar(place.device, &place.chunk);
        if !std::mem::replace(&mut tasks.found_wrong, true) {
            device.record_fault(Fault::new("it returned a wrong piece"), place.chunk.len());
        }
    }

    fn end_slot_task(&mut self, place: &Place) {
        let device = &mut self.devices[place.device];
        let slot = &mut device.slots[place.slot];
        if let Stage::Filling(tasks) | Stage::Checking(tasks) = &mut slot.stage {
            tasks.running -= 1;
        }
        match &slot.stage {
            Stage::Filling(tasks) if tasks.are_over() => slot.stage = Stage::Ready,
            Stage::Checking(tasks) if tasks.are_over() => {
                let was_good = !tasks.found_wrong;
                (slot.stage, slot.chunk) = (Stage::Free, None);
                self.has_news = true;
                if was_good {
                    device.record_good_chunk();
                }
            }
            _ => {}
        }
    }

    /// Ends an allocation or a step. After a fault the slot has no memory.
    pub(crate) fn finish_order(
        &mut self,
        now: f64,
        index: usize,
        slot: usize,
        result: Result<(), Fault>,
    ) {
        let device = &mut self.devices[index];
        let slot = &mut device.slots[slot];
        match (std::mem::take(&mut slot.stage), result) {
            (Stage::Allocating { pieces, since }, Ok(())) => {
                slot.capacity = pieces;
                let chunks = device.slots.iter_mut().filter_map(|slot| slot.chunk.as_mut());
                chunks.for_each(|chunk| chunk.due += now - since);
            }
            (Stage::Allocating { pieces, .. }, Err(fault)) => device.record_fault(fault, pieces),
            (Stage::Running { step, since }, Ok(())) => {
                if let Some(chunk) = &mut slot.chunk {
                    chunk.layers_done = step.layers.end;
                    let checking = Stage::Checking(Tasks::over(&chunk.pieces));
                    slot.stage = if step.is_last { checking } else { Stage::Ready };
                } else if !step.is_last {
                    // A half-done chunk has not handed its memory back to the host.
                    slot.capacity = 0;
                }
                device.record_step(now, &step, since);
            }
            (Stage::Running { step, .. }, Err(fault)) => {
                if let Some(chunk) = std::mem::take(slot).chunk {
                    device.report.retried += chunk.pieces.len() as u64;
                    let job = job_mut(&mut self.jobs, chunk.job);
                    job.receive(chunk.pieces.clone(), 0);
                    job.bar(index, &chunk.pieces);
                }
                device.record_fault(fault, step.pieces);
            }
            _ => unreachable!("only a slot that is with the device has an order"),
        }
        self.sweep();
        self.has_news = true;
    }

    /// Draws the consequences of failed jobs and retired devices.
    pub(super) fn sweep(&mut self) {
        for index in 0..self.devices.len() {
            self.recall(index, |chunk, job| !job.needs(&chunk.pieces));
            if self.devices[index].is_retired() {
                self.devices[index].report.retried += self.recall(index, |_, _| true);
            } else {
                let device = &mut self.devices[index];
                device.is_stalled &= device.slots.iter().any(Slot::is_with_device);
            }
        }
        if self.needs_device && self.devices.iter().all(Device::is_retired) {
            for job in self.jobs.iter_mut().filter(|job| job.pending.len() > 0) {
                job.fail(Failure::NoDevice);
                self.has_news = true;
            }
        }
    }
}
