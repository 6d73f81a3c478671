//! The shape of a launch.

/// Fills several warps, and suits every GPU.
const DEFAULT_GROUP: usize = 256;

/// How many work-items a launch has.
///
/// A size, or an array of up to three, converts into a grid of exactly that many. Its work-groups
/// are those that the kernel requires, or else the driver's choice.
///
/// [`new`](Self::new) and [`shaped`](Self::shaped) round the count up to whole work-groups, so the
/// kernel must ignore the items past its end. That is faster for counts with no useful divisor.
///
/// ```no_run
/// # use cl_core::{Buffer, Grid, Program, Queue};
/// # let context = cl_core::Context::new(cl_core::discover()?.require_device()?)?;
/// # let queue = Queue::new(&context)?;
/// let source = "kernel void shade(global uint *image, uint width, uint height) {
///     uint x = get_global_id(0), y = get_global_id(1);
///     if (x < width && y < height) image[y * width + x] = x ^ y; }";
/// let mut kernel = Program::from_source(&context, source, "")?.kernel("shade")?;
/// let image = Buffer::<u32>::new(&context, 640 * 479)?;
/// for grid in [Grid::from([640, 479]), Grid::shaped([640, 479], [16, 16])] {
///     // SAFETY: the kernel stays within the image, in the 480th row of the second grid too.
///     unsafe { queue.launch(&mut kernel, grid, &[&image, &640_u32, &479_u32]) }?;
/// }
/// # Ok::<(), cl_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    dimensions: u32,
    items: [usize; 3],
    group: Option<[usize; 3]>,
    offset: [usize; 3],
    rounds_up: bool,
}

/// The work-groups that a kernel can run on a device. No number is zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct GroupLimits {
    pub(super) largest: usize,
    pub(super) per_axis: [usize; 3],
    pub(super) multiple: usize,
    pub(super) required: Option<[usize; 3]>,
}

/// A grid in the driver's terms.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) dimensions: u32,
    pub(super) offset: [usize; 3],
    pub(super) global: [usize; 3],
    pub(super) group: Option<[usize; 3]>,
}

impl Grid {
    /// At least `items` in one dimension, in groups of the size that the kernel requires, or else
    /// of up to 256.
    pub fn new(items: usize) -> Self {
        Self { rounds_up: true, ..Self::from(items) }
    }

    /// At least `items` in one to three dimensions.
    pub fn shaped<const N: usize>(items: [usize; N], group: [usize; N]) -> Self {
        Self { group: Some(pad(group)), rounds_up: true, ..Self::from(items) }
    }

    /// Sets the items in a work-group, along the first dimension. It must divide an exact size.
    #[must_use]
    pub fn group(self, size: usize) -> Self {
        let [_, y, z] = self.group.unwrap_or([1; 3]);
        Self { group: Some([size, y, z]), ..self }
    }

    /// Makes `get_global_id(0)` start at `first`.
    #[must_use]
    pub fn offset(self, first: usize) -> Self {
        Self { offset: [first, 0, 0], ..self }
    }

    /// Gives the reason if the kernel cannot run on this grid.
    pub(super) fn shape(&self, limits: &GroupLimits) -> Result<Shape, String> {
        let default = self.rounds_up.then(|| limits.default_group());
        let group = self.group.or(limits.required).or(default);
        if let Some(group) = group {
            limits.check(group, self.dimensions as usize)?;
        }
        let sizes = group.unwrap_or([1; 3]);
        let mut global = self.items;
        for axis in 0..3 {
            global[axis] = (self.items[axis].checked_next_multiple_of(sizes[axis]))
                .filter(|rounded| rounded.checked_add(self.offset[axis]).is_some())
                .ok_or_else(|| format!("{} work-items are too many", self.items[axis]))?;
        }
        if !self.rounds_up && global != self.items {
            let whose = if limits.required.is_some() { "its required" } else { "the" };
            return Err(format!(
                "{:?} work-items do not divide into {whose} work-groups of {sizes:?}",
                self.items
            ));
        }
        Ok(Shape { dimensions: self.dimensions, offset: self.offset, global, group })
    }
}

impl GroupLimits {
    fn default_group(&self) -> [usize; 3] {
        let size = DEFAULT_GROUP.min(self.largest).min(self.per_axis[0]);
        [if size < self.multiple { size } else { size - size % self.multiple }, 1, 1]
    }

    fn check(&self, group: [usize; 3], dimensions: usize) -> Result<(), String> {
        let Self { largest, per_axis, required, .. } = *self;
        if let Some(required) = required.filter(|required| *required != group) {
            return Err(format!("it requires work-groups of {required:?}, not {group:?}"));
        }
        if group[dimensions..].iter().any(|size| *size != 1) {
            return Err(format!("its work-groups of {group:?} have more dimensions than the grid"));
        }
        let fits_axes = group.iter().zip(per_axis).all(|(size, limit)| (1..=limit).contains(size));
        if !fits_axes || group.into_iter().fold(1, usize::saturating_mul) > largest {
            return Err(format!(
                "a work-group of {group:?} is outside the limits: 1 to {largest} items, and \
                 {per_axis:?} along the axes"
            ));
        }
        Ok(())
    }
}

/// Exactly this many work-items.
impl From<usize> for Grid {
    fn from(items: usize) -> Self {
        Self::from([items])
    }
}

/// Exactly this many work-items along each of one to three dimensions.
impl<const N: usize> From<[usize; N]> for Grid {
    fn from(items: [usize; N]) -> Self {
        let items = pad(items);
        Self { dimensions: N as u32, items, group: None, offset: [0; 3], rounds_up: false }
    }
}

fn pad<const N: usize>(sizes: [usize; N]) -> [usize; 3] {
    const { assert!(N >= 1 && N <= 3, "a grid has one to three dimensions") };
    [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1))
}
