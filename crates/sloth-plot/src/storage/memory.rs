//! Memory that a disk can transfer to and from directly.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::error::{Error, Result};

/// Direct transfers need addresses, offsets and sizes that are multiples of the sector size.
pub(crate) const ALIGNMENT: usize = 4096;

/// Zeroed and aligned bytes. Pages that are never touched cost nothing.
pub(crate) struct Aligned(MmapMut);

impl Aligned {
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        MmapMut::map_anon(bytes).map(Self).map_err(|cause| Error::Memory { bytes, cause })
    }
}

impl Deref for Aligned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// One aligned page, too small to be worth a mapping.
#[repr(align(4096))]
pub(crate) struct AlignedPage(pub(crate) [u8; ALIGNMENT]);

pub(crate) fn is_aligned(bytes: &[u8]) -> bool {
    bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) && bytes.len().is_multiple_of(ALIGNMENT)
}
