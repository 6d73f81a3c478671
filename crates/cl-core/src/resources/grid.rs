//! The shape of a launch.

use crate::{Error, Result};

/// Fills several warps, and suits every GPU.
const DEFAULT_GROUP: usize = 256;

/// How many work-items a launch has. A plain `usize` converts into one.
///
/// The count is rounded up to whole work-groups, so the kernel must ignore the items past its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    dimensions: u32,
    items: [usize; 3],
    group: Option<[usize; 3]>,
    offset: [usize; 3],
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
    pub(super) group: [usize; 3],
}

impl Grid {
    /// One dimension, in groups of the size that the kernel requires, or else of up to 256.
    pub fn new(items: usize) -> Self {
        Self { dimensions: 1, items: [items, 1, 1], group: None, offset: [0; 3] }
    }

    /// One to three dimensions.
    pub fn shaped<const N: usize>(items: [usize; N], group: [usize; N]) -> Self {
        const { assert!(N >= 1 && N <= 3, "a grid has one to three dimensions") };
        let pad = |sizes: [usize; N]| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        Self { dimensions: N as u32, items: pad(items), group: Some(pad(group)), offset: [0; 3] }
    }

    /// Sets the items in a work-group, along the first dimension.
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

    pub(super) fn shape(&self, limits: &GroupLimits) -> Result<Shape> {
        let GroupLimits { largest, per_axis, multiple, required } = *limits;
        let group = self.group.or(required).unwrap_or_else(|| {
            let size = DEFAULT_GROUP.min(largest).min(per_axis[0]);
            [if size < multiple { size } else { size - size % multiple }, 1, 1]
        });
        let fits = group.iter().zip(per_axis).all(|(size, limit)| (1..=limit).contains(size))
            && group.iter().fold(1, |total: usize, &size| total.saturating_mul(size)) <= largest;
        if !fits {
            return Err(Error::Invalid(format!(
                "a work-group of {group:?} is outside the limits: 1 to {largest} items, and \
                 {per_axis:?} along the axes"
            )));
        }
        let mut global = self.items;
        for ((items, size), offset) in global.iter_mut().zip(group).zip(self.offset) {
            *items = (items.checked_next_multiple_of(size))
                .filter(|rounded| rounded.checked_add(offset).is_some())
                .ok_or_else(|| Error::Invalid(format!("{items} work-items are too many")))?;
        }
        Ok(Shape { dimensions: self.dimensions, offset: self.offset, global, group })
    }
}

impl From<usize> for Grid {
    fn from(items: usize) -> Self {
        Self::new(items)
    }
}
