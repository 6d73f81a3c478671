//! How much streams may have in flight, and in which memory.

use super::constants::*;
use super::{Device, Policy, Sizing};
use crate::ledger::Ledger;

impl Policy {
    /// The pieces that all streams together may have in flight. With `max_delay`, a piece should
    /// come back within so many seconds.
    pub(crate) fn window(&self, layers: usize, max_delay: Option<f64>) -> usize {
        let (host, layers) = (&self.host, layers.max(1));
        let on_host = (host.rate() * HOST_WINDOW_SECONDS) as usize / layers;
        let on_devices = self.devices.iter().filter_map(Device::ready).map(Sizing::window).sum();
        let window = on_host.max(host.round() * HOST_WINDOW_TASKS).max(on_devices);
        let Some(delay) = max_delay else { return window };

        let idle = self.devices.iter().enumerate().filter_map(|(index, device)| {
            Some(device.ready()?.offer(index, &device.health, 0.0, 0, layers))
        });
        let timely = idle.chain(host.offer(layers)).filter(|offer| offer.soonest <= delay);
        let in_time = timely.map(|offer| offer.rate * delay).sum::<f64>() as usize;
        window.min(in_time.max(host.round()))
    }

    /// The pieces in each buffer of a stream with this window.
    pub(crate) fn buffer_size(&self, window: usize) -> usize {
        1 << (window / BUFFERS_A_WINDOW).clamp(self.host.lanes(), LARGEST_SLOT).ilog2()
    }

    /// Devices whose slots suit a buffer of so many pieces, the one with the least work first.
    pub(crate) fn devices_for_buffer(&self, ledger: &Ledger, pieces: usize) -> Vec<usize> {
        let mut offers = self.offers(ledger, 1);
        offers.sort_by(|a, b| a.soonest.total_cmp(&b.soonest));
        let suits = |&device: &usize| {
            let slot = self.devices[device].ready().map_or(0, Sizing::largest_slot);
            (pieces..=2 * pieces).contains(&slot)
        };
        offers.iter().filter_map(|offer| offer.device).filter(suits).collect()
    }
}
