//! A device and what is known about it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use cl3::types::cl_device_id;

use crate::{Code, Error, PciAddress, Uuid, Vendor, Version};

/// A usable OpenCL device. It dereferences to its facts, which are read once.
#[derive(Clone, Debug)]
pub struct Device(pub(crate) Arc<DeviceInfo>);

/// The facts about a [`Device`].
#[derive(Clone, Debug)]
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
    /// The UUID, where the driver tells.
    pub uuid: Option<Uuid>,
    /// The PCI address, where the driver tells.
    pub pci: Option<PciAddress>,
    /// The names of its extensions.
    pub extensions: Vec<String>,
    /// The `cl_device_id`, as an address so that it can cross threads.
    pub(crate) id: usize,
}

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

/// An OpenCL platform: one installed driver.
#[derive(Clone, Debug, PartialEq, Eq)]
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
}

impl Device {
    pub(crate) fn raw(&self) -> cl_device_id {
        std::ptr::with_exposed_provenance_mut(self.id)
    }

    /// For `map_err` on a call that concerns this device.
    pub(crate) fn failed(&self, call: &'static str) -> impl Fn(i32) -> Error {
        move |code| Error::Call {
            call,
            code: Code(code),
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

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.number, self.name)
    }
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
