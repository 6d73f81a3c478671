//! How much streams may have in flight, and in which memory.

use super::constants::*;
use super::{Policy, Sizing};
use crate::ledger::{CallerId, Ledger, Role, Slot};

#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenStream {
    pub(crate) layers: usize,
    /// Seconds within which a piece should come back.
    pub(crate) max_delay: Option<f64>,
    /// The most pieces that it may yet submit.
    pub(crate) remaining: usize,
    /// The most pieces that it has asked for in a buffer.
    pub(crate) largest_request: usize,
}

impl Policy {
    /// The pieces that a caller is about to bring, on top of those that it has in flight.
    pub(super) fn coming(&self, caller: CallerId) -> usize {
        let coming =
            |stream: &OpenStream| self.total_window(stream, |_| true).min(stream.remaining);
        self.streams.get(&caller).map_or(0, coming)
    }

    /// The most that a stream is about to bring, and the same in buffers that suit this device.
    pub(super) fn coming_for(&self, sizing: &Sizing) -> (usize, usize) {
        let (mut all, mut streamed) = (0, 0);
        // One that has yet to lend may still say how short it is.
        for stream in self.streams.values().filter(|stream| stream.largest_request > 0) {
            let window = self.total_window(stream, |_| true);
            let coming = window.min(stream.remaining);
            all = all.max(coming);
            let buffer = self.buffer_size(window / self.streams.len()).min(stream.largest_request);
            if 2 * buffer >= sizing.largest_slot() && coming > 0 {
                streamed = streamed.max(coming + 2 * sizing.largest_slot());
            }
        }
        (all, streamed)
    }

    /// The pieces that an open stream may have in flight. It opens once the devices have pinned
    /// their buffers, or it would fill with memory that needs a copy.
    pub(crate) fn window(&self, ledger: &Ledger, stream: CallerId) -> usize {
        let has_memory = |device| {
            ledger.staging(device).next().is_some() && !self.devices[device].is_setting_up()
        };
        self.total_window(&self.streams[&stream], has_memory) / self.streams.len()
    }

    /// What all streams together could have in flight on these devices, if they were like this one.
    fn total_window(&self, stream: &OpenStream, counts: impl Fn(usize) -> bool) -> usize {
        let OpenStream { layers, max_delay, .. } = *stream;
        let devices = self.devices.iter().enumerate().filter(|&(index, _)| counts(index));
        let devices =
            devices.filter_map(|(index, device)| Some((index, &device.health, device.ready()?)));
        let (host, layers) = (&self.host, layers.max(1));
        let on_host = (host.rate() * HOST_WINDOW_SECONDS) as usize / layers;
        let on_devices = devices.clone().map(|(.., sizing)| sizing.window()).sum();
        let window = on_host.max(host.round() * HOST_WINDOW_TASKS).max(on_devices);
        let Some(delay) = max_delay else { return window };

        let idle =
            devices.map(|(index, health, sizing)| sizing.offer(index, health, 0.0, 0, layers));
        let timely = idle.chain(host.offer(layers)).filter(|offer| offer.soonest <= delay);
        let in_time = timely.map(|offer| offer.rate * delay).sum::<f64>() as usize;
        window.min(in_time.max(host.round()))
    }

    /// The pieces in each buffer of a stream with this window.
    pub(crate) fn buffer_size(&self, window: usize) -> usize {
        1 << (window / BUFFERS_A_WINDOW).clamp(self.host.lanes(), LARGEST_SLOT).ilog2()
    }

    /// A free slot for a buffer of so many pieces, on the device with the least work.
    pub(crate) fn slot_for_buffer(&self, ledger: &Ledger, pieces: usize) -> Option<(usize, usize)> {
        let mut offers = self.offers(ledger, 1);
        offers.sort_by(|a, b| a.soonest.total_cmp(&b.soonest));
        let suits = |slot: &Slot| {
            slot.role() == Role::Buffer
                && slot.is_free()
                && (pieces..=2 * pieces).contains(&slot.capacity())
        };
        let mut devices = offers.iter().filter_map(|offer| offer.device);
        devices.find_map(|device| Some((device, ledger.slots(device).iter().position(suits)?)))
    }
}
