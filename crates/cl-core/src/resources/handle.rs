//! One reference to a driver's object, and the reading of answers about it.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};

use cl3::error_codes::CL_INVALID_VALUE;

use crate::{Code, Device, Error, Pod, Result};

/// The calls that count the references to one type of object.
#[derive(Debug)]
pub(super) struct Class {
    retain_name: &'static str,
    retain: unsafe fn(*mut c_void) -> Result<(), i32>,
    release: unsafe fn(*mut c_void) -> Result<(), i32>,
}

pub(super) static CONTEXT: Class = Class {
    retain_name: "clRetainContext",
    retain: cl3::context::retain_context,
    release: cl3::context::release_context,
};
pub(super) static EVENT: Class = Class {
    retain_name: "clRetainEvent",
    retain: cl3::event::retain_event,
    release: cl3::event::release_event,
};
pub(super) static KERNEL: Class = Class {
    retain_name: "clRetainKernel",
    retain: cl3::kernel::retain_kernel,
    release: cl3::kernel::release_kernel,
};
pub(super) static MEMORY: Class = Class {
    retain_name: "clRetainMemObject",
    retain: cl3::memory::retain_mem_object,
    release: cl3::memory::release_mem_object,
};
pub(super) static PROGRAM: Class = Class {
    retain_name: "clRetainProgram",
    retain: cl3::program::retain_program,
    release: cl3::program::release_program,
};
pub(super) static QUEUE: Class = Class {
    retain_name: "clRetainCommandQueue",
    retain: cl3::command_queue::retain_command_queue,
    release: cl3::command_queue::release_command_queue,
};

#[derive(Debug)]
pub(super) struct Handle {
    raw: *mut c_void,
    class: &'static Class,
}

// SAFETY: OpenCL objects belong to no thread.
unsafe impl Send for Handle {}
// SAFETY: every OpenCL call is thread-safe but clSetKernelArg, which takes `&mut Kernel` here.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// The caller gives up one reference to `raw`, which must be of this class.
    pub(super) unsafe fn own(raw: *mut c_void, class: &'static Class) -> Self {
        Self { raw, class }
    }

    /// Takes a reference of its own.
    ///
    /// # Safety
    /// `raw` must be a live object of this class.
    pub(super) unsafe fn retain(
        raw: *mut c_void,
        class: &'static Class,
        device: &Device,
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { (class.retain)(raw) }.map_err(device.failed(class.retain_name))?;
        Ok(Self { raw, class })
    }

    pub(super) fn raw(&self) -> *mut c_void {
        self.raw
    }

    /// A new reference, for somebody else to release.
    pub(super) fn new_reference(&self, device: &Device) -> Result<*mut c_void> {
        // SAFETY: `self` keeps the object alive.
        std::mem::forget(unsafe { Self::retain(self.raw, self.class, device) }?);
        Ok(self.raw)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this handle owns a reference.
        if let Err(code) = unsafe { (self.class.release)(self.raw) } {
            tracing::debug!("a release failed with {}", Code(code));
        }
    }
}

/// Gives a type with `handle()` and `device()` its raw accessors, and equality by identity.
macro_rules! raw_access {
    ($owner:ty, $raw:literal) => {
        impl $owner {
            #[doc = concat!("Its `", $raw, "`, valid while `self` lives. Do not release it.")]
            pub fn as_raw(&self) -> *mut std::ffi::c_void {
                self.handle().raw()
            }

            #[doc = concat!("A new reference to its `", $raw, "`, which the caller must release.")]
            /// The wrappers of opencl3 take such a reference.
            pub fn to_raw(&self) -> $crate::Result<*mut std::ffi::c_void> {
                self.handle().new_reference(self.device())
            }
        }

        impl PartialEq for $owner {
            fn eq(&self, other: &Self) -> bool {
                self.as_raw() == other.as_raw()
            }
        }

        impl Eq for $owner {}

        impl std::hash::Hash for $owner {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.as_raw().hash(state);
            }
        }
    };
}
pub(super) use raw_access;

/// Reads a query's answer as one value.
pub(super) fn decode<T: Pod>(answer: Result<Vec<u8>, i32>) -> Result<T, i32> {
    bytemuck::try_pod_read_unaligned(&answer?).map_err(|_| CL_INVALID_VALUE)
}

/// Reads a query's answer as text.
pub(super) fn decode_text(answer: Result<Vec<u8>, i32>) -> Result<String, i32> {
    Ok(String::from_utf8_lossy(&answer?).trim_end_matches('\0').trim().to_owned())
}

/// Finds a device in a query's list of them.
pub(super) fn position_in(list: &[u8], device: &Device) -> Option<usize> {
    list.as_chunks().0.iter().position(|id| usize::from_ne_bytes(*id) == device.as_raw().addr())
}

pub(super) fn c_string(text: &str, what: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Invalid(format!("there is a NUL in {what}")))
}
