//! The owner of a device's resources.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::context as cl;

use super::handle::{CONTEXT, Handle, decode, position_in, raw_access};
use super::staging::Staging;
use super::watcher::Watcher;
use crate::{Device, Error, Result};

/// A context, for work on one device. Clones share it, and every resource keeps it alive.
#[derive(Clone, Debug)]
pub struct Context(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    handle: Handle,
    device: Device,
    watcher: Arc<Watcher>,
    staging: Staging,
}

raw_access!(Context, "cl_context");

impl Context {
    /// Opens the device.
    pub fn new(device: &Device) -> Result<Self> {
        let raw = cl::create_context(&[device.as_raw()], ptr::null(), None, ptr::null_mut())
            .map_err(device.failed("clCreateContext"))?;
        // SAFETY: a new context.
        Ok(Self::wrap(unsafe { Handle::own(raw, &CONTEXT) }, device))
    }

    /// Shares another library's context, for work on one of its devices. The caller keeps its own
    /// reference.
    ///
    /// # Safety
    /// `raw` must be a live `cl_context`.
    pub unsafe fn from_raw(device: &Device, raw: *mut c_void) -> Result<Self> {
        let devices = cl::get_context_data(raw, cl::CL_CONTEXT_DEVICES)
            .map_err(device.failed("clGetContextInfo"))?;
        if position_in(&devices, device).is_none() {
            return Err(Error::Invalid(format!("{device} is not in the context")));
        }
        // SAFETY: the caller's contract.
        Ok(Self::wrap(unsafe { Handle::retain(raw, &CONTEXT, device) }?, device))
    }

    fn wrap(handle: Handle, device: &Device) -> Self {
        let (watcher, staging) = Default::default();
        Self(Arc::new(Shared { handle, device: device.clone(), watcher, staging }))
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    fn handle(&self) -> &Handle {
        &self.0.handle
    }

    pub(super) fn watcher(&self) -> &Arc<Watcher> {
        &self.0.watcher
    }

    pub(super) fn staging(&self) -> &Staging {
        &self.0.staging
    }

    /// Not every driver checks this, and a foreign handle can crash it.
    pub(super) fn require_same(&self, other: &Self, what: &str) -> Result<()> {
        if self != other {
            return Err(Error::Invalid(format!(
                "the {what} belongs to another context than the queue"
            )));
        }
        Ok(())
    }

    /// Checks what a raw object answered, through `call`, when asked for its context.
    pub(super) fn require_owner(
        &self,
        answer: Result<Vec<u8>, i32>,
        call: &'static str,
        what: &str,
    ) -> Result<()> {
        let owner: usize = decode(answer).map_err(self.device().failed(call))?;
        if owner != self.as_raw().addr() {
            return Err(Error::Invalid(format!("the {what} belongs to another context")));
        }
        Ok(())
    }
}
