//! What host threads should do next. Keeping devices fed comes first, and encoding last.

use super::constants::*;
use super::launches::{Readiness, readiness};
use super::view::{Demand, View};
use crate::ledger::{JobId, JobKind, Launch, LaunchId, LaunchStage};

#[derive(Clone, Copy, Debug)]
pub(crate) struct HostWork {
    pub(crate) kind: HostWorkKind,
    /// Pieces in one task, and in all that could start now.
    pub(crate) pieces: usize,
    pub(crate) available: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostWorkKind {
    FillOrCheck(LaunchId),
    Apply(JobId),
    Encode { layers: usize, first: JobId },
}

pub(crate) fn host_work(view: View) -> Option<HostWork> {
    if view.workers.host.free_threads() == 0 {
        return None;
    }
    fill_or_check(view, LaunchStage::Filling)
        .or_else(|| apply(view))
        .or_else(|| fill_or_check(view, LaunchStage::Checking))
        .or_else(|| view.demands().find_map(|demand| encode(view, demand)))
}

fn fill_or_check(view: View, stage: LaunchStage) -> Option<HostWork> {
    let all = (0..view.workers.devices.len()).flat_map(|device| view.ledger.launches(device));
    let open = all.filter(|launch| launch.stage() == stage && launch.pieces_for_host() > 0);
    let oldest = open.clone().min_by_key(|launch| launch.id().number)?;
    let passes = if stage == LaunchStage::Checking { oldest.layers() } else { 1 };
    let (pieces, available) =
        (LIGHT_TASK.div_ceil(passes), open.map(Launch::pieces_for_host).sum());
    Some(HostWork { kind: HostWorkKind::FillOrCheck(oldest.id()), pieces, available })
}

fn apply(view: View) -> Option<HostWork> {
    let class = view.ledger.classes().iter().find(|class| class.layers.is_none())?;
    let job = view.ledger.job(class.waiting().next()?);
    let JobKind::Apply { pieces } = job.kind() else { return None };
    Some(HostWork { kind: HostWorkKind::Apply(job.id()), pieces, available: class.pending })
}

/// The host's share, less what devices are about to take.
fn encode(view: View, demand: Demand) -> Option<HostWork> {
    let (workers, Demand { layers, first, pending, .. }) = (view.workers, demand);
    if (0..workers.devices.len()).any(|device| is_about_to_start(view, device)) {
        return None;
    }
    let is_long = workers.host.task_seconds(layers) > STEP_SECONDS;
    let mut devices = workers.devices.iter().filter(|device| !device.health.is_dropped());
    let needs_spare =
        workers.is_searching || devices.any(|device| device.is_setting_up() || is_long);
    if needs_spare && workers.host.free_threads() <= workers.host.spare_threads() {
        return None;
    }
    let promised = readiness(view, demand).map(|readiness| match readiness {
        Readiness::Soon { share, .. } => share,
        Readiness::Now(_) | Readiness::Full => 0,
    });
    let available = view.shares(demand, pending).host.min(pending.saturating_sub(promised.sum()));
    let (kind, pieces) =
        (HostWorkKind::Encode { layers, first }, workers.host.encode_size(available));
    (available > 0).then_some(HostWork { kind, pieces, available })
}

/// Whether a launch waits only for its copy and the device's thread. That thread would wait out a
/// time slice if every core began to encode now.
fn is_about_to_start(view: View, index: usize) -> bool {
    let device = &view.workers.devices[index];
    let is_unstarted =
        |launch: &Launch| matches!(launch.stage(), LaunchStage::Filling | LaunchStage::Ready);
    device.ready().is_some_and(|sizing| device.steps_in_flight() < sizing.queues())
        && !device.is_setting_up()
        && view.ledger.launches(index).iter().any(is_unstarted)
}
