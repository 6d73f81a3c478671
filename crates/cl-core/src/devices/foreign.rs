//! Devices that another library has found.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;

use cl3::device::CL_DEVICE_TYPE_ALL;
use opencl3::device::Device as RawDevice;
use opencl3::error_codes::ClError;
use opencl3::platform::Platform as RawPlatform;

use super::discovery::known_inventory;
use super::probe;
use crate::{Device, DeviceInfo, Error, Result};

impl Device {
    /// The device of a `cl_device_id`. No other platform is asked anything.
    ///
    /// Its number is the inventory's if discovery has listed it, or else its position on its own
    /// platform.
    ///
    /// # Safety
    /// `raw` must be a device of the system's OpenCL loader. A sub-device must outlive the result
    /// and all that is made from it.
    pub unsafe fn from_raw(raw: *mut c_void) -> Result<Self> {
        let listed = known_inventory().map_or(&[][..], |inventory| inventory.devices());
        if let Some(device) = listed.iter().find(|device| device.as_raw() == raw) {
            return Ok(device.clone());
        }
        let device = RawDevice::new(raw);
        let platform =
            device.platform().map_err(|ClError(code)| Error::of("clGetDeviceInfo")(code))?;
        let platform = RawPlatform::new(platform);
        let info = probe::examine(device, platform, &probe::describe(platform)?)
            .map_err(|skipped| Error::AllFiltered { skipped: vec![skipped] })?;
        let siblings = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        let number = siblings.iter().position(|sibling| *sibling == raw).unwrap_or(siblings.len());
        Ok(Self(Arc::new(DeviceInfo { number, ..info })))
    }
}
