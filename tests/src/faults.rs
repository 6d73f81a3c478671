//! Steering the fault-injecting OpenCL library.
//!
//! A [`Plan`] given to [`Setup::plan`](crate::harness::Setup::plan) holds from a process's start.
//! Inside an isolated test, [`arm`] replaces the faults at any time.

#[path = "../faulty-opencl/src/protocol.rs"]
pub(crate) mod protocol;

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;

use dlopen2::raw::Library;
use protocol::Request;
pub use protocol::{Action, Disguise, Fault, Plan, Stats};

use crate::harness::eventually;

/// `CL_MEM_OBJECT_ALLOCATION_FAILURE`.
pub const OUT_OF_MEMORY: i32 = -4;
/// What NVIDIA returns from a lost device; not a code of the standard.
pub const DEVICE_LOST: i32 = -9999;

/// Replaces the faults and resets the counts. What is already hung stays so until [`release`].
pub fn arm(faults: impl IntoIterator<Item = Fault>) {
    control(&Request::Arm(faults.into_iter().collect()));
}

/// Lets everything that is hung or stalled go ahead.
pub fn release() {
    control(&Request::Release);
}

/// What has happened since the last [`arm`].
pub fn stats() -> Stats {
    control(&Request::Report)
}

/// Removes the faults, releases hangs and returns what had happened.
pub fn disarm() -> Stats {
    let stats = stats();
    arm([]);
    release();
    stats
}

/// Panics unless every OpenCL object is soon released.
#[track_caller]
pub fn assert_no_leak() {
    assert!(eventually(|| stats().live.is_empty()), "leaked: {:?}", stats().live);
}

#[allow(unsafe_code)]
fn control(request: &Request) -> Stats {
    type Reply = unsafe extern "C" fn(*mut c_void, *const c_char);
    unsafe extern "C" fn keep(target: *mut c_void, json: *const c_char) {
        // SAFETY: `target` is the string below, and `json` lives during this call.
        unsafe { *target.cast::<CString>() = CStr::from_ptr(json).to_owned() };
    }
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
        let path = std::env::var_os("OPENCL_DYLIB_PATH").expect("an isolated test with faults");
        Library::open(path).expect("the fault library")
    });
    let request = CString::new(serde_json::to_vec(request).unwrap()).unwrap();
    let mut reply = CString::default();
    // SAFETY: this is the export's signature.
    unsafe {
        let control: unsafe extern "C" fn(*const c_char, Reply, *mut c_void) =
            LIBRARY.symbol("faulty_opencl_control").unwrap();
        control(request.as_ptr(), keep, (&raw mut reply).cast());
    }
    serde_json::from_slice(reply.as_bytes()).unwrap()
}

impl Stats {
    /// How often a function was called.
    pub fn calls_of(&self, function: &str) -> u64 {
        self.calls.get(function).copied().unwrap_or(0)
    }
}

impl Fault {
    /// Strikes the `nth` call that the action applies to, from 1.
    pub fn nth(nth: u64, action: Action) -> Self {
        Self { action, device: None, function: None, nth, onwards: false }
    }

    /// Strikes the `nth` call and all later ones.
    pub fn from_nth(nth: u64, action: Action) -> Self {
        Self { onwards: true, ..Self::nth(nth, action) }
    }

    /// Strikes every call.
    pub fn always(action: Action) -> Self {
        Self::from_nth(1, action)
    }

    /// Counts only the calls on this device.
    pub fn device(self, device: usize) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Counts only the calls of this function.
    pub fn function(self, name: &str) -> Self {
        Self { function: Some(name.to_owned()), ..self }
    }
}

impl Plan {
    /// Adds a fault.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Adds a disguise.
    pub fn disguise(mut self, disguise: Disguise) -> Self {
        self.disguises.push(disguise);
        self
    }

    /// Gives a platform another name and author.
    pub fn platform(mut self, index: usize, name: &str, vendor: &str) -> Self {
        self.platform_answers.extend([(index, 0x902, name.into()), (index, 0x903, vendor.into())]);
        self
    }

    /// Gives a platform another version.
    pub fn platform_version(mut self, index: usize, version: &str) -> Self {
        self.platform_answers.push((index, 0x901, version.into()));
        self
    }

    /// Lists platforms and devices backwards.
    pub fn reversed(self) -> Self {
        Self { reversed: true, ..self }
    }
}

impl Disguise {
    /// For every device.
    pub fn all() -> Self {
        Self::default()
    }

    /// For one device.
    pub fn device(index: usize) -> Self {
        Self { device: Some(index), ..Self::default() }
    }

    /// Any answer to `clGetDeviceInfo`.
    pub fn answer(mut self, parameter: u32, bytes: impl Into<Vec<u8>>) -> Self {
        self.answers.insert(parameter, bytes.into());
        self
    }

    /// Lists one more extension.
    pub fn extension(mut self, name: &str) -> Self {
        self.extensions.push(name.to_owned());
        self
    }

    /// Poses as a GPU.
    pub fn gpu(self) -> Self {
        self.answer(0x1000, 4_u64.to_ne_bytes())
    }

    /// Its name.
    pub fn name(self, name: &str) -> Self {
        self.text(0x102b, name)
    }

    /// Its vendor, such as `NVIDIA Corporation`.
    pub fn vendor(self, name: &str) -> Self {
        self.text(0x102c, name).answer(0x1001, [0; 4])
    }

    /// Its driver's version.
    pub fn driver_version(self, version: &str) -> Self {
        self.text(0x102d, version)
    }

    /// Its version, such as `OpenCL 1.1 Mesa`.
    pub fn opencl_version(self, version: &str) -> Self {
        self.text(0x102f, version)
    }

    /// Its UUID.
    pub fn uuid(self, uuid: [u8; 16]) -> Self {
        self.extension("cl_khr_device_uuid").answer(0x106a, uuid)
    }

    /// The PCI address `0000:BUS:00.0`.
    pub fn pci(self, bus: u8) -> Self {
        self.pci_in_domain(0, bus)
    }

    /// The PCI address `DOMAIN:BUS:00.0`.
    pub fn pci_in_domain(self, domain: u32, bus: u8) -> Self {
        let address = [domain, bus.into(), 0, 0].map(u32::to_ne_bytes);
        self.extension("cl_khr_pci_bus_info").answer(0x410f, address.as_flattened())
    }

    /// AMD's form of a PCI address, which has no domain.
    pub fn amd_topology(self, bus: u8, device: u8, function: u8) -> Self {
        let topology =
            [1_u32.to_ne_bytes().as_slice(), &[0; 17], &[bus, device, function]].concat();
        self.extension("cl_amd_device_attribute_query").answer(0x4037, topology)
    }

    /// The free memory that AMD's driver reports. It is not enforced, as on ROCm.
    pub fn amd_free_memory(self, kib: usize) -> Self {
        let sizes = [kib; 2].map(usize::to_ne_bytes);
        self.extension("cl_amd_device_attribute_query").answer(0x4039, sizes.as_flattened())
    }

    /// The four profiling times of every command.
    pub fn profile(self, times: [u64; 4]) -> Self {
        Self { profile: Some(times), ..self }
    }

    /// Whether it shares the host's memory.
    pub fn unified_memory(self, unified: bool) -> Self {
        self.answer(0x1035, u32::from(unified).to_ne_bytes())
    }

    /// Whether it has a display watchdog.
    pub fn watchdog(self, watchdog: bool) -> Self {
        let flag = u32::from(watchdog).to_ne_bytes();
        self.extension("cl_nv_device_attribute_query").answer(0x4005, flag)
    }

    /// The bytes in its largest buffer.
    pub fn max_allocation(self, bytes: u64) -> Self {
        self.answer(0x1010, bytes.to_ne_bytes())
    }

    /// The bytes in all its buffers, pinned ones included.
    pub fn global_memory(self, bytes: u64) -> Self {
        self.answer(0x101f, bytes.to_ne_bytes())
    }

    /// The items in its largest work-group.
    pub fn max_work_group_size(self, items: usize) -> Self {
        self.answer(0x1004, items.to_ne_bytes())
    }

    fn text(self, parameter: u32, text: &str) -> Self {
        self.answer(parameter, format!("{text}\0"))
    }
}
