//! Built programs.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::info_type::InfoType;
use cl3::program as cl;

use super::handle::{Handle, PROGRAM, c_string, decode_text, position_in, raw_access};
use crate::{Code, Context, Device, Error, Kernel, Result};

/// A program built for its context's device. Clones share it.
#[derive(Clone, Debug)]
pub struct Program {
    handle: Arc<Handle>,
    context: Context,
}

raw_access!(Program, "cl_program");

impl Program {
    /// Compiles OpenCL C. A failure carries the build log.
    ///
    /// `-cl-kernel-arg-info` is added to the options, so that arguments can be checked.
    pub fn from_source(context: &Context, source: &str, options: &str) -> Result<Self> {
        // A length of zero would make the driver look for a NUL.
        let source = if source.is_empty() { "\n" } else { source };
        let raw = cl::create_program_with_source(context.as_raw(), &[source])
            .map_err(context.device().failed("clCreateProgramWithSource"))?;
        // SAFETY: a new program.
        Self::build(unsafe { Handle::own(raw, &PROGRAM) }, context, options)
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
            let raw =
                cl::create_program_with_binary(context.as_raw(), &[device.as_raw()], &[binary])
                    .map_err(device.failed("clCreateProgramWithBinary"))?;
            Handle::own(raw, &PROGRAM)
        };
        Self::build(handle, context, options)
    }

    /// Shares another library's program, which must be built for the context's device. The caller
    /// keeps its own reference.
    ///
    /// # Safety
    /// `raw` must be a live `cl_program`.
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Result<Self> {
        let owner = cl::get_program_data(raw, cl::CL_PROGRAM_CONTEXT);
        context.require_owner(owner, "clGetProgramInfo", "program")?;
        // SAFETY: the caller's contract.
        let handle = unsafe { Handle::retain(raw, &PROGRAM, context.device()) }?;
        Ok(Self { handle: Arc::new(handle), context: context.clone() })
    }

    fn build(handle: Handle, context: &Context, options: &str) -> Result<Self> {
        let program = Self { handle: Arc::new(handle), context: context.clone() };
        let options = format!("-cl-kernel-arg-info {options}");
        let (device, options) = (context.device(), c_string(&options, "the build options")?);
        match cl::build_program(
            program.as_raw(),
            &[device.as_raw()],
            &options,
            None,
            ptr::null_mut(),
        ) {
            Ok(()) => Ok(program),
            Err(code) => Err(Error::Call {
                call: "clBuildProgram",
                code: Code(code),
                subject: None,
                device: Some(device.to_string()),
                log: program.build_log().ok().filter(|log| !log.is_empty()),
            }),
        }
    }

    /// The compiler's messages.
    pub fn build_log(&self) -> Result<String> {
        let (raw, device) = (self.as_raw(), self.device());
        decode_text(cl::get_program_build_data(raw, device.as_raw(), cl::CL_PROGRAM_BUILD_LOG))
            .map_err(device.failed("clGetProgramBuildInfo"))
    }

    /// The driver's compiled form, which is empty if it offers none.
    pub fn binary(&self) -> Result<Vec<u8>> {
        let (raw, failed) = (self.as_raw(), self.device().failed("clGetProgramInfo"));
        let InfoType::VecVecUchar(mut binaries) =
            cl::get_program_info(raw, cl::CL_PROGRAM_BINARIES).map_err(&failed)?
        else {
            return Ok(Vec::new());
        };
        // A raw context may have other devices. PoCL leaves out those that were not built for.
        if binaries.len() == 1 {
            return Ok(binaries.remove(0));
        }
        let devices = cl::get_program_data(raw, cl::CL_PROGRAM_DEVICES).map_err(&failed)?;
        let own = position_in(&devices, self.device());
        Ok(own.and_then(|own| binaries.into_iter().nth(own)).unwrap_or_default())
    }

    /// A new instance of the kernel with this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Kernel::new(&self.handle, &self.context, name)
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    fn device(&self) -> &Device {
        self.context.device()
    }

    fn handle(&self) -> &Handle {
        &self.handle
    }
}
