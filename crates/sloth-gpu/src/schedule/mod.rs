//! Carries the policy's decisions into the ledger, and results back into both. It holds no memory,
//! thread or clock, so tests run it on virtual time.
//!
//! After any change, [`Schedule::advance`] must run before anyone sleeps.

#[cfg(test)]
mod simulation;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashMap;
use std::time::Duration;

use crate::WorkerReport;
use crate::health::Condition;
use crate::ledger::{
    CallerId, Class, Failure, JobId, LaunchCheck, Ledger, Role, Slot, SlotLease, StepLease, Task,
    TaskResult,
};
use crate::policy::{
    self, Decision, DeviceState, DeviceWork, Host, HostWorkKind, NewLaunches, OpenStream,
    PLAN_SECONDS, Sizing, View, Workers,
};
use crate::worker::{Abilities, Fault, STAGED_PIECE_SIZE, Span};

/// What a device's thread is to do.
#[derive(Debug)]
pub(crate) enum Order {
    Step(StepLease),
    Allocate(Vec<SlotLease>),
}

/// The last decision to sleep. Most tasks only copy or check, and change nothing that it rests on.
#[derive(Debug)]
struct Plan {
    revision: u64,
    valid_until: f64,
    wake_time: f64,
}

#[derive(Debug)]
pub(crate) struct Schedule {
    pub(crate) ledger: Ledger,
    pub(crate) workers: Workers,
    /// Seconds, as last told.
    now: f64,
    plan: Option<Plan>,
    /// Jobs fail once every device is dropped, even if the CPU could go on.
    needs_device: bool,
    /// Pieces in the batch that devices are to allocate for as soon as they start.
    hint: usize,
    host_report: WorkerReport,
    device_reports: Vec<WorkerReport>,
}

impl Schedule {
    pub(crate) fn new(
        name: String,
        host: Host,
        needs_device: bool,
        timeout: f64,
        hint: usize,
    ) -> Self {
        Self {
            ledger: Ledger::default(),
            needs_device: needs_device || !host.encodes(),
            workers: Workers {
                host,
                devices: Vec::new(),
                streams: HashMap::new(),
                is_searching: false,
                timeout,
            },
            now: 0.0,
            plan: None,
            hint,
            host_report: WorkerReport { name, ..WorkerReport::default() },
            device_reports: Vec::new(),
        }
    }

    pub(crate) fn view(&self) -> View<'_> {
        View { workers: &self.workers, ledger: &self.ledger, now: self.now }
    }

    /// Opens a stream, changes what the policy knows of it, or closes it.
    pub(crate) fn streams_mut(&mut self) -> &mut HashMap<CallerId, OpenStream> {
        self.plan = None;
        &mut self.workers.streams
    }

    pub(crate) fn set_time(&mut self, now: f64) {
        let seconds = now - std::mem::replace(&mut self.now, now);
        let counted = seconds.min(self.workers.longest_gap());
        self.workers.devices.iter_mut().for_each(|device| device.pass_time(seconds, counted));
        if self.workers.host.is_encoding() {
            self.host_report.busy += Duration::from_secs_f64(seconds);
        }
    }

    /// Makes the launches, recalls and drops that are due, and says when to call it again.
    pub(crate) fn advance(&mut self) -> f64 {
        if let Some(plan) = &self.plan
            && plan.revision == self.ledger.revision()
            && self.now < plan.valid_until
        {
            return plan.wake_time;
        }
        for index in 0..self.workers.devices.len() {
            let loads = policy::loads(self.view(), index);
            if let Some((sizing, (all, streamed))) =
                self.workers.devices[index].sizing.as_mut().zip(loads)
            {
                sizing.record_load(all.max(self.hint), streamed);
            }
        }
        loop {
            self.recall_pieces();
            match policy::decide(self.view()) {
                Decision::Launch(NewLaunches { device, kernel, layers, pieces, count }) => {
                    (0..count).for_each(|_| self.ledger.add_launch(device, kernel, layers, pieces));
                    self.workers.devices[device].launched_at = self.now;
                }
                Decision::Recall(device) => self.set_condition(device, Condition::Late),
                Decision::Drop(device) => {
                    let reason = "it stopped answering".to_owned();
                    self.set_condition(device, Condition::Dropped { reason, is_hung: true });
                }
                Decision::SleepUntil(wake_time) => {
                    let valid_until = wake_time.min(self.now + PLAN_SECONDS);
                    self.plan =
                        Some(Plan { revision: self.ledger.revision(), valid_until, wake_time });
                    return wake_time;
                }
            }
        }
    }

    /// Takes back what late and dropped devices hold. Parts that were being filled follow later.
    fn recall_pieces(&mut self) {
        for (index, device) in self.workers.devices.iter().enumerate() {
            let report = &mut self.device_reports[index];
            match device.health.condition {
                Condition::Late => report.late += self.ledger.recall(index) as u64,
                Condition::Dropped { .. } => report.retried += self.ledger.recall(index) as u64,
                Condition::Starting | Condition::Ready => {}
            }
        }
        if self.needs_device && self.workers.devices.iter().all(|device| device.health.is_dropped())
        {
            let encoding = self.ledger.classes().iter().filter(|class| class.layers.is_some());
            for job in encoding.flat_map(Class::waiting).collect::<Vec<_>>() {
                self.ledger.fail(job, Failure::NoDevice);
            }
        }
    }

    /// The most urgent task. A caller gives its own job, and gets only a task that cannot keep it
    /// busy for another's sake.
    pub(crate) fn next_task(&mut self, own: Option<JobId>) -> Option<Task> {
        self.advance();
        let work = policy::host_work(self.view())?;
        let is_own = |job| match work.kind {
            HostWorkKind::FillOrCheck(_) => self.ledger.job_count() == 1,
            HostWorkKind::Apply(first) | HostWorkKind::Encode { first, .. } => first == job,
        };
        if own.is_some_and(|job| !is_own(job)) {
            return None;
        }
        let task = match work.kind {
            HostWorkKind::FillOrCheck(launch) => {
                self.ledger.start_fill_or_check(launch, work.pieces)
            }
            HostWorkKind::Apply(job) => self.ledger.start_apply(job, work.pieces),
            HostWorkKind::Encode { layers, .. } => self.ledger.start_encode(layers, work.pieces),
        };
        let (pieces, layers) = encoded_by(&task);
        self.workers.host.start_task(pieces, layers);
        Some(task)
    }

    pub(crate) fn finish_task(&mut self, task: Task, result: TaskResult, seconds: f64) {
        let ((pieces, layers), size) = (encoded_by(&task), task.pieces());
        self.workers.host.finish_task(
            pieces,
            layers,
            (result == TaskResult::Done).then_some(seconds),
        );
        // A recall leaves out the parts that are being filled, so it must be made again.
        if matches!(&task, Task::Fill(part) if self.workers.devices[part.device()].ready().is_none())
        {
            self.plan = None;
        }
        let checked = if let Task::Check { part, .. } = &task { Some(part.device()) } else { None };
        let check = self.ledger.finish_task(task, result);
        let Some(device) = checked else {
            self.host_report.pieces += result.done(pieces) as u64;
            return;
        };
        let (report, health) =
            (&mut self.device_reports[device], &mut self.workers.devices[device].health);
        if let TaskResult::Wrong { piece } = result {
            report.pieces += piece as u64;
            report.retried += (size - piece) as u64;
        } else {
            report.pieces += result.done(size) as u64;
        }
        match check {
            Some(LaunchCheck::Right) => health.record_right_launch(self.now),
            Some(LaunchCheck::Wrong { withdrawn }) => {
                report.retried += withdrawn as u64;
                health.record_fault(self.now, Fault::new("it returned a wrong piece"), size);
            }
            None => {}
        }
    }

    /// Registers a device that is about to start, and returns its index.
    pub(crate) fn add_device(&mut self, name: String, number: usize) -> usize {
        let report = WorkerReport { name, device: Some(number), ..WorkerReport::default() };
        self.device_reports.push(report);
        self.workers.devices.push(DeviceState::new(self.workers.timeout));
        self.plan = None;
        self.ledger.add_device()
    }

    pub(crate) fn start_device(&mut self, index: usize, abilities: Abilities) {
        self.device_reports[index].programs = abilities.kernels.iter().map(|k| k.name).collect();
        let device = &mut self.workers.devices[index];
        device.sizing = Some(Sizing::new(abilities));
        device.finish_set_up();
        self.plan = None;
    }

    /// Whether it has been late or silent, and not answered since.
    pub(crate) fn may_be_hung(&self, device: usize) -> bool {
        let condition = &self.workers.devices[device].health.condition;
        matches!(condition, Condition::Late | Condition::Dropped { is_hung: true, .. })
    }

    pub(crate) fn drop_device(&mut self, device: usize, reason: String) {
        self.set_condition(device, Condition::Dropped { reason, is_hung: false });
    }

    fn set_condition(&mut self, device: usize, condition: Condition) {
        self.workers.devices[device].health.set(condition);
        self.plan = None;
    }

    /// How many host threads could start a task now.
    pub(crate) fn available_tasks(&self) -> usize {
        let tasks =
            policy::host_work(self.view()).map_or(0, |work| work.available.div_ceil(work.pieces));
        tasks.min(self.workers.host.free_threads())
    }

    pub(crate) fn has_order(&self, device: usize) -> bool {
        policy::device_work(self.view(), device).is_some()
    }

    pub(crate) fn next_order(&mut self, index: usize) -> Option<Order> {
        self.advance();
        let work = policy::device_work(self.view(), index)?;
        let (timeout, device) = (self.workers.timeout, &mut self.workers.devices[index]);
        Some(match work {
            DeviceWork::Step(launch, layers) => {
                let lease = self.ledger.start_step(launch, layers);
                device.start_step(self.now, &lease, timeout);
                Order::Step(lease)
            }
            DeviceWork::Allocate(slots) => {
                device.start_allocation(self.now, slots.len(), timeout);
                let start = |(slot, role, capacity)| {
                    self.ledger.start_allocation((index, slot), role, capacity)
                };
                Order::Allocate(slots.into_iter().map(start).collect())
            }
        })
    }

    pub(crate) fn finish_step(&mut self, lease: StepLease, result: Result<Span, Fault>) {
        let index = lease.launch().device;
        let device = &mut self.workers.devices[index];
        device.finish_step(self.now, &lease, result.clone().unwrap_or_default());
        match result {
            Ok(_) => self.ledger.finish_step(lease),
            Err(fault) => {
                device.health.record_fault(self.now, fault, lease.step().pieces);
                self.device_reports[index].retried += self.ledger.fail_step(lease) as u64;
            }
        }
    }

    /// An error comes with the number of slots that did get their memory.
    pub(crate) fn finish_allocation(
        &mut self,
        leases: Vec<SlotLease>,
        result: Result<(), (usize, Fault)>,
    ) {
        let ((index, _), pieces) = (leases[0].place(), leases[0].capacity());
        let allocated = result.as_ref().err().map_or(leases.len(), |&(allocated, _)| allocated);
        for (number, lease) in leases.into_iter().enumerate() {
            self.ledger.finish_allocation(lease, number < allocated);
        }
        let device = &mut self.workers.devices[index];
        device.finish_set_up();
        match result {
            // It can go on with the staging that it has.
            Err((_, fault))
                if fault.out_of_memory && self.ledger.staging(index).next().is_some() =>
            {
                device.health.back_off(self.now);
            }
            Err((_, fault)) => device.health.record_fault(self.now, fault, pieces),
            Ok(()) => {}
        }
    }

    /// Pinned memory for a stream's buffer, if any is free.
    pub(crate) fn lend_slot(&mut self, pieces: usize) -> Option<SlotLease> {
        let place = policy::slot_for_buffer(self.view(), pieces)?;
        Some(self.ledger.lease_slot(place, Role::Buffer))
    }

    /// Whether some device has neither been dropped nor got all the memory that it wants.
    pub(crate) fn is_any_device_preparing(&self) -> bool {
        let mut devices =
            self.workers.devices.iter().enumerate().filter(|(_, d)| !d.health.is_dropped());
        devices.any(|(index, device)| {
            device.is_setting_up() || !policy::missing_slots(self.view(), index).is_empty()
        })
    }

    /// A line for each device that has been dropped since the last call.
    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (device, report) in self.workers.devices.iter().zip(&mut self.device_reports) {
            if let (Condition::Dropped { reason, .. }, None) =
                (&device.health.condition, &report.dropped)
            {
                warnings.push(format!("{} was dropped: {reason}", report.name));
                report.dropped = Some(reason.clone());
            }
        }
        warnings
    }

    pub(crate) fn reports(&self) -> Vec<WorkerReport> {
        let devices = self.workers.devices.iter().enumerate().map(|(index, device)| {
            let mut report = self.device_reports[index].clone();
            report.busy = Duration::from_secs_f64(device.busy);
            report.last_fault.clone_from(&device.health.last_fault);
            report.memory = self.ledger.slots(index).iter().map(Slot::pinned).sum::<usize>()
                * STAGED_PIECE_SIZE;
            if let Condition::Dropped { reason, is_hung } = &device.health.condition {
                report.dropped = Some(reason.clone());
                report.memory = if *is_hung { report.memory } else { 0 };
            }
            report
        });
        let host = self.workers.host.encodes().then(|| self.host_report.clone());
        host.into_iter().chain(devices).collect()
    }
}

/// The pieces that a task encodes, and their layers.
fn encoded_by(task: &Task) -> (usize, usize) {
    if let Task::Encode { layers, .. } = task { (task.pieces(), *layers) } else { (0, 0) }
}
