//! Kernels and their arguments.
#![allow(unsafe_code)]

use std::ptr;

use cl3::error_codes::CL_INVALID_VALUE;
use cl3::kernel as cl;
use cl3::types::{cl_kernel, cl_mem};

use super::grid::GroupLimits;
use super::handle::Handle;
use super::program::c_string;
use crate::{Context, Error, Pod, Program, Result};

/// One kernel of a program. Threads that launch at the same time each need their own.
#[derive(Debug)]
pub struct Kernel {
    handle: Handle,
    program: Program,
    name: String,
    arguments: usize,
    pub(super) limits: GroupLimits,
}

impl Kernel {
    pub(super) fn new(program: &Program, name: &str) -> Result<Self> {
        let device = program.context().device();
        let raw = cl::create_kernel(program.raw(), &c_string(name, "the kernel's name")?)
            .map_err(device.failed("clCreateKernel"))?;
        // SAFETY: a new kernel.
        let handle = unsafe { Handle::new(raw, cl::release_kernel) };
        let arguments: u32 = decode(cl::get_kernel_data(raw, cl::CL_KERNEL_NUM_ARGS))
            .map_err(device.failed("clGetKernelInfo"))?;
        let query = |parameter| cl::get_kernel_work_group_data(raw, device.as_raw(), parameter);
        let limits = || {
            let required: [usize; 3] = decode(query(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE))?;
            let largest: usize = decode(query(cl::CL_KERNEL_WORK_GROUP_SIZE))?;
            let multiple: usize = decode(query(cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE))?;
            let largest = largest.clamp(1, device.max_work_group_size);
            Ok(GroupLimits {
                largest,
                per_axis: device.max_work_item_sizes,
                multiple: multiple.clamp(1, largest),
                required: Some(required).filter(|sizes| !sizes.contains(&0)),
            })
        };
        let limits = limits().map_err(device.failed("clGetKernelWorkGroupInfo"))?;
        let (program, name) = (program.clone(), name.to_owned());
        Ok(Self { handle, program, name, arguments: arguments as usize, limits })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Items in the largest one-dimensional work-group that this kernel can run on its device.
    pub fn max_work_group_size(&self) -> usize {
        self.limits.largest.min(self.limits.per_axis[0])
    }

    /// Work-groups run best at multiples of this size: the warp or wavefront.
    pub fn preferred_multiple(&self) -> usize {
        self.limits.multiple
    }

    /// Sets every argument, so that none is left over from a buffer that has since been dropped.
    ///
    /// # Safety
    /// Each argument must have its parameter's type.
    pub(super) unsafe fn bind(
        &mut self,
        context: &Context,
        arguments: &[&dyn KernelArg],
    ) -> Result<cl_kernel> {
        context.require_same(self.program.context(), "kernel")?;
        if arguments.len() != self.arguments {
            let (name, wanted, given) = (&self.name, self.arguments, arguments.len());
            return Err(Error::Invalid(format!("{name} takes {wanted} arguments, not {given}")));
        }
        for (index, argument) in (0..).zip(arguments) {
            let value = argument.value(context)?;
            let (size, address) = match &value {
                Value::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
                Value::Memory(memory) => (size_of::<cl_mem>(), ptr::from_ref(memory).cast()),
                Value::Local(size) => (*size, ptr::null()),
            };
            // SAFETY: the driver copies `size` bytes now, and `&mut self` keeps other threads out.
            unsafe { cl::set_kernel_arg(self.handle.raw(), index, size, address) }
                .map_err(context.device().failed("clSetKernelArg"))?;
        }
        Ok(self.handle.raw())
    }
}

/// Reads a query's answer as one value.
pub(super) fn decode<T: Pod>(answer: Result<Vec<u8>, i32>) -> Result<T, i32> {
    bytemuck::try_pod_read_unaligned(&answer?).map_err(|_| CL_INVALID_VALUE)
}

/// What a kernel can be given: any [`Pod`] value, a [`Buffer`](crate::Buffer), a lent
/// [`PinnedBuffer`](crate::PinnedBuffer) or [`Local`] memory.
pub trait KernelArg: Sealed {}

impl<T: Sealed> KernelArg for T {}

/// A `__local` argument of this many bytes.
#[derive(Clone, Copy, Debug)]
pub struct Local(pub usize);

pub(super) use sealed::{Sealed, Value};

mod sealed {
    use super::{Context, Result, cl_mem};

    pub enum Value<'a> {
        Bytes(&'a [u8]),
        Memory(cl_mem),
        Local(usize),
    }

    pub trait Sealed {
        fn value(&self, context: &Context) -> Result<Value<'_>>;
    }
}

impl<T: Pod> Sealed for T {
    fn value(&self, _: &Context) -> Result<Value<'_>> {
        Ok(Value::Bytes(bytemuck::bytes_of(self)))
    }
}

impl Sealed for Local {
    fn value(&self, _: &Context) -> Result<Value<'_>> {
        Ok(Value::Local(self.0))
    }
}
