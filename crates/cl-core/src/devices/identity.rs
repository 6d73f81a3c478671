//! The values that tell devices and drivers apart.

use std::fmt;

/// What sort of device it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A real GPU: the only kind that is chosen without being named.
    Gpu,
    /// An OpenCL driver that runs on the host's processor.
    Cpu,
    /// An FPGA, a DSP or the like.
    Accelerator,
    /// A device that claims to be of several kinds, as Oclgrind does.
    Simulator,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gpu => "GPU",
            Self::Cpu => "CPU",
            Self::Accelerator => "accelerator",
            Self::Simulator => "simulator",
        })
    }
}

/// Who made a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Vendor {
    /// AMD.
    Amd,
    /// Apple.
    Apple,
    /// Arm.
    Arm,
    /// Intel.
    Intel,
    /// NVIDIA.
    Nvidia,
    /// Qualcomm.
    Qualcomm,
    /// Anyone else; see [`DeviceInfo::vendor_name`](crate::DeviceInfo::vendor_name).
    Other,
}

/// Each vendor with its short name, its PCI number and the other names that drivers give it.
const VENDORS: [(Vendor, &str, u32, &[&str]); 6] = [
    (Vendor::Amd, "AMD", 0x1002, &["Advanced Micro Devices", "AuthenticAMD"]),
    (Vendor::Apple, "Apple", 0x106b, &[]),
    (Vendor::Arm, "Arm", 0x13b5, &[]),
    (Vendor::Intel, "Intel", 0x8086, &["GenuineIntel"]),
    (Vendor::Nvidia, "NVIDIA", 0x10de, &[]),
    (Vendor::Qualcomm, "Qualcomm", 0x5143, &[]),
];

impl Vendor {
    /// From a driver's answers. Mesa may give its own name, and Apple a number that is not PCI's.
    pub(crate) fn identify(id: u32, name: &str) -> Self {
        let begins = |prefix: &&str| name.to_lowercase().starts_with(&prefix.to_lowercase());
        let by_name = VENDORS.iter().find(|row| begins(&row.1) || row.3.iter().any(begins));
        by_name.or(VENDORS.iter().find(|row| row.2 == id)).map_or(Self::Other, |row| row.0)
    }

    pub(crate) fn from_short_name(name: &str) -> Option<Self> {
        VENDORS.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| row.0)
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(VENDORS.iter().find(|row| row.0 == *self).map_or("other", |row| row.1))
    }
}

/// An OpenCL version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The number before the dot.
    pub major: u32,
    /// The number after it.
    pub minor: u32,
}

impl Version {
    /// The oldest version that this crate can drive.
    pub const MINIMUM: Self = Self { major: 1, minor: 2 };

    /// Reads `OpenCL 3.0 CUDA` or `OpenCL C 1.2`.
    pub(crate) fn find_in(text: &str) -> Option<Self> {
        let mut parts = numbers(text);
        Some(Self { major: parts.next()?, minor: parts.next()? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

/// The runs of digits in a version text.
pub(crate) fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

/// A device's UUID, which survives a move to another slot.
///
/// Parses with or without dashes and the `GPU-` prefix of `nvidia-smi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&[0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&self.0[part])).join("-"))
    }
}

/// A PCI address, written `0000:01:00.0`. Without the domain it means domain 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    /// The domain, or segment.
    pub domain: u32,
    /// The bus.
    pub bus: u8,
    /// The device, or slot.
    pub device: u8,
    /// The function.
    pub function: u8,
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        f.pad(&format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
    }
}
