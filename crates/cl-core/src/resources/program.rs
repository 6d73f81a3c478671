//! Built programs.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use cl3::info_type::InfoType;
use cl3::program as cl;
use cl3::types::cl_program;

use super::handle::Handle;
use crate::{Code, Context, Error, Kernel, Result};

/// A program built for its context's device. Clones share it.
#[derive(Clone, Debug)]
pub struct Program {
    handle: Arc<Handle>,
    context: Context,
}

impl Program {
    /// Compiles OpenCL C. A failure carries the build log.
    pub fn from_source(context: &Context, source: &str, options: &str) -> Result<Self> {
        // A length of zero would make the driver look for a NUL.
        let source = if source.is_empty() { "\n" } else { source };
        let raw = cl::create_program_with_source(context.raw(), &[source])
            .map_err(context.device().failed("clCreateProgramWithSource"))?;
        // SAFETY: a new program.
        Self::build(unsafe { Handle::new(raw, cl::release_program) }, context, options)
    }

    /// Loads what [`binary`](Self::binary) returned.
    ///
    /// # Safety
    /// The bytes must be unchanged and come from the same driver and kind of device. Drivers crash
    /// on other input, or run it.
    pub unsafe fn from_binary(context: &Context, binary: &[u8], options: &str) -> Result<Self> {
        let device = context.device();
        // SAFETY: the context's device and one binary, for which the caller vouches.
        let handle = unsafe {
            let raw = cl::create_program_with_binary(context.raw(), &[device.as_raw()], &[binary])
                .map_err(device.failed("clCreateProgramWithBinary"))?;
            Handle::new(raw, cl::release_program)
        };
        Self::build(handle, context, options)
    }

    fn build(handle: Handle, context: &Context, options: &str) -> Result<Self> {
        let program = Self { handle: Arc::new(handle), context: context.clone() };
        let (device, options) = (context.device(), c_string(options, "the build options")?);
        match cl::build_program(program.raw(), &[device.as_raw()], &options, None, ptr::null_mut())
        {
            Ok(()) => Ok(program),
            Err(code) => Err(Error::Call {
                call: "clBuildProgram",
                code: Code(code),
                device: Some(device.to_string()),
                log: program.build_log().ok().filter(|log| !log.is_empty()),
            }),
        }
    }

    /// The compiler's messages.
    pub fn build_log(&self) -> Result<String> {
        let device = self.context.device();
        let log = cl::get_program_build_data(self.raw(), device.as_raw(), cl::CL_PROGRAM_BUILD_LOG)
            .map_err(device.failed("clGetProgramBuildInfo"))?;
        Ok(String::from_utf8_lossy(&log).trim_end_matches('\0').trim().to_owned())
    }

    /// The driver's compiled form, which is empty if it offers none.
    pub fn binary(&self) -> Result<Vec<u8>> {
        let info = cl::get_program_info(self.raw(), cl::CL_PROGRAM_BINARIES)
            .map_err(self.context.device().failed("clGetProgramInfo"))?;
        Ok(match info {
            InfoType::VecVecUchar(mut binaries) => binaries.pop().unwrap_or_default(),
            _ => Vec::new(),
        })
    }

    /// A new instance of the kernel with this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Kernel::new(self, name)
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    pub(super) fn raw(&self) -> cl_program {
        self.handle.raw()
    }
}

pub(super) fn c_string(text: &str, what: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Invalid(format!("there is a NUL in {what}")))
}
