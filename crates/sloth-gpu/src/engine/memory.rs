//! Runs tasks on memory that other threads own.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use sloth_cpu::{Backend, BatchError, IV_SIZE, PIECE_SIZE, VerifyError};

use crate::schedule::{Outcome, Place, Task, TaskKind};

/// Bytes whose owner keeps them in place, and leaves them alone, while tasks may use them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region(NonNull<[u8]>);

// SAFETY: it is only an address; `perform` states when the bytes may be touched.
unsafe impl Send for Region {}

impl Region {
    pub(super) fn writable(bytes: &mut [u8]) -> Self {
        Self(NonNull::from(bytes))
    }

    pub(super) fn read_only(bytes: &[u8]) -> Self {
        Self(NonNull::from(bytes))
    }

    /// The `items` of `size` bytes each, counted from byte `base`.
    fn part(self, base: usize, items: &Range<usize>, size: usize) -> NonNull<[u8]> {
        assert!(items.start <= items.end && base + items.end * size <= self.0.len());
        // SAFETY: the offset is within the region.
        let start = unsafe { self.0.cast::<u8>().add(base + items.start * size) };
        NonNull::slice_from_raw_parts(start, items.len() * size)
    }
}

/// A caller's buffers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Batch {
    pub(super) pieces: Region,
    pub(super) ivs: Region,
}

/// Does a task. `staging` is the memory of its slot, if it has one.
///
/// # Safety
/// The task must be one that the schedule issued and has not seen finished, and the regions those
/// of its job and slot. The schedule lends a piece or a part of a slot to one task at a time. A
/// call does not return, and a device does not touch or free a slot, while a task is on it.
pub(super) unsafe fn perform(
    backend: Backend,
    task: &Task,
    batch: Batch,
    staging: Option<Region>,
) -> Outcome {
    // SAFETY: the caller's contract.
    let (pieces, ivs) = unsafe {
        let pieces = batch.pieces.part(0, &task.pieces, PIECE_SIZE).as_mut();
        (pieces, batch.ivs.part(0, &task.pieces, IV_SIZE).as_ref())
    };
    let staged = |Place { chunk, .. }: &Place| {
        let staging = staging.expect("a slot with a chunk has memory");
        let part = task.pieces.start - chunk.start..task.pieces.end - chunk.start;
        // SAFETY: the caller's contract. The two parts do not overlap.
        unsafe {
            let ivs = staging.part(chunk.len() * PIECE_SIZE, &part, IV_SIZE).as_mut();
            (staging.part(0, &part, PIECE_SIZE).as_mut(), ivs)
        }
    };
    match &task.kind {
        TaskKind::Encode { .. } => match backend.encode_serial(pieces, ivs, task.layers) {
            Err(BatchError::DataBiggerThanPrime { piece }) => {
                return Outcome::OutOfRange { encoded: 0, piece };
            }
            other => other.expect("a task has whole pieces"),
        },
        TaskKind::Undo => {
            backend.decode_serial(pieces, ivs, task.layers).expect("a task has whole pieces");
        }
        TaskKind::Fill(place) => {
            let (staged_pieces, staged_ivs) = staged(place);
            super::stream::copy(staged_pieces, pieces);
            staged_ivs.copy_from_slice(ivs);
        }
        TaskKind::Check(place) => {
            match backend.replace_verified(staged(place).0, pieces, ivs, task.layers) {
                Err(VerifyError::Mismatch { piece }) => {
                    return diagnose(backend, pieces, ivs, task.layers, piece);
                }
                other => other.expect("a task has whole pieces"),
            }
        }
    }
    Outcome::Done
}

/// A piece that has no encoding fails the check too, through no fault of the device.
fn diagnose(backend: Backend, pieces: &[u8], ivs: &[u8], layers: usize, piece: usize) -> Outcome {
    let mut copy = pieces.as_chunks::<PIECE_SIZE>().0[piece];
    match backend.encode(&mut copy, &ivs.as_chunks::<IV_SIZE>().0[piece], layers) {
        Ok(()) => Outcome::Wrong { encoded: piece },
        Err(_) => Outcome::OutOfRange { encoded: piece, piece },
    }
}
