//! What to change in the ledger next, or when to look again.

use super::launches::{NewLaunches, Readiness, readiness};
use super::share::{finish_time, share};
use super::view::View;
use crate::ledger::{Launch, LaunchStage};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Decision {
    Launch(NewLaunches),
    /// Take back what this late device holds.
    Recall(usize),
    /// Drop this silent device.
    Drop(usize),
    /// Nothing, until this time or the next change. It may be infinite.
    SleepUntil(f64),
}

pub(crate) fn decide(view: View) -> Decision {
    let View { workers, now, .. } = view;
    let mut wake = f64::INFINITY;
    for (index, device) in workers.devices.iter().enumerate() {
        match device.patience() {
            Some(seconds) if seconds < 0.0 => return Decision::Drop(index),
            Some(_) => wake = wake.min(now + workers.longest_gap() / 2.0),
            None => {}
        }
        match recall_time(view, index) {
            time if time <= now => return Decision::Recall(index),
            time => wake = wake.min(time),
        }
        if device.health.retry_at() > now {
            wake = wake.min(device.health.retry_at());
        }
    }
    for readiness in view.demands().flat_map(|demand| readiness(view, demand)) {
        match readiness {
            Readiness::Now(launches) => return Decision::Launch(launches),
            Readiness::Soon { time, .. } => wake = wake.min(time),
            Readiness::Full => {}
        }
    }
    Decision::SleepUntil(wake)
}

/// A late device keeps its pieces only as long as the others would take to do them again. Those
/// that would take them may be late too, so twice the worst of their lateness is added. A recall
/// that follows another then comes twice as late, so pieces cannot pass back and forth for ever.
fn recall_time(view: View, index: usize) -> f64 {
    let device = &view.workers.devices[index];
    let due = device.due().filter(|_| device.ready().is_some()).unwrap_or(f64::INFINITY);
    if view.now < due {
        return due;
    }
    let launches = view.ledger.launches(index).iter();
    let owed = launches.filter(|launch| launch.stage() != LaunchStage::Checking);
    let mut others = view.offers(owed.clone().map(Launch::layers).max().unwrap_or(1));
    others.retain(|offer| offer.device != Some(index));
    let pieces = owed.map(|launch| launch.step().pieces).sum();
    let redoing = finish_time(&mut others, pieces);
    let takers = share(others, pieces).devices.into_iter();
    let lateness = takers.map(|(other, _)| view.workers.devices[other].lateness);
    due + redoing + 2.0 * lateness.fold(0.0, f64::max)
}
