//! Host threads, and the tasks that they do.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use sloth_cpu::{Backend, BatchError, IV_SIZE, PIECE_SIZE};

use super::copy;
use super::memory::{Checksum, Region, Target};
use super::state::{Locked, Shared};
use crate::ledger::{Lease, Part, Task, TaskResult};

impl Shared {
    pub(super) fn run_host(&self) {
        let mut state = self.lock();
        while !state.is_closing {
            state = match state.schedule.next_task(None) {
                Some(task) => state.run(task),
                None => state.wait_for_task(),
            };
        }
    }
}

impl Locked<'_> {
    /// Does a task with the lock released.
    pub(super) fn run(self, task: Task) -> Self {
        let targets: Vec<_> = task.leases().iter().map(|l| self.jobs[&l.job()].target).collect();
        let staging = match &task {
            Task::Fill(part) | Task::Check { part, .. } => {
                Some(self.slots[&(part.device(), part.staging().0)])
            }
            Task::Encode { .. } | Task::Apply(_) => None,
        };
        let (shared, ledger) = (self.shared, &self.schedule.ledger);
        let has_others = ledger.has_launches() || ledger.job_count() > 1;
        drop(self);
        if has_others {
            // A device's thread or a caller that woke on this core would wait out a time slice.
            std::thread::yield_now();
        }
        let started = Instant::now();
        // SAFETY: the targets are those of the task's jobs and the region that of its slot. The
        // ledger keeps both in place until the task is finished below.
        let work = || unsafe { perform(shared.backend, &task, &targets, staging) };
        // Not `AbortOnPanic`: a task runs users' code, and that guard is blind during another panic.
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| std::process::abort());
        let seconds = started.elapsed().as_secs_f64();
        let mut state = shared.lock();
        state.schedule.finish_task(task, result, seconds);
        state
    }
}

/// # Safety
/// `targets` must be those of the task's leases, and `staging` the memory of its slot.
unsafe fn perform(
    backend: Backend,
    task: &Task,
    targets: &[Target],
    staging: Option<Region>,
) -> TaskResult {
    // SAFETY: the caller's contract, and a lease is the sole right to its pieces.
    let mut leased = task.leases().iter().zip(targets).map(|(l, &t)| unsafe { Pieces::new(l, t) });
    let staged = |part: &Part| {
        let (region, start) = (staging.expect("the task has a slot"), part.staging().1);
        let range = start..start + part.lease().pieces().len();
        // SAFETY: the caller's contract, and a part is the sole right to its place in the slot.
        unsafe { (region.pieces(range.clone()).as_mut(), region.ivs(range).as_mut()) }
    };
    match task {
        Task::Encode { layers, .. } => encode(backend, leased.collect(), *layers),
        Task::Check { part, layers } => {
            check(backend, staged(part).0, leased.next().expect("one lease"), *layers)
        }
        Task::Fill(part) => {
            let (from, (pieces, ivs)) = (leased.next().expect("one lease"), staged(part));
            copy::past_cache(pieces, from.pieces.as_flattened());
            ivs.copy_from_slice(from.ivs.as_flattened());
            TaskResult::Done
        }
        Task::Apply(lease) => {
            let Target::Function(function) = targets[0] else { unreachable!("it has a function") };
            // SAFETY: the caller's contract.
            let function = unsafe { function.as_ref() };
            function(lease.pieces());
            TaskResult::Done
        }
    }
}

/// The memory of a lease.
struct Pieces<'a> {
    pieces: &'a mut [[u8; PIECE_SIZE]],
    ivs: &'a [[u8; IV_SIZE]],
    checksums: Option<(Checksum, &'a mut [u64])>,
}

impl<'a> Pieces<'a> {
    /// # Safety
    /// `target` must be that of the lease's job, and this the only view of the lease.
    unsafe fn new(lease: &'a Lease, target: Target) -> Self {
        let Target::Pieces { region, checksums } = target else { unreachable!("it has pieces") };
        let range = lease.pieces();
        // SAFETY: the caller's contract. Each part is checked to lie within its whole.
        unsafe {
            let checksums = checksums.map(|(checksum, all)| {
                assert!(range.end <= all.len());
                let first = all.cast::<u64>().add(range.start).as_ptr();
                (checksum, std::slice::from_raw_parts_mut(first, range.len()))
            });
            let pieces = region.pieces(range.clone()).as_mut().as_chunks_mut().0;
            Self { pieces, ivs: region.ivs(range).as_ref().as_chunks().0, checksums }
        }
    }

    /// To be called while the encoding is still in the cache.
    fn record_checksum(&mut self, piece: usize) {
        if let Some((checksum, checksums)) = &mut self.checksums {
            checksums[piece] = checksum(&self.pieces[piece]);
        }
    }
}

/// Gathers the pieces, so that small jobs fill the vector lanes together. The two copies cost a
/// hundredth of a layer.
fn encode(backend: Backend, mut leased: Vec<Pieces>, layers: usize) -> TaskResult {
    let pieces: Vec<_> = leased.iter().map(|part| part.pieces.as_flattened()).collect();
    let ivs: Vec<_> = leased.iter().map(|part| part.ivs.as_flattened()).collect();
    let mut gathered = pieces.concat();
    match backend.encode_serial(&mut gathered, &ivs.concat(), layers) {
        Err(BatchError::DataBiggerThanPrime { piece }) => {
            return TaskResult::Unencodable { done: 0, piece };
        }
        other => other.expect("a task has whole pieces"),
    }
    let mut encodings = gathered.as_chunks().0.iter();
    for part in &mut leased {
        for (piece, encoding) in (0..part.pieces.len()).zip(&mut encodings) {
            part.pieces[piece] = *encoding;
            part.record_checksum(piece);
        }
    }
    TaskResult::Done
}

fn check(backend: Backend, staged: &[u8], mut part: Pieces, layers: usize) -> TaskResult {
    for (piece, encoding) in staged.chunks(PIECE_SIZE).enumerate() {
        let (original, iv) = (&mut part.pieces[piece], &part.ivs[piece]);
        let is_right = backend.replace_verified(encoding, original, iv, layers).is_ok();
        // A piece that has no encoding fails the check too, through no fault of the device.
        if !is_right && backend.encode(original, iv, layers).is_err() {
            return TaskResult::Unencodable { done: piece, piece };
        }
        part.record_checksum(piece);
        if !is_right {
            return TaskResult::Wrong { piece };
        }
    }
    TaskResult::Done
}
