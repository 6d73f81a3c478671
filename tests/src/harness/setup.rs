//! Which drivers and settings a test gets.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::DEVICES_VARIABLE;
use crate::faults::Plan;

/// The description of a [`Sandbox`](super::Sandbox).
#[derive(Clone, Debug)]
pub struct Setup {
    /// `None` leaves the machine's own drivers visible.
    pub(super) drivers: Option<Vec<Driver>>,
    pub(super) environment: Vec<(String, OsString)>,
    pub(super) plan: Option<Plan>,
    pub(super) warm: bool,
    pub(super) timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Driver {
    Pocl,
    Oclgrind,
    Intel,
}

impl Setup {
    /// No driver. This needs nothing installed.
    pub fn no_platform() -> Self {
        Self::with(&[])
    }

    /// One PoCL device.
    pub fn pocl() -> Self {
        Self::with(&[Driver::Pocl])
    }

    /// Two PoCL devices with one name and no UUID.
    pub fn pocl_twins() -> Self {
        Self::pocl().env("POCL_DEVICES", "pthread pthread")
    }

    /// One PoCL device, which the loader lists twice.
    pub fn pocl_listed_twice() -> Self {
        Self::with(&[Driver::Pocl, Driver::Pocl])
    }

    /// Oclgrind. Anything in its log of bounds errors and races fails the test.
    pub fn oclgrind() -> Self {
        Self::with(&[Driver::Oclgrind])
    }

    /// Both drivers, with Oclgrind as device 0.
    pub fn pocl_and_oclgrind() -> Self {
        Self::with(&[Driver::Oclgrind, Driver::Pocl])
    }

    /// Intel's CPU runtime, from the library that `INTEL_OPENCL_LIBRARY` names.
    pub fn intel() -> Self {
        Self::with(&[Driver::Intel])
    }

    /// For parity tests: the machine's own drivers if `TEST_DEVICES` is set, or else PoCL.
    pub fn test_devices() -> Self {
        match std::env::var_os(DEVICES_VARIABLE).filter(|list| !list.is_empty()) {
            Some(list) => Self { drivers: None, ..Self::no_platform() }.env(DEVICES_VARIABLE, list),
            None => Self::pocl(),
        }
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }

    /// Puts the fault-injecting library in front of the drivers, with nothing planned.
    pub fn faults(self) -> Self {
        self.plan(Plan::default())
    }

    /// Puts the fault-injecting library in front of the drivers.
    pub fn plan(self, plan: Plan) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// Shares PoCL's own cache with other tests and runs, which saves a second for each kernel.
    pub fn warm(self) -> Self {
        Self { warm: true, ..self }
    }

    /// How long a process may run before it is killed and the test fails. The default is 10
    /// minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    fn with(drivers: &[Driver]) -> Self {
        let (drivers, timeout) = (Some(drivers.to_vec()), Duration::from_secs(600));
        Self { drivers, environment: Vec::new(), plan: None, warm: false, timeout }
    }
}

impl Driver {
    /// The text of its `.icd` file, or what to install.
    pub(super) fn library(self) -> Result<String, String> {
        if dlopen2::raw::Library::open("libOpenCL.so.1").is_err() {
            return Err("needs the OpenCL loader (ocl-icd-libopencl1)".to_owned());
        }
        match self {
            Self::Pocl => {
                let vendors = std::env::var_os("OCL_ICD_VENDORS").map(PathBuf::from);
                let icd = vendors.unwrap_or_else(|| "/etc/OpenCL/vendors".into()).join("pocl.icd");
                fs::read_to_string(icd).map_err(|_| "needs PoCL (pocl-opencl-icd)".to_owned())
            }
            Self::Intel => std::env::var("INTEL_OPENCL_LIBRARY")
                .map_err(|_| "needs Intel's runtime".to_owned()),
            Self::Oclgrind => ["/usr/lib/oclgrind", "/usr/lib", "/usr/local/lib"]
                .map(|folder| format!("{folder}/liboclgrind-rt-icd.so"))
                .into_iter()
                .find(|path| Path::new(path).exists())
                .ok_or_else(|| "needs Oclgrind (oclgrind)".to_owned()),
        }
    }
}
