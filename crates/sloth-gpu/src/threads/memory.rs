//! Memory that other threads own, and the leases that open it.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::ptr::NonNull;

use memmap2::MmapMut;
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use crate::ledger::SlotLease;
use crate::pages;
use crate::worker::STAGED_PIECE_SIZE;

/// Run on each encoded piece of a stream.
pub(crate) type Checksum = fn(&[u8]) -> u64;
pub(super) type Function<'a> = dyn Fn(Range<usize>) + Sync + 'a;

/// The addresses of pieces and their IVs. The ledger says who may touch which, and when.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pieces: NonNull<u8>,
    ivs: NonNull<u8>,
    count: usize,
}

// SAFETY: these are only addresses, and each use of them is unsafe.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// A caller's batch. Its IVs may only be read.
    pub(super) fn of_batch(pieces: &mut [u8], ivs: &[u8]) -> Self {
        let count = (pieces.len() / PIECE_SIZE).min(ivs.len() / IV_SIZE);
        Self { pieces: NonNull::from(pieces).cast(), ivs: NonNull::from(ivs).cast(), count }
    }

    /// Pieces that are followed by their IVs.
    pub(super) fn of_slot(bytes: &mut [u8]) -> Self {
        let count = bytes.len() / STAGED_PIECE_SIZE;
        let (pieces, ivs) = bytes.split_at_mut(count * PIECE_SIZE);
        Self { pieces: NonNull::from(pieces).cast(), ivs: NonNull::from(ivs).cast(), count }
    }

    pub(super) fn pieces(self, range: Range<usize>) -> NonNull<[u8]> {
        self.part(self.pieces, range, PIECE_SIZE)
    }

    pub(super) fn ivs(self, range: Range<usize>) -> NonNull<[u8]> {
        self.part(self.ivs, range, IV_SIZE)
    }

    fn part(self, base: NonNull<u8>, range: Range<usize>, size: usize) -> NonNull<[u8]> {
        assert!(range.start <= range.end && range.end <= self.count);
        // SAFETY: the offset is within the region.
        NonNull::slice_from_raw_parts(unsafe { base.add(range.start * size) }, range.len() * size)
    }
}

/// What tasks on a job work on. It is valid until the job is removed from the ledger.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    Pieces { region: Region, checksums: Option<(Checksum, NonNull<[u64]>)> },
    Function(NonNull<Function<'static>>),
}

// SAFETY: these are only addresses, and the function is `Sync`.
unsafe impl Send for Target {}

#[derive(Debug)]
pub(super) struct JobMemory {
    pub(super) target: Target,
    /// A stream can be leaked, so its jobs own their memory. A call waits for its job instead.
    pub(super) owned: Option<BufferMemory>,
}

/// Pieces and IVs that only its holder may touch.
#[derive(Debug)]
pub(crate) struct BufferMemory {
    pub(super) region: Region,
    pub(super) capacity: usize,
    pub(super) checksums: Vec<u64>,
    pub(super) owner: Owner,
}

#[derive(Debug)]
pub(super) enum Owner {
    Mapping(#[expect(dead_code, reason = "it is reached through the region")] MmapMut),
    /// A device frees no memory while this is out.
    Slot(SlotLease),
}

impl BufferMemory {
    /// Ordinary memory. Pages that are never touched cost nothing.
    pub(crate) fn new(capacity: usize) -> io::Result<Self> {
        let mut mapping = pages::allocate(capacity)?;
        let region = Region::of_slot(&mut mapping);
        Ok(Self { region, capacity, checksums: Vec::new(), owner: Owner::Mapping(mapping) })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn checksums(&self) -> &[u64] {
        &self.checksums
    }

    pub(crate) fn pieces(&self, count: usize) -> &[u8] {
        // SAFETY: the owner keeps the memory, and a job that could write it would have `self`.
        unsafe { self.region.pieces(0..count).as_ref() }
    }

    /// The first pieces and their IVs.
    pub(crate) fn parts_mut(&mut self, count: usize) -> (&mut [u8], &mut [u8]) {
        // SAFETY: as in `pieces`, and the borrow is exclusive.
        unsafe { (self.region.pieces(0..count).as_mut(), self.region.ivs(0..count).as_mut()) }
    }
}
