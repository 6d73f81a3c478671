//! Filling a stream's buffers, and jobs that own them.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use rangemap::RangeSet;
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use super::copy;
use super::memory::{BufferMemory, Checksum, JobMemory, Owner, Target};
use super::state::{Shared, State};
use crate::ledger::{CallerId, Failure, JobId, JobKind};

impl Shared {
    /// Copies whole pieces and their IVs to a buffer's start, on the host threads.
    pub(crate) fn copy(&self, buffer: &mut BufferMemory, pieces: &[u8], ivs: &[u8]) {
        self.fill(buffer, ivs.len() / IV_SIZE, |first, to, to_ivs| {
            copy::past_cache(to, &pieces[first * PIECE_SIZE..][..to.len()]);
            to_ivs.copy_from_slice(&ivs[first * IV_SIZE..][..to_ivs.len()]);
        });
    }

    /// Runs `fill(first_piece, pieces, ivs)` over the first pieces, on the host threads.
    pub(crate) fn fill(
        &self,
        buffer: &mut BufferMemory,
        count: usize,
        fill: impl Fn(usize, &mut [u8], &mut [u8]) + Sync,
    ) {
        let region = buffer.region;
        self.apply(RangeSet::from_iter((count > 0).then_some(0..count)), 1, &|range| {
            // SAFETY: `buffer` is borrowed until all runs have ended, and no two get the same piece.
            let (pieces, ivs) = unsafe {
                (region.pieces(range.clone()).as_mut(), region.ivs(range.clone()).as_mut())
            };
            fill(range.start, pieces, ivs);
        });
    }
}

impl State {
    /// A device's pinned memory for so many pieces, if any is free.
    pub(crate) fn lend_pinned(&mut self, pieces: usize) -> Option<BufferMemory> {
        let lease = self.schedule.lend_slot(pieces)?;
        let (region, capacity) = (self.slot_region(&lease), lease.capacity());
        Some(BufferMemory { region, capacity, checksums: Vec::new(), owner: Owner::Slot(lease) })
    }

    /// Gives pinned memory back to its device, and any other back to the caller.
    pub(crate) fn release(&mut self, memory: BufferMemory) -> Option<BufferMemory> {
        let Owner::Slot(lease) = memory.owner else { return Some(memory) };
        self.schedule.ledger.return_slot(lease);
        None
    }

    /// Starts encoding the first `count` pieces, which is at least one.
    pub(crate) fn submit(
        &mut self,
        caller: CallerId,
        mut memory: BufferMemory,
        count: usize,
        kind: JobKind,
        checksum: Option<Checksum>,
    ) -> JobId {
        let slot = if let Owner::Slot(lease) = &memory.owner { Some(lease) } else { None };
        let pieces = RangeSet::from_iter(Some(0..count));
        let id = self.schedule.ledger.submit(caller, kind, pieces, slot);
        memory.checksums.resize(checksum.map_or(0, |_| count), 0);
        let checksums = checksum.map(|checksum| (checksum, NonNull::from(&mut *memory.checksums)));
        let target = Target::Pieces { region: memory.region, checksums };
        self.jobs.insert(id, JobMemory { target, owned: Some(memory) });
        id
    }

    /// Ends a job from [`Self::submit`], if it has a result.
    pub(crate) fn take_result(&mut self, id: JobId) -> Option<(BufferMemory, Result<(), Failure>)> {
        let result = self.schedule.ledger.job(id).result()?;
        self.schedule.ledger.remove(id);
        Some((self.jobs.remove(&id).and_then(|job| job.owned).expect("a stream's job"), result))
    }
}
