//! The owner of a device's resources.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use cl3::context::{create_context, release_context};
use cl3::types::cl_context;

use super::handle::Handle;
use crate::{Device, Error, Result};

/// A context on one device. Clones share it, and every resource keeps it alive.
#[derive(Clone, Debug)]
pub struct Context {
    handle: Arc<Handle>,
    device: Device,
}

impl Context {
    /// Opens the device.
    pub fn new(device: &Device) -> Result<Self> {
        let raw = create_context(&[device.as_raw()], ptr::null(), None, ptr::null_mut())
            .map_err(device.failed("clCreateContext"))?;
        // SAFETY: a new context.
        let handle = Arc::new(unsafe { Handle::new(raw, release_context) });
        Ok(Self { handle, device: device.clone() })
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn raw(&self) -> cl_context {
        self.handle.raw()
    }

    /// Not every driver checks this, and a foreign handle can crash it.
    pub(super) fn require_same(&self, other: &Self, what: &str) -> Result<()> {
        if Arc::ptr_eq(&self.handle, &other.handle) {
            return Ok(());
        }
        Err(Error::Invalid(format!("the {what} belongs to another context than the queue")))
    }
}
