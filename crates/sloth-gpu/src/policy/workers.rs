//! The workers and the open streams, and how much those streams may have in flight.

use std::collections::HashMap;

use super::constants::*;
use super::device::DeviceState;
use super::host::Host;
use crate::ledger::CallerId;

#[derive(Debug)]
pub(crate) struct Workers {
    pub(crate) host: Host,
    pub(crate) devices: Vec<DeviceState>,
    pub(crate) streams: HashMap<CallerId, OpenStream>,
    /// Drivers are being loaded to look for devices.
    pub(crate) is_searching: bool,
    /// Seconds that a device may be silent.
    pub(crate) timeout: f64,
}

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

impl Workers {
    /// A longer gap between two decisions means that the process was stopped, which is not a
    /// device's fault.
    pub(crate) fn longest_gap(&self) -> f64 {
        (self.timeout / 4.0).clamp(0.05, 10.0)
    }

    /// The pieces that a caller is about to bring: none, unless it is a stream.
    pub(super) fn coming(&self, caller: CallerId) -> usize {
        self.streams
            .get(&caller)
            .map_or(0, |stream| self.window(stream, |_| true).min(stream.remaining))
    }

    /// What all streams together could have in flight on the host and on the devices that `counts`
    /// accepts, if every stream were like this one.
    pub(super) fn window(&self, stream: &OpenStream, counts: impl Fn(usize) -> bool) -> usize {
        let (host, layers) = (&self.host, stream.layers.max(1));
        let devices = self.devices.iter().enumerate().filter(|&(index, _)| counts(index));
        let on_host = (host.rate() * HOST_WINDOW_SECONDS) as usize / layers;
        let on_devices =
            devices.clone().filter_map(|(_, device)| Some(device.ready()?.window())).sum();
        let window = on_host.max(host.round() * HOST_WINDOW_TASKS).max(on_devices);
        let Some(delay) = stream.max_delay else { return window };

        let idle = devices.filter_map(|(index, device)| {
            Some(device.ready()?.offer(index, device.health.limit(), 0.0, 0, layers))
        });
        let timely = idle.chain(host.offer(layers)).filter(|offer| offer.soonest <= delay);
        let in_time = timely.map(|offer| offer.rate * delay).sum::<f64>() as usize;
        window.min(in_time.max(host.round()))
    }

    /// The pieces in each buffer of a stream with this window.
    pub(crate) fn buffer_size(&self, window: usize) -> usize {
        1 << (window / BUFFERS_A_WINDOW).clamp(self.host.lanes(), LARGEST_SLOT).ilog2()
    }
}
