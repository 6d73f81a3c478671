//! Who should get which pieces. It reads the ledger and answers "run this" or "sleep until".
//!
//! Its queries change nothing, and it is told the time, in seconds. A wrong guess here can cost
//! time and never memory safety.

mod constants;
mod device;
mod host;
mod launches;
mod share;
mod sizing;
mod speed;
mod window;

use std::collections::HashMap;

use self::constants::*;
pub(crate) use self::constants::{LARGEST_SLOT, LIGHT_TASK, PLAN_SECONDS};
pub(crate) use self::device::Device;
pub(crate) use self::host::Host;
use self::launches::{Demand, Readiness};
pub(crate) use self::sizing::Sizing;
pub(crate) use self::window::OpenStream;
use crate::ledger::{CallerId, JobId, Launch, LaunchId, Ledger, Role, Stage, Work};

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) host: Host,
    pub(crate) devices: Vec<Device>,
    pub(crate) streams: HashMap<CallerId, OpenStream>,
    /// Drivers are being loaded to look for devices.
    pub(crate) is_searching: bool,
    /// Seconds that a device may be silent.
    pub(crate) timeout: f64,
}

/// What to change in the ledger next.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Decision {
    /// Make `count` launches of so many pieces each.
    Launch {
        device: usize,
        kernel: usize,
        layers: usize,
        pieces: usize,
        count: usize,
    },
    Recall {
        device: usize,
    },
    Drop {
        device: usize,
    },
    /// Nothing, until this time or the next change. It may be infinite.
    SleepUntil(f64),
}

/// What host threads should do next: so many tasks of so many pieces each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostWork {
    pub(crate) kind: HostWorkKind,
    pub(crate) pieces: usize,
    pub(crate) tasks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostWorkKind {
    FillOrCheck(LaunchId),
    Apply(JobId),
    Encode { layers: usize, first: JobId },
}

/// What a device's thread should do next.
#[derive(Debug)]
pub(crate) enum DeviceWork {
    Step {
        launch: LaunchId,
        layers: usize,
    },
    /// These slots, with their roles and capacities.
    Allocate(Vec<(usize, Role, usize)>),
}

impl Policy {
    pub(crate) fn decide(&self, ledger: &Ledger, now: f64) -> Decision {
        let mut wake = f64::INFINITY;
        for (index, device) in self.devices.iter().enumerate() {
            match device.patience() {
                Some(seconds) if seconds < 0.0 => return Decision::Drop { device: index },
                Some(_) => wake = wake.min(now + self.longest_gap() / 2.0),
                None => {}
            }
            match self.recall_time(ledger, now, index) {
                time if time <= now => return Decision::Recall { device: index },
                time => wake = wake.min(time),
            }
            if device.health.retry_at() > now {
                wake = wake.min(device.health.retry_at());
            }
        }
        for demand in self.demands(ledger) {
            for (readiness, _) in self.readiness(ledger, now, &demand) {
                match readiness {
                    Readiness::Now(launch) => return launch,
                    Readiness::Soon(time) => wake = wake.min(time),
                    Readiness::Full => {}
                }
            }
        }
        Decision::SleepUntil(wake)
    }

    /// A longer gap between two decisions means that the process was stopped, which is not a
    /// device's fault.
    pub(crate) fn longest_gap(&self) -> f64 {
        (self.timeout / 4.0).clamp(0.05, 10.0)
    }

    /// Keeping devices fed comes first, and encoding on the host last.
    pub(crate) fn host_work(&self, ledger: &Ledger, now: f64) -> Option<HostWork> {
        let free_threads = self.host.free_threads();
        if free_threads == 0 {
            return None;
        }
        let work = |kind, available: usize, pieces| HostWork {
            kind,
            pieces,
            tasks: available.div_ceil(pieces).min(free_threads),
        };
        let in_launch = |stage| {
            let all = (0..self.devices.len()).flat_map(|device| ledger.launches(device));
            let open = all.filter(|launch| launch.stage() == stage && launch.pieces_for_host() > 0);
            let oldest = open.clone().min_by_key(|launch| launch.id().number)?;
            let passes = if stage == Stage::Checking { oldest.layers() } else { 1 };
            let pieces = LIGHT_TASK.div_ceil(passes);
            let available = open.map(Launch::pieces_for_host).sum();
            Some(work(HostWorkKind::FillOrCheck(oldest.id()), available, pieces))
        };
        let apply = || {
            let class = ledger.classes().iter().find(|class| class.layers.is_none())?;
            let job = ledger.job(class.waiting().next()?);
            let Work::Apply { pieces } = job.work() else { return None };
            Some(work(HostWorkKind::Apply(job.id()), class.pending, pieces))
        };
        let encode = |demand: Demand| {
            if free_threads <= self.spare_threads(demand.layers) {
                return None;
            }
            let share = self.host_share(ledger, now, &demand);
            let kind = HostWorkKind::Encode { layers: demand.layers, first: demand.first };
            (share > 0).then(|| work(kind, share, self.host.encode_size(share)))
        };
        in_launch(Stage::Filling)
            .or_else(apply)
            .or_else(|| in_launch(Stage::Checking))
            .or_else(|| self.demands(ledger).find_map(encode))
    }

    /// Threads that are kept from encoding so many layers.
    fn spare_threads(&self, layers: usize) -> usize {
        let mut devices = self.devices.iter().filter(|device| !device.health.is_dropped());
        let is_long = self.host.task_seconds(layers) > STEP_SECONDS;
        let is_needed =
            self.is_searching || devices.any(|device| device.is_setting_up() || is_long);
        if is_needed { self.host.spare_threads() } else { 0 }
    }

    pub(crate) fn device_work(
        &self,
        ledger: &Ledger,
        index: usize,
        now: f64,
    ) -> Option<DeviceWork> {
        let device = &self.devices[index];
        let sizing = device.ready().filter(|_| !device.is_setting_up())?;
        // Pinning waits for all that runs on the device, so it is done for all slots in one pause.
        let missing = self.missing_slots(ledger, index, now);
        if !missing.is_empty() {
            return (device.steps_in_flight() == 0).then_some(DeviceWork::Allocate(missing));
        }
        let launch = ledger.launches(index).iter().find(|launch| launch.stage() == Stage::Ready)?;
        let latency = sizing.speed(launch.step().kernel).latency;
        let layers = (STEP_SECONDS / latency).clamp(1.0, MOST_STEP_LAYERS) as usize;
        let has_queue = device.steps_in_flight() < sizing.queues();
        has_queue.then_some(DeviceWork::Step { launch: launch.id(), layers })
    }

    pub(crate) fn missing_slots(
        &self,
        ledger: &Ledger,
        index: usize,
        now: f64,
    ) -> Vec<(usize, Role, usize)> {
        let device = &self.devices[index];
        let is_backing_off =
            now < device.health.retry_at() && ledger.staging(index).next().is_some();
        let sizing = device.ready().filter(|_| !is_backing_off);
        sizing.map_or_else(Vec::new, |sizing| {
            sizing.missing_slots(&device.health, ledger.slots(index))
        })
    }

    /// Seconds between two looks at a device's steps. A driver's own wait spins a core and has no
    /// deadline.
    pub(crate) fn poll_interval(&self, device: usize) -> f64 {
        let sizing = self.devices[device].sizing.as_ref();
        let latency = sizing.map_or(0.0, |sizing| sizing.speed(sizing.kernel_for(1)).latency);
        (latency / POLLS_A_LATENCY).clamp(SHORTEST_POLL, LONGEST_POLL)
    }

    /// Has each device allocate for its load, and for at least `hint` pieces.
    pub(crate) fn record_loads(&mut self, ledger: &Ledger, hint: usize) {
        for index in 0..self.devices.len() {
            let Some(sizing) = self.devices[index].ready() else { continue };
            let (coming, streamed) = self.coming_for(sizing);
            let load = self.load(ledger, sizing).max(coming).max(hint);
            if let Some(sizing) = &mut self.devices[index].sizing {
                sizing.record_load(load, streamed);
            }
        }
    }
}
