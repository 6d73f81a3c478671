//! Host memory for pieces.

use std::sync::Mutex;
use std::{io, thread};

use memmap2::MmapMut;
use sloth_cpu::PIECE_SIZE;

use crate::worker::STAGED_PIECE_SIZE;

const FAULTING_THREADS: usize = 8;

/// Zeroed, page-aligned room for so many pieces and then their IVs. Huge pages are quicker to pin,
/// to walk through and to free.
pub(crate) fn allocate(pieces: usize) -> io::Result<MmapMut> {
    let mapping = MmapMut::map_anon(pieces * STAGED_PIECE_SIZE)?;
    // Only advice: a kernel without huge pages refuses it.
    #[cfg(target_os = "linux")]
    let _ = mapping.advise(memmap2::Advice::HugePage);
    Ok(mapping)
}

/// The same for several slots, with their pages faulted in. That takes twice as long as pinning
/// them, so a few threads share it.
pub(crate) fn allocate_resident(slots: impl Iterator<Item = usize>) -> Vec<io::Result<MmapMut>> {
    let mut mappings: Vec<_> = slots.map(allocate).collect();
    let (threads, untouched) =
        (mappings.len().min(FAULTING_THREADS), Mutex::new(mappings.iter_mut().flatten()));
    let next = || untouched.lock().ok()?.next();
    let touch = || {
        while let Some(mapping) = next() {
            mapping.iter_mut().step_by(PIECE_SIZE).for_each(|byte| *byte = 0);
        }
    };
    thread::scope(|scope| {
        // A thread that is refused leaves its part to the others.
        (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, touch));
        touch();
    });
    mappings
}
