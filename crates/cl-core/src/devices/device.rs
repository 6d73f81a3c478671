//! A device and what is known about it.

use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::{Code, DeviceKind, Error, PciAddress, SkipReason, Skipped, Uuid, Vendor, Version};

/// A usable OpenCL device. It dereferences to its facts, which are read once.
#[derive(Clone, Debug)]
pub struct Device(pub(crate) Arc<DeviceInfo>);

/// The facts about a [`Device`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// The position in the [`Inventory`](crate::Inventory), from 0.
    pub number: usize,
    /// The model's name.
    pub name: String,
    /// The maker.
    pub vendor: Vendor,
    /// The maker, as the driver spells it.
    pub vendor_name: String,
    /// What sort of device it is.
    pub kind: DeviceKind,
    /// The driver that lists it.
    pub platform: Platform,
    /// The OpenCL version.
    pub version: Version,
    /// The OpenCL version, with the vendor's additions.
    pub version_text: String,
    /// The OpenCL C version.
    pub c_version: Version,
    /// The driver's own version.
    pub driver_version: String,
    /// Multiprocessors on a GPU; threads on a CPU.
    pub compute_units: u32,
    /// The highest clock rate, in MHz.
    pub clock_mhz: u32,
    /// Bytes of global memory.
    pub global_memory: u64,
    /// Bytes of local memory for one work-group.
    pub local_memory: u64,
    /// Bytes in the largest buffer.
    pub max_allocation: u64,
    /// Sub-buffers start at multiples of this many bytes.
    pub alignment: usize,
    /// Items in the largest work-group.
    pub max_work_group_size: usize,
    /// The same along each dimension.
    pub max_work_item_sizes: [usize; 3],
    /// Whether kernels can use `double`.
    pub fp64: bool,
    /// Whether the device and the host share their memory.
    pub unified_memory: bool,
    /// Whether a display watchdog ends long kernels, where the driver tells.
    pub watchdog: Option<bool>,
    /// An NVIDIA card's compute capability, where the driver tells.
    pub compute_capability: Option<Version>,
    /// The UUID, where the driver tells.
    pub uuid: Option<Uuid>,
    /// The PCI address, where the driver tells. One that comes without its domain is given in
    /// domain 0, unless that would make it another card's too.
    pub pci: Option<PciAddress>,
    /// The names of its extensions.
    pub extensions: Vec<String>,
    /// The `cl_device_id`, as an address so that it can cross threads.
    pub(crate) id: usize,
    /// The `cl_platform_id`, likewise.
    pub(crate) platform_id: usize,
    pub(crate) knows_pci_domain: bool,
}

/// An OpenCL platform: one installed driver.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Platform {
    /// Its name.
    pub name: String,
    /// Its author.
    pub vendor: String,
    /// Its OpenCL version, with the vendor's additions.
    pub version: String,
}

impl DeviceInfo {
    /// Whether this is a real GPU.
    pub fn is_gpu(&self) -> bool {
        self.kind == DeviceKind::Gpu
    }

    /// Whether the device's maker wrote the driver, unlike Mesa or PoCL. Only such a driver
    /// understands the maker's dialect, such as inline PTX.
    pub fn has_vendor_driver(&self) -> bool {
        self.vendor != Vendor::Other && Vendor::identify(0, &self.platform.vendor) == self.vendor
    }

    /// Whether the device lists this extension.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }

    /// Whether Microsoft's layer over Direct3D lists it. That lists every adapter, with its vendor
    /// and name but no UUID or address.
    pub(crate) fn is_direct3d(&self) -> bool {
        self.platform.name == "OpenCLOn12"
    }

    /// Converts a profiling time. Apple's own GPUs count in ticks of 125/3 ns.
    pub(crate) fn nanoseconds(&self, ticks: u64) -> u64 {
        if self.vendor == Vendor::Apple && self.has_vendor_driver() {
            return (u128::from(ticks) * 125 / 3) as u64;
        }
        ticks
    }

    pub(crate) fn skipped(&self, reason: SkipReason) -> Skipped {
        Skipped { platform: self.platform.name.clone(), device: Some(self.name.clone()), reason }
    }
}

impl Device {
    /// Its `cl_device_id`.
    pub fn as_raw(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.id)
    }

    /// For `map_err` on a call that concerns this device.
    pub(crate) fn failed(&self, call: &'static str) -> impl Fn(i32) -> Error {
        move |code| Error::Call {
            call,
            code: Code(code),
            subject: None,
            device: Some(self.to_string()),
            log: None,
        }
    }
}

impl Deref for Device {
    type Target = DeviceInfo;

    fn deref(&self) -> &DeviceInfo {
        &self.0
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.number, self.name)
    }
}
