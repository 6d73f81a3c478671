//! Which parts of an allocation are taken.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::lock::lock;

#[derive(Debug)]
pub(super) struct Regions<M> {
    pub(super) memory: M,
    pub(super) capacity: usize,
    /// In ascending order.
    taken: Mutex<Vec<Range<usize>>>,
}

/// A claim on part of the memory, given back on drop.
#[derive(Debug)]
pub(super) struct Region<M> {
    regions: Arc<Regions<M>>,
    pub(super) start: usize,
}

impl<M> Regions<M> {
    pub(super) fn new(memory: M, capacity: usize) -> Arc<Self> {
        Arc::new(Self { memory, capacity, taken: Mutex::default() })
    }

    pub(super) fn used(&self) -> usize {
        lock(&self.taken).iter().map(Range::len).sum()
    }

    /// Claims the first gap that holds `size` bytes, or else gives the size of the widest.
    pub(super) fn claim(
        self: &Arc<Self>,
        size: usize,
        alignment: usize,
    ) -> Result<Region<M>, usize> {
        let mut taken = lock(&self.taken);
        let (mut start, mut widest) = (0, 0);
        for index in 0..=taken.len() {
            let next = taken.get(index).cloned().unwrap_or(self.capacity..self.capacity);
            let gap = next.start.saturating_sub(start);
            if gap >= size {
                taken.insert(index, start..start + size);
                return Ok(Region { regions: self.clone(), start });
            }
            widest = widest.max(gap);
            start = next.end.next_multiple_of(alignment);
        }
        Err(widest)
    }
}

impl<M> Drop for Region<M> {
    fn drop(&mut self) {
        lock(&self.regions.taken).retain(|range| range.start != self.start);
    }
}
