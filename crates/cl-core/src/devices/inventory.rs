//! What discovery found, with each card counted once.

use std::fmt;
use std::sync::Arc;

use super::probe::Listed;
use crate::{Device, DeviceInfo, DeviceKind, Error, Result, Version};

/// Every device of every platform.
#[derive(Debug)]
pub struct Inventory {
    devices: Vec<Device>,
    skipped: Vec<Skipped>,
}

/// A device or a whole platform that is not used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The platform's name.
    pub platform: String,
    /// The device's name, unless the whole platform is meant.
    pub device: Option<String>,
    /// Why.
    pub reason: SkipReason,
}

/// Why a device or a platform is not used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SkipReason {
    /// The platform has no device.
    #[error("it has no device")]
    Empty,
    /// A query failed or hung.
    #[error("{0}")]
    Failed(Box<Error>),
    /// The version, as the driver gives it, is below [`Version::MINIMUM`].
    #[error("it offers {:?} and {} is needed, so update the driver", .0, Version::MINIMUM)]
    TooOld(String),
    /// The driver marks the device as unavailable.
    #[error("its driver marks it as unavailable")]
    Unavailable,
    /// The driver cannot compile source.
    #[error("its driver has no compiler")]
    NoCompiler,
    /// It is the same card as the device with this number.
    #[error("it is the same card as device {0}")]
    Duplicate(usize),
    /// It is no real GPU, and was not named.
    #[error("it is not a GPU but of kind {kind}, so select it by its number, {number}, to use it")]
    NotGpu {
        /// What it is.
        kind: DeviceKind,
        /// The number that selects it.
        number: usize,
    },
    /// The selection excludes it with this term.
    #[error("the selection excludes it with {0:?}")]
    Excluded(String),
    /// The [`Rules`](crate::Rules) forbid it.
    #[error("{0}")]
    Denied(String),
    /// The caller, such as a crash guard, advises against it.
    #[error("{0}")]
    Vetoed(String),
}

impl Skipped {
    pub(crate) fn device(device: &DeviceInfo, reason: SkipReason) -> Self {
        Self { platform: device.platform.name.clone(), device: Some(device.name.clone()), reason }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.device {
            Some(device) => write!(f, "{device} on {}: {}", self.platform, self.reason),
            None => write!(f, "{}: {}", self.platform, self.reason),
        }
    }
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

    /// The first GPU, or else the first device, or else the reason why there is none.
    pub fn require_device(&self) -> Result<&Device> {
        let gpu = self.devices.iter().find(|device| device.is_gpu());
        gpu.or(self.devices.first()).ok_or_else(|| self.nothing_left(Vec::new()))
    }

    /// The error for an empty result, given the usable devices that the caller left out.
    pub(crate) fn nothing_left(&self, mut skipped: Vec<Skipped>) -> Error {
        skipped.extend_from_slice(&self.skipped);
        let filtered =
            |s: &Skipped| s.device.is_some() || matches!(s.reason, SkipReason::Vetoed(_));
        if skipped.iter().any(filtered) {
            skipped.retain(|skip| !matches!(skip.reason, SkipReason::Empty));
            Error::AllFiltered { skipped }
        } else {
            Error::NoDevice { skipped }
        }
    }

    pub(super) fn assemble(listed: Vec<Listed>) -> Self {
        let (mut usable, mut skipped) = (Vec::new(), Vec::new());
        for entry in listed {
            match entry {
                Ok(info) => usable.push(info),
                Err(skip) => skipped.push(skip),
            }
        }
        // A card's first listing stays, so the makers' own drivers go first.
        usable.sort_by_key(|info| !info.has_vendor_driver());
        let mut devices: Vec<Device> = Vec::new();
        for info in usable {
            match devices.iter().position(|kept| same_card(kept, &info)) {
                Some(kept) => skipped.push(Skipped::device(&info, SkipReason::Duplicate(kept))),
                None => {
                    devices.push(Device(Arc::new(DeviceInfo { number: devices.len(), ..info })))
                }
            }
        }
        for skip in &skipped {
            tracing::debug!("skipped {skip}");
        }
        Self { devices, skipped }
    }
}

/// Names prove nothing, since twins share them.
fn same_card(a: &DeviceInfo, b: &DeviceInfo) -> bool {
    let same_uuid = a.uuid.zip(b.uuid).map(|(a, b)| a == b);
    let same_address = a.pci.zip(b.pci).map(|(a, b)| a == b);
    a.id == b.id
        || match (same_address, same_uuid) {
            // Two drivers give one card different UUIDs; one driver does so for its partitions.
            (Some(true), Some(false)) => a.platform != b.platform,
            // Some drivers derive the UUID from the model, so the address decides.
            (Some(same), _) | (None, Some(same)) => same,
            (None, None) => false,
        }
}
