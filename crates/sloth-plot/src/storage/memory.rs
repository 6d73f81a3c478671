//! Memory that a disk can transfer to and from directly.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::sys;
use crate::error::{Error, Result};

/// Direct transfers need addresses, offsets and sizes that are multiples of the sector size.
pub(crate) const ALIGNMENT: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// Zeroed and aligned bytes. Pages that are never touched cost nothing.
pub(crate) struct Aligned {
    memory: MmapMut,
    size: usize,
}

impl Aligned {
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        Self::map(bytes).map_err(|cause| Error::Memory { bytes, cause })
    }

    /// Large buffers get huge pages. A disk then takes one as a single segment, not as hundreds.
    pub(super) fn map(size: usize) -> io::Result<Self> {
        if size < HUGE_PAGE / 2 {
            return Ok(Self { memory: MmapMut::map_anon(size)?, size });
        }
        let memory = MmapMut::map_anon(size.next_multiple_of(HUGE_PAGE))?;
        sys::prefer_huge_pages(&memory);
        Ok(Self { memory, size })
    }
}

impl Deref for Aligned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[..self.size]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[..self.size]
    }
}

/// One aligned page, too small to be worth a mapping.
#[repr(align(4096))]
pub(crate) struct AlignedPage(pub(crate) [u8; ALIGNMENT]);

pub(crate) fn is_aligned(bytes: &[u8]) -> bool {
    bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) && bytes.len().is_multiple_of(ALIGNMENT)
}
