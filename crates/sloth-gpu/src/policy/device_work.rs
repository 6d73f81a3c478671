//! What a device's thread should do next, and which pinned memory the device should have.

use super::constants::*;
use super::view::View;
use crate::ledger::{LaunchId, LaunchStage, Role, Slot};

#[derive(Debug)]
pub(crate) enum DeviceWork {
    /// Run up to so many layers of this launch.
    Step(LaunchId, usize),
    /// Allocate these slots, with their roles and capacities.
    Allocate(Vec<(usize, Role, usize)>),
}

pub(crate) fn device_work(view: View, index: usize) -> Option<DeviceWork> {
    let device = &view.workers.devices[index];
    let sizing = device.ready().filter(|_| !device.is_setting_up())?;
    // Pinning waits for all that runs on the device, so it is done for all slots in one pause.
    let missing = missing_slots(view, index);
    if !missing.is_empty() {
        return (device.steps_in_flight() == 0).then_some(DeviceWork::Allocate(missing));
    }
    let launches = view.ledger.launches(index);
    let launch = launches.iter().find(|launch| launch.stage() == LaunchStage::Ready)?;
    let latency = sizing.speed(launch.step().kernel).latency;
    let layers = (STEP_SECONDS / latency).clamp(1.0, MOST_STEP_LAYERS) as usize;
    (device.steps_in_flight() < sizing.queues()).then_some(DeviceWork::Step(launch.id(), layers))
}

pub(crate) fn missing_slots(view: View, index: usize) -> Vec<(usize, Role, usize)> {
    let device = &view.workers.devices[index];
    // Without staging it tries a smaller size at once, as long as there is one.
    let needs_staging =
        !view.has_staging(index) && device.health.expected_limit(view.now).is_some();
    let is_backing_off = view.now < device.health.retry_at() && !needs_staging;
    match device.ready() {
        Some(sizing) if !is_backing_off => {
            sizing.missing_slots(&device.health, view.ledger.slots(index))
        }
        _ => Vec::new(),
    }
}

/// The pieces that a ready device needs staging for now, and those that it needs buffers for.
pub(crate) fn loads(view: View, index: usize) -> Option<(usize, usize)> {
    let (workers, sizing) = (view.workers, view.workers.devices[index].ready()?);
    let (mut all, mut streamed) = (view.load(sizing), 0);
    // A stream that has yet to lend may still say how short it is.
    for stream in workers.streams.values().filter(|stream| stream.largest_request > 0) {
        let window = workers.window(stream, |_| true);
        let coming = window.min(stream.remaining);
        all = all.max(coming);
        let buffer =
            workers.buffer_size(window / workers.streams.len()).min(stream.largest_request);
        // A slot is lent only for a buffer of at least half its size.
        if 2 * buffer >= sizing.largest_slot() && coming > 0 {
            streamed = streamed.max(coming + 2 * sizing.largest_slot());
        }
    }
    Some((all, streamed))
}

/// A free slot for a buffer of so many pieces, on the device with the least work.
pub(crate) fn slot_for_buffer(view: View, pieces: usize) -> Option<(usize, usize)> {
    let mut offers = view.offers(1);
    offers.sort_by(|a, b| a.soonest.total_cmp(&b.soonest));
    let fits = |slot: &Slot| (pieces..=2 * pieces).contains(&slot.capacity());
    let suits = |slot: &Slot| slot.role() == Role::Buffer && slot.is_free() && fits(slot);
    let mut devices = offers.iter().filter_map(|offer| offer.device);
    devices.find_map(|device| Some((device, view.ledger.slots(device).iter().position(suits)?)))
}
