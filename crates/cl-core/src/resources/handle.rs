//! One reference to a driver's object.
#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::Code;

type Release = unsafe fn(*mut c_void) -> Result<(), i32>;

#[derive(Debug)]
pub(super) struct Handle {
    raw: *mut c_void,
    release: Release,
}

// SAFETY: OpenCL objects belong to no thread.
unsafe impl Send for Handle {}
// SAFETY: every OpenCL call is thread-safe but clSetKernelArg, which takes `&mut Kernel` here.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// The caller gives up one reference to `raw`, and `release` is the call for its type.
    pub(super) unsafe fn new(raw: *mut c_void, release: Release) -> Self {
        Self { raw, release }
    }

    pub(super) fn raw(&self) -> *mut c_void {
        self.raw
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`.
        if let Err(code) = unsafe { (self.release)(self.raw) } {
            tracing::debug!("a release failed with {}", Code(code));
        }
    }
}
