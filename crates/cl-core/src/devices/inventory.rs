//! What discovery found.

use std::sync::Mutex;

use super::duplicates;
use super::probe::Listed;
use crate::lock::lock;
use crate::{Device, Error, Result, SkipReason, Skipped};

/// Every device of every platform, with each card counted once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    devices: Vec<Device>,
    skipped: Vec<Skipped>,
    /// The numbers of devices that are used only when named, with the reasons.
    vetoes: Vec<(usize, String)>,
}

impl Inventory {
    /// The usable devices, in the order of their numbers.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The devices and platforms that cannot be used.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// The first GPU, or else the first device, or else the reason why there is none. A device with
    /// a [veto](Self::veto) is passed over.
    pub fn require_device(&self) -> Result<&Device> {
        let (mut allowed, mut vetoed) = (Vec::new(), Vec::new());
        for device in &self.devices {
            match self.veto(device) {
                None => allowed.push(device),
                Some(reason) => vetoed.push(device.skipped(SkipReason::Vetoed(reason.to_owned()))),
            }
        }
        let gpu = allowed.iter().find(|device| device.is_gpu());
        gpu.or(allowed.first()).copied().ok_or_else(|| self.nothing_left(vetoed))
    }

    /// The same devices, of which those that `veto` gives a reason for are used only when named.
    /// Each distinct result is kept until the process ends.
    pub fn with_vetoes(&self, veto: impl Fn(&Device) -> Option<String>) -> &'static Self {
        let vetoes = self.devices.iter().filter_map(|device| Some((device.number, veto(device)?)));
        Self { vetoes: vetoes.collect(), ..self.clone() }.intern()
    }

    /// Why this device is used only when it is named, if so.
    pub fn veto(&self, device: &Device) -> Option<&str> {
        let found = self.vetoes.iter().find(|(number, _)| *number == device.number);
        found.map(|(_, reason)| reason.as_str())
    }

    /// The error for an empty result, given the usable devices that the caller left out.
    pub(super) fn nothing_left(&self, mut skipped: Vec<Skipped>) -> Error {
        skipped.extend_from_slice(&self.skipped);
        if skipped.iter().any(|skip| skip.device.is_some() || skip.is_vetoed()) {
            skipped.retain(|skip| skip.reason != SkipReason::Empty);
            Error::AllFiltered { skipped }
        } else {
            Error::NoDevice { skipped }
        }
    }

    /// Adds the listings of a walk, which has asked again every platform that was vetoed.
    pub(super) fn extended(&self, listed: Vec<Listed>) -> Self {
        let mut skipped = self.skipped.clone();
        skipped.retain(|skip| !skip.is_vetoed());
        let mut usable = Vec::new();
        for entry in listed {
            match entry {
                Ok(info) => usable.push(info),
                Err(skip) => skipped.push(skip),
            }
        }
        let (added, repeated) = duplicates::separate(&self.devices, usable);
        skipped.extend(repeated);
        for skip in &skipped {
            tracing::debug!("skipped {skip}");
        }
        Self { devices: [self.devices.clone(), added].concat(), skipped, vetoes: Vec::new() }
    }

    /// Gives it a static lifetime, at the cost of one copy of each distinct value.
    pub(super) fn intern(self) -> &'static Self {
        static KEPT: Mutex<Vec<&'static Inventory>> = Mutex::new(Vec::new());
        let mut kept = lock(&KEPT);
        if let Some(equal) = kept.iter().find(|known| ***known == self) {
            return equal;
        }
        let leaked = Box::leak(Box::new(self));
        kept.push(leaked);
        leaked
    }
}
