//! One item of a selection list, and the parsing of the identities in it.

use std::fmt;
use std::str::FromStr;

use super::rules::contains;
use crate::{DeviceInfo, DeviceKind, Error, PciAddress, Uuid, Vendor};

/// Longer numbers are models, such as 4090.
const MAX_NUMBER_DIGITS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Auto,
    Host,
    Gpu,
    Number(usize),
    Uuid(Uuid),
    Pci(PciAddress),
    Vendor(Vendor),
    Name(String),
}

impl Term {
    pub(super) fn matches(&self, device: &DeviceInfo) -> bool {
        match self {
            Self::Auto | Self::Gpu => device.is_gpu(),
            Self::Host => false,
            Self::Number(number) => device.number == *number,
            Self::Uuid(uuid) => device.uuid == Some(*uuid),
            Self::Pci(address) => device.pci == Some(*address),
            // Whoever asks for `amd` does not mean a CPU driver that happens to run on a Ryzen.
            Self::Vendor(vendor) => device.vendor == *vendor && device.kind != DeviceKind::Cpu,
            Self::Name(part) => {
                let DeviceInfo { name, vendor_name, platform, .. } = device;
                contains(&[name, vendor_name, &platform.name, &platform.vendor], part)
            }
        }
    }

    fn from_identity(text: &str) -> Self {
        if text.len() <= MAX_NUMBER_DIGITS
            && let Ok(number) = text.parse()
        {
            Self::Number(number)
        } else if let Ok(uuid) = text.parse() {
            Self::Uuid(uuid)
        } else if let Some(vendor) = Vendor::from_short_name(text) {
            Self::Vendor(vendor)
        } else {
            Self::Name(text.to_owned())
        }
    }

    /// Whether the user pointed at particular devices, and so overrides a veto.
    pub(super) fn is_specific(&self) -> bool {
        !matches!(self, Self::Auto | Self::Host | Self::Gpu)
    }
}

impl FromStr for Term {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.to_lowercase();
        let like_address = |c: char| c.is_ascii_hexdigit() || c == ':' || c == '.';
        Ok(match lower.as_str() {
            "" => return Err(Error::Invalid("an exclusion needs a device, as in -0".to_owned())),
            "auto" => Self::Auto,
            "cpu" => Self::Host,
            "gpu" => Self::Gpu,
            _ if text.contains(':') && text.chars().all(like_address) => Self::Pci(text.parse()?),
            _ => Self::from_identity(text),
        })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Host => f.write_str("cpu"),
            Self::Gpu => f.write_str("gpu"),
            Self::Number(number) => number.fmt(f),
            Self::Uuid(uuid) => uuid.fmt(f),
            Self::Pci(address) => address.fmt(f),
            Self::Vendor(vendor) => f.write_str(&vendor.to_string().to_lowercase()),
            Self::Name(part) => f.write_str(part),
        }
    }
}

impl FromStr for Uuid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 16];
        let digits = text.to_lowercase().trim_start_matches("gpu-").replace('-', "");
        hex::decode_to_slice(digits, &mut bytes)
            .map(|()| Self(bytes))
            .map_err(|_| Error::Invalid(format!("{text:?} is not a UUID of 32 hex digits")))
    }
}

impl FromStr for PciAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (rest, function) = text.rsplit_once('.')?;
            let (rest, device) = rest.rsplit_once(':')?;
            let (domain, bus) = rest.rsplit_once(':').unwrap_or(("0", rest));
            let byte = |digits| u8::from_str_radix(digits, 16).ok();
            Some(Self {
                domain: u32::from_str_radix(domain, 16).ok()?,
                bus: byte(bus)?,
                device: byte(device)?,
                function: byte(function)?,
            })
        };
        parse().ok_or_else(|| {
            Error::Invalid(format!("{text:?} is not a PCI address such as 0000:01:00.0"))
        })
    }
}
