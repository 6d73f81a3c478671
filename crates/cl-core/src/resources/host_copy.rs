//! The copy that a write makes of its data.
#![allow(unsafe_code)]

use super::memory::ask_for_huge_pages;
use super::staging::Block;
use crate::Context;

/// Smaller writes are as fast from the heap, and thousands of them may be pending.
const SMALLEST_STAGED: usize = 64 << 10;

#[derive(Debug)]
pub(super) enum HostCopy {
    Staged(Block),
    Heap(Vec<u8>),
}

impl HostCopy {
    pub(super) fn of(bytes: &[u8], context: &Context) -> Self {
        let block =
            if bytes.len() < SMALLEST_STAGED { None } else { Block::take(context, bytes.len()) };
        let Some(block) = block else {
            let mut copy = Vec::with_capacity(bytes.len());
            ask_for_huge_pages(copy.spare_capacity_mut());
            copy.extend_from_slice(bytes);
            return Self::Heap(copy);
        };
        // SAFETY: the block has that length, and is ours alone.
        unsafe { block.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Self::Staged(block)
    }

    pub(super) fn as_ptr(&self) -> *const u8 {
        match self {
            Self::Staged(block) => block.as_ptr(),
            Self::Heap(bytes) => bytes.as_ptr(),
        }
    }
}
