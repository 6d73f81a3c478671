//! The queries that read a platform's and a device's facts. Vendor extensions are handled here.

use bytemuck::Pod;
use cl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_DEVICE_UUID_KHR};
use cl3::error_codes::CL_PLATFORM_NOT_FOUND_KHR;
use opencl3::device::Device as RawDevice;
use opencl3::error_codes::ClError;
use opencl3::platform::Platform as RawPlatform;

use crate::{
    Device, DeviceInfo, DeviceKind, Error, PciAddress, Platform, Result, SkipReason, Skipped, Uuid,
    Vendor, Version,
};

const PCI_BUS_INFO_KHR: u32 = 0x410f;
const COMPUTE_CAPABILITY_NV: [u32; 2] = [0x4000, 0x4001];
const KERNEL_EXEC_TIMEOUT_NV: u32 = 0x4005;
const PCI_BUS_ID_NV: u32 = 0x4008;
const PCI_SLOT_ID_NV: u32 = 0x4009;
const PCI_DOMAIN_ID_NV: u32 = 0x400a;
const AMD_QUERIES: &str = "cl_amd_device_attribute_query";
const TOPOLOGY_AMD: u32 = 0x4037;
const BOARD_NAME_AMD: u32 = 0x4038;
const GLOBAL_FREE_MEMORY_AMD: u32 = 0x4039;
const TOPOLOGY_TYPE_PCIE_AMD: u32 = 1;
const MICROSOFT: u32 = 0x1414;

/// A device as its platform lists it: usable, or not and why.
pub(super) type Listed = Result<DeviceInfo, Skipped>;

/// Loads the loader and, through it, every driver.
pub(super) fn platforms() -> Result<Vec<RawPlatform>> {
    if let Err(error) = cl3::load_library() {
        return Err(Error::NoLoader { detail: error.to_string() });
    }
    match opencl3::platform::get_platforms() {
        Ok(platforms) if !platforms.is_empty() => Ok(platforms),
        Ok(_) | Err(ClError(CL_PLATFORM_NOT_FOUND_KHR)) => Err(Error::NoPlatform),
        Err(ClError(code)) => Err(Error::of("clGetPlatformIDs")(code)),
    }
}

pub(super) fn describe(raw: RawPlatform) -> Result<Platform> {
    let read = || {
        let (name, vendor) = (tidy(raw.name()?), tidy(raw.vendor()?));
        Ok(Platform { name, vendor, version: tidy(raw.version()?) })
    };
    read().map_err(|ClError(code)| Error::of("clGetPlatformInfo")(code))
}

pub(super) fn devices(raw: RawPlatform, platform: &Platform) -> Result<Vec<Listed>> {
    let ids = raw
        .get_devices(CL_DEVICE_TYPE_ALL)
        .map_err(|ClError(code)| Error::of("clGetDeviceIDs")(code))?;
    Ok(ids.into_iter().map(|id| examine(RawDevice::new(id), raw, platform)).collect())
}

pub(super) fn examine(raw: RawDevice, raw_platform: RawPlatform, platform: &Platform) -> Listed {
    let skip = |name: &str, reason| Skipped {
        platform: platform.name.clone(),
        device: Some(name.to_owned()),
        reason,
    };
    let name = tidy(raw.name().map_err(|error| skip("unnamed device", error.into()))?);
    facts(raw, &name, raw_platform, platform).map_err(|reason| skip(&name, reason))
}

fn facts(
    raw: RawDevice,
    name: &str,
    raw_platform: RawPlatform,
    platform: &Platform,
) -> Result<DeviceInfo, SkipReason> {
    // The version comes first, since an old driver fails the later queries.
    let version_text = tidy(raw.version()?);
    let version = new_enough(&version_text)?;
    if !raw.available()? {
        return Err(SkipReason::Unavailable);
    }
    if !raw.compiler_available()? {
        return Err(SkipReason::NoCompiler);
    }
    let vendor_name = tidy(raw.vendor()?);
    let vendor_id = raw.vendor_id()?;
    let item_sizes = raw.max_work_item_sizes()?;
    let mut info = DeviceInfo {
        number: 0,
        name: name.to_owned(),
        vendor: Vendor::identify(vendor_id, &vendor_name),
        vendor_name,
        kind: kind(raw.dev_type()?),
        platform: platform.clone(),
        version,
        version_text,
        c_version: new_enough(&tidy(raw.opencl_c_version()?))?,
        driver_version: tidy(raw.driver_version()?),
        compute_units: raw.max_compute_units()?.max(1),
        clock_mhz: raw.max_clock_frequency()?,
        global_memory: raw.global_mem_size()?,
        local_memory: raw.local_mem_size()?,
        max_allocation: raw.max_mem_alloc_size()?,
        alignment: (raw.mem_base_addr_align()? as usize / 8).max(1),
        max_work_group_size: raw.max_work_group_size()?.max(1),
        max_work_item_sizes: [0, 1, 2].map(|axis| item_sizes.get(axis).map_or(1, |&n| n.max(1))),
        fp64: false,
        // Deprecated since OpenCL 2.0, so a driver may refuse it.
        unified_memory: raw.host_unified_memory().unwrap_or(false),
        watchdog: None,
        compute_capability: None,
        uuid: None,
        pci: None,
        extensions: raw.extensions()?.split_whitespace().map(str::to_owned).collect(),
        id: raw.id().expose_provenance(),
        platform_id: raw_platform.id().addr(),
        knows_pci_domain: false,
    };
    let optional = Optional { raw, info: &info };
    let (place, compute_capability) = (optional.pci(), optional.compute_capability());
    (info.name, info.watchdog, info.uuid) =
        (optional.full_name(), optional.watchdog(), optional.uuid());
    info.compute_capability = compute_capability;
    if let Some((address, knows_domain)) = place {
        (info.pci, info.knows_pci_domain) = (Some(address), knows_domain);
    }
    // Direct3D's software renderer claims to be a GPU.
    if info.is_direct3d() && vendor_id == MICROSOFT {
        info.kind = DeviceKind::Cpu;
    }
    info.fp64 = info.has_extension("cl_khr_fp64");
    Ok(info)
}

impl Device {
    /// The bytes of global memory that are free now, where the driver tells. AMD's does.
    pub fn free_memory(&self) -> Option<u64> {
        let optional = Optional { raw: RawDevice::new(self.as_raw()), info: self };
        // KiB. The size of the largest free block may follow.
        let answer = optional.bytes(AMD_QUERIES, GLOBAL_FREE_MEMORY_AMD)?;
        Some((usize::from_ne_bytes(*answer.first_chunk()?) as u64).saturating_mul(1024))
    }
}

impl From<ClError> for SkipReason {
    fn from(ClError(code): ClError) -> Self {
        Self::Failed(Box::new(Error::of("clGetDeviceInfo")(code)))
    }
}

fn new_enough(text: &str) -> Result<Version, SkipReason> {
    Version::find_in(text)
        .filter(|version| *version >= Version::MINIMUM)
        .ok_or_else(|| SkipReason::TooOld(text.to_owned()))
}

fn kind(bits: u64) -> DeviceKind {
    match (bits & CL_DEVICE_TYPE_GPU != 0, bits & CL_DEVICE_TYPE_CPU != 0) {
        (true, true) => DeviceKind::Simulator,
        (true, false) => DeviceKind::Gpu,
        (false, true) => DeviceKind::Cpu,
        (false, false) => DeviceKind::Accelerator,
    }
}

/// Drivers pad their names with blanks and NULs.
fn tidy(text: String) -> String {
    text.replace(char::is_control, " ").trim().to_owned()
}

/// Facts that need an extension. Some drivers crash on a query that they do not advertise.
struct Optional<'a> {
    raw: RawDevice,
    info: &'a DeviceInfo,
}

impl Optional<'_> {
    fn bytes(&self, extension: &str, parameter: u32) -> Option<Vec<u8>> {
        self.info.has_extension(extension).then(|| self.raw.get_data(parameter))?.ok()
    }

    fn query<T: Pod>(&self, extension: &str, parameter: u32) -> Option<T> {
        bytemuck::try_pod_read_unaligned(&self.bytes(extension, parameter)?).ok()
    }

    /// AMD names only the chip, such as `gfx1100`; people know the board.
    fn full_name(&self) -> String {
        let board = self.bytes(AMD_QUERIES, BOARD_NAME_AMD).unwrap_or_default();
        match tidy(String::from_utf8_lossy(&board).into_owned()) {
            board if board.is_empty() => self.info.name.clone(),
            board => format!("{board} ({})", self.info.name),
        }
    }

    fn nvidia(&self, parameter: u32) -> Option<u32> {
        self.query("cl_nv_device_attribute_query", parameter)
    }

    fn compute_capability(&self) -> Option<Version> {
        let [major, minor] = COMPUTE_CAPABILITY_NV.map(|parameter| self.nvidia(parameter));
        Some(Version { major: major?, minor: minor? })
    }

    fn watchdog(&self) -> Option<bool> {
        self.nvidia(KERNEL_EXEC_TIMEOUT_NV).map(|flag| flag != 0)
    }

    /// All zeros is a driver's way of having none.
    fn uuid(&self) -> Option<Uuid> {
        self.query("cl_khr_device_uuid", CL_DEVICE_UUID_KHR).filter(|id| *id != [0; 16]).map(Uuid)
    }

    /// The address, and whether its domain is known.
    fn pci(&self) -> Option<(PciAddress, bool)> {
        let standard = || {
            let [domain, rest @ ..]: [u32; 4] =
                self.query("cl_khr_pci_bus_info", PCI_BUS_INFO_KHR)?;
            Some((Some(domain), rest))
        };
        let nvidia = || {
            let (bus, slot) = (self.nvidia(PCI_BUS_ID_NV)?, self.nvidia(PCI_SLOT_ID_NV)?);
            Some((self.nvidia(PCI_DOMAIN_ID_NV), [bus, slot >> 3, slot & 7]))
        };
        let amd = || {
            let words: [u32; 6] = self.query(AMD_QUERIES, TOPOLOGY_AMD)?;
            let [_, rest @ ..] = words[5].to_ne_bytes().map(u32::from);
            (words[0] == TOPOLOGY_TYPE_PCIE_AMD).then_some((None, rest))
        };
        let (domain, rest) = standard().or_else(nvidia).or_else(amd)?;
        // `0000:00:00.0` is the host bridge, and so a driver's way of having none.
        if (domain.unwrap_or(0), rest) == (0, [0; 3]) {
            return None;
        }
        let [bus, device, function] = rest.map(|part| part as u8);
        Some((PciAddress { domain: domain.unwrap_or(0), bus, device, function }, domain.is_some()))
    }
}
