//! Who owns which pieces and slots. The `unsafe` code trusts this module alone.
//!
//! It has no time and no estimates. Other modules ask it for leases, which cannot be cloned or made
//! elsewhere, and it refuses or panics rather than lend anything twice:
//!
//! - A piece is in at most one lease, and a job has no result while a lease on it is out.
//! - A place in a staging slot is with one task, or with the device, or with nobody.
//! - A slot's memory may be replaced only under a [`SlotLease`], when no launch or stream has it.

mod job;
mod jobs;
mod launch;
mod slot;
mod task;

use std::cmp::Reverse;

use rangemap::RangeSet;

pub(crate) use self::job::{CallerId, Failure, Job, JobId, JobKind, Lease};
pub(crate) use self::jobs::Class;
use self::jobs::Jobs;
pub(crate) use self::launch::{Launch, LaunchId, LaunchStage, Part, StepLease};
pub(crate) use self::slot::{Role, Slot, SlotLease};
pub(crate) use self::task::{LaunchCheck, Task, TaskResult};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    jobs: Jobs,
    /// By device.
    slots: Vec<Vec<Slot>>,
    /// By device. The one that has waited longest for a step comes first.
    launches: Vec<Vec<Launch>>,
    /// The last number given to a caller, job or launch.
    serial: u64,
    revision: u64,
}

/// Jobs, and tasks on them.
impl Ledger {
    /// Changes with everything but the progress of filling, checking and applying.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub(crate) fn job(&self, id: JobId) -> &Job {
        self.jobs.get(id)
    }

    pub(crate) fn classes(&self) -> &[Class] {
        self.jobs.classes()
    }

    pub(crate) fn add_caller(&mut self) -> CallerId {
        CallerId(self.next_serial())
    }

    /// Adds a job. If its pieces are in a lent slot, that device uploads them in place.
    pub(crate) fn submit(
        &mut self,
        caller: CallerId,
        kind: JobKind,
        pieces: RangeSet<usize>,
        slot: Option<&SlotLease>,
    ) -> JobId {
        let id = JobId(self.next_serial());
        if let JobKind::Encode { .. } = kind {
            self.revision += 1;
        }
        self.jobs.insert(Job::new(id, caller, kind, pieces, slot.map(SlotLease::place)));
        id
    }

    pub(crate) fn fail(&mut self, id: JobId, failure: Failure) {
        self.revision += 1;
        self.jobs.change(id, |job| job.fail(failure));
        for device in 0..self.launches.len() {
            self.withdraw(device, |_, job, lease| job.id() == id && !job.needs(lease));
        }
    }

    /// Forgets a job that has a result, and gives the pieces that were done.
    pub(crate) fn remove(&mut self, id: JobId) -> RangeSet<usize> {
        self.jobs.remove(id)
    }

    /// The callers whose jobs have got a result since the last call.
    pub(crate) fn take_settled(&mut self) -> Vec<CallerId> {
        std::mem::take(&mut self.jobs.settled)
    }

    /// A task of up to `most` pieces, from as many jobs with these layers as that takes.
    pub(crate) fn start_encode(&mut self, layers: usize, mut most: usize) -> Task {
        let mut leases = Vec::new();
        while most > 0
            && let Some(job) = self.jobs.first(Some(layers)).map(Job::id)
        {
            let lease = self.jobs.lease(job, most);
            self.jobs.end_turn(job);
            most -= lease.pieces().len();
            leases.push(lease);
        }
        self.revision += 1;
        Task::Encode { leases, layers }
    }

    pub(crate) fn start_apply(&mut self, id: JobId, most: usize) -> Task {
        Task::Apply(self.jobs.lease(id, most))
    }

    pub(crate) fn start_fill_or_check(&mut self, id: LaunchId, most: usize) -> Task {
        let launch = self.launch_mut(id);
        let part = launch.take_part(most).expect("the launch has pieces for the host");
        match launch.stage {
            LaunchStage::Checking => Task::Check { part, layers: launch.layers },
            _ => Task::Fill(part),
        }
    }

    pub(crate) fn finish_task(&mut self, task: Task, result: TaskResult) -> Option<LaunchCheck> {
        let mut done = result.done(task.pieces());
        if let TaskResult::Unencodable { piece, .. } = result {
            let mut pieces = task.leases().iter().flat_map(|l| l.pieces().map(|p| (l.job(), p)));
            let (job, piece) = pieces.nth(piece).expect("the piece is the task's");
            self.fail(job, Failure::Unencodable { piece });
        }
        match task {
            Task::Encode { leases, .. } => {
                self.revision += 1;
                for lease in leases {
                    let its_own = done.min(lease.pieces().len());
                    done -= its_own;
                    self.take_back(lease, its_own);
                }
            }
            Task::Apply(lease) => self.take_back(lease, done),
            Task::Fill(part) => self.finish_fill(part),
            Task::Check { part, .. } => return self.finish_check(part, done, result),
        }
        None
    }

    fn take_back(&mut self, lease: Lease, done: usize) {
        if done < lease.pieces().len() {
            self.revision += 1;
        }
        self.jobs.change(lease.job(), |job| job.take_back(lease, done));
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

/// Devices and their slots.
impl Ledger {
    pub(crate) fn add_device(&mut self) -> usize {
        self.slots.push(Vec::new());
        self.launches.push(Vec::new());
        self.slots.len() - 1
    }

    pub(crate) fn slots(&self, device: usize) -> &[Slot] {
        &self.slots[device]
    }

    /// Its staging slots that have memory.
    pub(crate) fn staging(&self, device: usize) -> impl Iterator<Item = &Slot> + Clone {
        self.slots[device].iter().filter(|slot| slot.role == Role::Staging && slot.capacity > 0)
    }

    /// Whether a host thread or a stream has, or may yet get, some of the device's memory.
    pub(crate) fn is_memory_in_use(&self, device: usize) -> bool {
        let is_lent = |slot: &Slot| slot.is_leased && slot.role == Role::Buffer;
        self.slots[device].iter().any(is_lent)
            || self.launches[device].iter().any(Launch::has_parts)
    }

    /// Leases a free slot of this role, or a new one, to be given memory for `capacity` pieces.
    pub(crate) fn start_allocation(
        &mut self,
        (device, slot): (usize, usize),
        role: Role,
        capacity: usize,
    ) -> SlotLease {
        if slot == self.slots[device].len() {
            self.slots[device].push(Slot::new(role));
        }
        let lease = self.lease_slot((device, slot), role);
        self.revision += 1;
        self.slots[device][slot].capacity = 0;
        SlotLease { capacity, ..lease }
    }

    pub(crate) fn finish_allocation(&mut self, lease: SlotLease, has_memory: bool) {
        let slot = &mut self.slots[lease.device][lease.slot];
        slot.capacity = if has_memory { lease.capacity } else { 0 };
        slot.pinned = slot.capacity;
        self.revision += 1;
        self.return_slot(lease);
    }

    pub(crate) fn lease_slot(&mut self, (device, slot): (usize, usize), role: Role) -> SlotLease {
        let state = &mut self.slots[device][slot];
        assert!(state.is_free() && state.role == role, "a slot has one holder and one role");
        state.is_leased = true;
        SlotLease { device, slot, capacity: state.capacity }
    }

    pub(crate) fn return_slot(&mut self, lease: SlotLease) {
        self.slots[lease.device][lease.slot].is_leased = false;
    }
}

/// Launches.
impl Ledger {
    pub(crate) fn launches(&self, device: usize) -> &[Launch] {
        &self.launches[device]
    }

    pub(crate) fn has_launches(&self) -> bool {
        self.launches.iter().any(|launches| !launches.is_empty())
    }

    /// Gathers up to `most` pending pieces with these layers, as far as free staging holds them.
    pub(crate) fn add_launch(&mut self, device: usize, kernel: usize, layers: usize, most: usize) {
        let id = LaunchId { device, number: self.next_serial() };
        let (mut launch, slots) = (Launch::new(id, kernel, layers), &mut self.slots[device]);
        let mut free: Vec<_> = (0..slots.len()).filter(|&slot| slots[slot].is_free()).collect();
        free.retain(|&slot| slots[slot].role == Role::Staging && slots[slot].capacity > 0);
        free.sort_by_key(|&slot| Reverse(slots[slot].capacity));
        let most = most.min(free.iter().map(|&slot| slots[slot].capacity).sum());

        let (mut free, mut staging, mut room) = (free.into_iter(), 0, 0);
        while let Some(job) = self.jobs.first(Some(layers))
            && launch.step.pieces < most
        {
            let own_slot = job.slot().and_then(|(owner, slot)| (owner == device).then_some(slot));
            let source = own_slot.filter(|&s| !slots[s].is_in_launch && slots[s].capacity > 0);
            let (id, wanted) = (job.id(), job.pending().min(most - launch.step.pieces));
            // One launch at a time uploads from a slot, so the rest of a cut job would be copied.
            if wanted < job.pending() && source.is_some() && launch.step.pieces > 0 {
                break;
            }
            let end = launch.step.pieces + wanted;
            while launch.step.pieces < end {
                if room == 0 {
                    staging = free.next().expect("the free slots hold `most` pieces");
                    room = slots[staging].capacity;
                }
                let lease = self.jobs.lease(id, room.min(end - launch.step.pieces));
                room -= lease.pieces().len();
                launch.push(lease, staging, source);
            }
            self.jobs.end_turn(id);
        }
        launch.slots().for_each(|slot| slots[slot].is_in_launch = true);
        self.launches[device].push(launch);
        self.advance_launches(device);
    }

    /// Starts up to `most` further layers of a launch that is ready.
    pub(crate) fn start_step(&mut self, id: LaunchId, most: usize) -> StepLease {
        self.revision += 1;
        let Launch { stage, step, layers, .. } = self.launch_mut(id);
        assert_eq!(std::mem::replace(stage, LaunchStage::Running), LaunchStage::Ready);
        step.layers = step.layers.end..(*layers).min(step.layers.end + most);
        step.is_last = step.layers.end == *layers;
        StepLease { launch: id, step: step.clone() }
    }

    pub(crate) fn finish_step(&mut self, StepLease { launch: id, step }: StepLease) {
        self.launch_mut(id).stage =
            if step.is_last { LaunchStage::Checking } else { LaunchStage::Ready };
        self.revision += 1;
        self.launches[id.device].sort_by_key(|launch| launch.id == id);
        self.advance_launches(id.device);
    }

    /// Ends a launch whose step failed, and counts the pieces that are pending again. The driver
    /// may still be using its slots, so their memory is not used again.
    pub(crate) fn fail_step(&mut self, StepLease { launch: id, .. }: StepLease) -> usize {
        self.launch_mut(id).stage = LaunchStage::Ready;
        for slot in self.launch_mut(id).slots().collect::<Vec<_>>() {
            self.slots[id.device][slot].capacity = 0;
        }
        self.withdraw(id.device, |launch, _, _| launch == id)
    }

    /// Takes back, and counts, the pieces that a device has yet to return.
    pub(crate) fn recall(&mut self, device: usize) -> usize {
        let launches = self.launches[device].iter();
        let owed = launches.filter(|launch| launch.stage != LaunchStage::Checking);
        let owed: Vec<_> = owed.map(|launch| launch.id).collect();
        self.withdraw(device, |launch, _, _| owed.contains(&launch))
    }

    fn finish_fill(&mut self, part: Part) {
        let id = part.launch;
        self.launch_mut(id).tasks -= 1;
        if self.job(part.lease.job()).needs(&part.lease) {
            self.launch_mut(id).unchecked.push(part);
        } else {
            self.take_back(part.lease, 0);
        }
        self.advance_launches(id.device);
    }

    fn finish_check(&mut self, part: Part, done: usize, result: TaskResult) -> Option<LaunchCheck> {
        let id = part.launch;
        self.take_back(part.lease, done);
        let launch = self.launch_mut(id);
        launch.tasks -= 1;
        if matches!(result, TaskResult::Wrong { .. }) && !launch.is_wrong {
            launch.is_wrong = true;
            // Each wrong piece costs the host an encoding, so the rest is not worth checking.
            let withdrawn = self.withdraw(id.device, |launch, _, _| launch == id);
            return Some(LaunchCheck::Wrong { withdrawn });
        }
        let is_right = launch.is_over() && !launch.is_wrong;
        self.advance_launches(id.device);
        is_right.then_some(LaunchCheck::Right)
    }

    /// Takes the chosen leases out of a device's launches, and counts their pieces.
    fn withdraw(
        &mut self,
        device: usize,
        chosen: impl Fn(LaunchId, &Job, &Lease) -> bool,
    ) -> usize {
        let mut launches = std::mem::take(&mut self.launches[device]);
        let mut leases = Vec::new();
        for launch in &mut launches {
            let id = launch.id;
            leases.extend(launch.withdraw(|lease| chosen(id, self.job(lease.job()), lease)));
        }
        self.launches[device] = launches;
        let pieces = leases.iter().map(|lease| lease.pieces().len()).sum();
        leases.into_iter().for_each(|lease| self.take_back(lease, 0));
        self.advance_launches(device);
        pieces
    }

    /// Makes filled launches ready, and frees the slots of those that are over.
    fn advance_launches(&mut self, device: usize) {
        let slots = &mut self.slots[device];
        self.launches[device].retain_mut(|launch| {
            if launch.stage == LaunchStage::Filling && launch.is_filled() {
                launch.stage = LaunchStage::Ready;
            }
            if launch.is_over() {
                self.revision += 1;
                launch.slots().for_each(|slot| slots[slot].is_in_launch = false);
            }
            !launch.is_over()
        });
    }

    fn launch_mut(&mut self, id: LaunchId) -> &mut Launch {
        let found = self.launches[id.device].iter_mut().find(|launch| launch.id == id);
        found.expect("a launch stays until it is over")
    }
}
