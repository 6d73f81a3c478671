//! Kernels, and the binding of their arguments.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use cl3::kernel as cl;

use super::argument::{Target, Value};
use super::grid::{GroupLimits, Shape};
use super::handle::{Handle, KERNEL, c_string, decode, raw_access};
use super::parameter::Parameter;
use super::queue_state::QueueState;
use crate::{Context, Device, Error, Event, Grid, KernelArg, RawArg, Result};

/// One kernel of a program. Threads that launch at the same time each need their own.
#[derive(Debug)]
pub struct Kernel {
    handle: Handle,
    _program: Arc<Handle>,
    context: Context,
    name: String,
    /// `kernel NAME`, for errors.
    subject: Arc<str>,
    parameters: Vec<Option<Parameter>>,
    limits: GroupLimits,
    /// The bytes of local memory that it declares itself.
    own_local_memory: u64,
}

raw_access!(Kernel, "cl_kernel");

impl Kernel {
    pub(super) fn new(program: &Arc<Handle>, context: &Context, name: &str) -> Result<Self> {
        let (device, subject) = (context.device(), Arc::from(format!("kernel {name}")));
        let failed = |call, code| device.failed(call)(code).about(Some(&subject));
        let raw = cl::create_kernel(program.raw(), &c_string(name, "the kernel's name")?)
            .map_err(|code| failed("clCreateKernel", code))?;
        // SAFETY: a new kernel.
        let handle = unsafe { Handle::own(raw, &KERNEL) };
        let count: u32 = decode(cl::get_kernel_data(raw, cl::CL_KERNEL_NUM_ARGS))
            .map_err(|code| failed("clGetKernelInfo", code))?;
        let (limits, own_local_memory) = query_limits(&handle, device)
            .map_err(|code| failed("clGetKernelWorkGroupInfo", code))?;
        Ok(Self {
            handle,
            _program: program.clone(),
            context: context.clone(),
            name: name.to_owned(),
            subject,
            parameters: (0..count).map(|index| Parameter::query(raw, index)).collect(),
            limits,
            own_local_memory,
        })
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

    fn device(&self) -> &Device {
        self.context.device()
    }

    fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Gives `None` for an empty grid, which launches nothing.
    ///
    /// # Safety
    /// As for [`Queue::launch`](crate::Queue::launch).
    pub(super) unsafe fn launch(
        &mut self,
        queue: &Arc<QueueState>,
        grid: Grid,
        arguments: &[&dyn KernelArg],
    ) -> Result<Option<Event>> {
        let Shape { dimensions, offset, global, group } =
            grid.shape(&self.limits).map_err(|why| self.invalid(why))?;
        // SAFETY: the caller's contract.
        unsafe { self.bind(queue, arguments) }?;
        if global.contains(&0) {
            return Ok(None);
        }
        let (offset, global) = (offset.as_ptr(), global.as_ptr());
        let group = group.as_ref().map_or(ptr::null(), |sizes| sizes.as_ptr());
        // SAFETY: the caller's contract. The arrays have three entries, read during the call.
        let enqueue = |queue| unsafe {
            let (kernel, no_events) = (self.as_raw(), ptr::null());
            cl3::command_queue::enqueue_nd_range_kernel(
                queue, kernel, dimensions, offset, global, group, 0, no_events,
            )
        };
        Event::enqueue(queue, "clEnqueueNDRangeKernel", Some(&self.subject), enqueue).map(Some)
    }

    /// Sets every argument, so that none is left over from a buffer that has since been dropped.
    ///
    /// # Safety
    /// Each argument must have its parameter's type.
    unsafe fn bind(&mut self, queue: &Arc<QueueState>, arguments: &[&dyn KernelArg]) -> Result<()> {
        if queue.context != self.context {
            return Err(self.invalid("it belongs to another context than the queue"));
        }
        if arguments.len() != self.parameters.len() {
            let (wanted, given) = (self.parameters.len(), arguments.len());
            return Err(self.invalid(format!("it takes {wanted} arguments, not {given}")));
        }
        let mut local_memory = self.own_local_memory;
        self.require_local_memory(local_memory)
            .map_err(|error| error.about(Some(&self.subject)))?;
        for (index, argument) in arguments.iter().enumerate() {
            let value = argument.value(Target(queue)).map_err(|error| self.blame(index, error))?;
            if let Some(given) = self.parameters[index].as_ref().and_then(|it| it.misfit(&value)) {
                return Err(self.blame(index, Error::Invalid(format!("it cannot be {given}"))));
            }
            if let Value::Local(bytes) = value {
                local_memory = local_memory.saturating_add(bytes as u64);
                self.require_local_memory(local_memory)
                    .map_err(|error| self.blame(index, error))?;
            }
            // SAFETY: the caller's contract.
            unsafe { self.set(index as u32, &value) }.map_err(|error| self.blame(index, error))?;
        }
        Ok(())
    }

    /// On too much, some drivers abort the process and others give a code that names no cause.
    fn require_local_memory(&self, bytes: u64) -> Result<()> {
        let (device, limit) = (self.device(), self.device().local_memory);
        if bytes > limit {
            return Err(Error::Invalid(format!(
                "{bytes} bytes of local memory are needed, and {device} has {limit}"
            )));
        }
        Ok(())
    }

    /// # Safety
    /// The value must have the parameter's type.
    unsafe fn set(&mut self, index: u32, value: &Value<'_>) -> Result<()> {
        let (size, address) = match value {
            Value::Bytes(bytes, _) => (bytes.len(), bytes.as_ptr().cast()),
            Value::Buffer(handle, _) | Value::Raw(RawArg::Handle(handle)) => {
                (size_of_val(handle), ptr::from_ref(handle).cast())
            }
            Value::Local(size) => (*size, ptr::null()),
            Value::Raw(RawArg::Svm(address)) => {
                // SAFETY: the caller's contract, and `&mut self` keeps other threads out.
                return unsafe { cl::set_kernel_arg_svm_pointer(self.as_raw(), index, *address) }
                    .map_err(self.device().failed("clSetKernelArgSVMPointer"));
            }
        };
        // SAFETY: the driver copies `size` bytes now, and `&mut self` keeps other threads out.
        unsafe { cl::set_kernel_arg(self.as_raw(), index, size, address) }
            .map_err(self.device().failed("clSetKernelArg"))
    }

    fn invalid(&self, why: impl Into<String>) -> Error {
        Error::Invalid(why.into()).about(Some(&self.subject))
    }

    /// Names an argument in an error.
    fn blame(&self, index: usize, error: Error) -> Error {
        let declared = self.parameters[index].as_ref().map(|parameter| format!(" ({parameter})"));
        let subject =
            format!("argument {index}{} of {}", declared.unwrap_or_default(), self.subject);
        error.about(Some(&subject.into()))
    }
}

/// Also gives the kernel's own local memory, which must be asked before any argument is set.
fn query_limits(kernel: &Handle, device: &Device) -> Result<(GroupLimits, u64), i32> {
    let ask = |parameter| cl::get_kernel_work_group_data(kernel.raw(), device.as_raw(), parameter);
    let required: [usize; 3] = decode(ask(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE))?;
    let largest: usize = decode(ask(cl::CL_KERNEL_WORK_GROUP_SIZE))?;
    let multiple: usize = decode(ask(cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE))?;
    let largest = largest.clamp(1, device.max_work_group_size);
    let limits = GroupLimits {
        largest,
        per_axis: device.max_work_item_sizes,
        multiple: multiple.clamp(1, largest),
        required: Some(required).filter(|sizes| !sizes.contains(&0)),
    };
    Ok((limits, decode(ask(cl::CL_KERNEL_LOCAL_MEM_SIZE))?))
}
