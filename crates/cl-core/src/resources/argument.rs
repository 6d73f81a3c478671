//! What a kernel can be given.

use std::any::TypeId;
use std::ffi::c_void;
use std::sync::Arc;

use super::queue_state::QueueState;
use crate::{Pod, Result};

/// What a kernel can be given: any [`Pod`] value, a [`Buffer`](crate::Buffer), a lent
/// [`PinnedBuffer`](crate::PinnedBuffer), [`Local`] memory or a [`RawArg`].
///
/// Where the driver describes a kernel's parameters, a launch refuses an argument of the wrong kind
/// or size. It also compares the element types of numbers, vectors and buffers. Bytes go with any
/// element type, and so do structures and the kernel's own type names.
pub trait KernelArg: Sealed {}

impl<T: Sealed> KernelArg for T {}

/// A `__local` argument of this many bytes.
///
/// ```no_run
/// # use cl_core::{Buffer, Grid, Local, Program, Queue};
/// # let context = cl_core::Context::new(cl_core::discover()?.require_device()?)?;
/// # let (queue, buffer) = (Queue::new(&context)?, Buffer::<u32>::new(&context, 1024)?);
/// let source = "kernel void reverse_groups(global uint *x, local uint *group) {
///     group[get_local_id(0)] = x[get_global_id(0)];
///     barrier(CLK_LOCAL_MEM_FENCE);
///     x[get_global_id(0)] = group[get_local_size(0) - 1 - get_local_id(0)]; }";
/// let mut kernel = Program::from_source(&context, source, "")?.kernel("reverse_groups")?;
/// let (grid, scratch) = (Grid::from(buffer.len()).group(64), Local::of::<u32>(64));
/// // SAFETY: each work-item has one element of the buffer, and one of the local memory.
/// unsafe { queue.launch(&mut kernel, grid, &[&buffer, &scratch]) }?;
/// # Ok::<(), cl_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Local(pub usize);

impl Local {
    /// Room for `len` values of `T`.
    pub const fn of<T>(len: usize) -> Self {
        Self(len.saturating_mul(size_of::<T>()))
    }
}

/// An argument that another library made, or that should not be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RawArg {
    /// A buffer, image, pipe, sampler or queue. A null buffer is allowed.
    Handle(*mut c_void),
    /// An address in shared virtual memory.
    Svm(*const c_void),
}

/// OpenCL C's name for a type of number, such as `uint`.
pub(super) type Element = &'static str;

pub(super) use sealed::{Sealed, Target, Value};

mod sealed {
    use super::*;

    /// The queue that the kernel is launched on.
    pub struct Target<'a>(pub(in crate::resources) &'a Arc<QueueState>);

    /// The element is `None` where it is not a number.
    pub enum Value<'a> {
        Bytes(&'a [u8], Option<Element>),
        Buffer(*mut c_void, Option<Element>),
        Local(usize),
        Raw(RawArg),
    }

    pub trait Sealed {
        fn value(&self, queue: Target<'_>) -> Result<Value<'_>>;
    }
}

impl<T: Pod> Sealed for T {
    fn value(&self, _: Target<'_>) -> Result<Value<'_>> {
        Ok(Value::Bytes(bytemuck::bytes_of(self), element_of::<T>()))
    }
}

impl Sealed for Local {
    fn value(&self, _: Target<'_>) -> Result<Value<'_>> {
        Ok(Value::Local(self.0))
    }
}

impl Sealed for RawArg {
    fn value(&self, _: Target<'_>) -> Result<Value<'_>> {
        Ok(Value::Raw(*self))
    }
}

/// The element of a number, or of an array as long as a vector.
pub(super) fn element_of<T: 'static>() -> Option<Element> {
    fn is_made_of<T: 'static, E: 'static>() -> bool {
        let shapes = [
            TypeId::of::<E>(),
            TypeId::of::<[E; 2]>(),
            TypeId::of::<[E; 3]>(),
            TypeId::of::<[E; 4]>(),
            TypeId::of::<[E; 8]>(),
            TypeId::of::<[E; 16]>(),
        ];
        shapes.contains(&TypeId::of::<T>())
    }
    let (usize_name, isize_name) =
        if usize::BITS == 64 { ("ulong", "long") } else { ("uint", "int") };
    let candidates = [
        (is_made_of::<T, i8>(), "char"),
        (is_made_of::<T, u8>(), "uchar"),
        (is_made_of::<T, i16>(), "short"),
        (is_made_of::<T, u16>(), "ushort"),
        (is_made_of::<T, i32>(), "int"),
        (is_made_of::<T, u32>(), "uint"),
        (is_made_of::<T, i64>(), "long"),
        (is_made_of::<T, u64>(), "ulong"),
        (is_made_of::<T, isize>(), isize_name),
        (is_made_of::<T, usize>(), usize_name),
        (is_made_of::<T, f32>(), "float"),
        (is_made_of::<T, f64>(), "double"),
    ];
    candidates.into_iter().find_map(|(matches, name)| matches.then_some(name))
}
