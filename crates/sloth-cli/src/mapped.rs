//! Writing a file in memory-backed storage from many cores.
//!
//! Linux lets one thread at a time write a file, so `pwrite` stops at what one core can copy.
//! Page faults take no such turn. They cost a core three times as much, so they are only for
//! the threads that would otherwise queue.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{io, iter};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use rayon::prelude::*;

/// Mapping stops every other thread's faults, so it is done seldom.
const SEGMENT: u64 = 1 << 30;
const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
/// A smaller write comes from a pipeline that one writing core keeps up with.
const SHARE_FROM: usize = 48 << 20;
const SHARE: usize = 1 << 20;
/// More only spin on the lock of the file's page tree, on cores that the encoder needs.
const WRITERS: usize = 8;
/// One thread in `pwrite`, and one ready to follow it.
const QUEUE: usize = 2;

pub(crate) struct MappedFile {
    pub(crate) file: File,
    /// Threads in `pwrite`.
    queued: AtomicUsize,
    /// The latest two segments, by their offsets.
    segments: Mutex<VecDeque<(u64, Arc<MmapRaw>)>>,
}

impl MappedFile {
    /// Not on a disk, which is slower than one core and is best written in order.
    pub(crate) fn suits(file: &File) -> bool {
        rustix::fs::fstatfs(file).is_ok_and(|fs| fs.f_type == TMPFS_MAGIC)
    }

    pub(crate) fn new(file: File) -> Self {
        Self { file, queued: AtomicUsize::new(0), segments: Mutex::default() }
    }

    pub(crate) fn write_at(&self, mut offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        let size: usize = parts.iter().map(|part| part.len()).sum();
        let mut shares = parts.iter().flat_map(|part| part.chunks(SHARE)).map(move |share| {
            offset += share.len() as u64;
            (offset - share.len() as u64, share)
        });
        let write = |(offset, share)| self.write_share(offset, share);
        if size < SHARE_FROM {
            return shares.try_for_each(write);
        }
        let shares = Mutex::new(shares);
        let claim = || shares.lock().unwrap().next();
        (0..WRITERS).into_par_iter().try_for_each(|_| iter::from_fn(claim).try_for_each(write))
    }

    fn write_share(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let join = |queued| (queued < QUEUE).then_some(queued + 1);
        if self.queued.fetch_update(Relaxed, Relaxed, join).is_ok() {
            let written = self.file.write_all_at(bytes, offset);
            self.queued.fetch_sub(1, Relaxed);
            return written;
        }
        // `pwrite` works where mapping cannot, or else gives the true cause.
        self.copy_in(offset, bytes).or_else(|_| self.file.write_all_at(bytes, offset))
    }

    fn copy_in(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let within = offset % SEGMENT;
        let (here, beyond) = bytes.split_at(bytes.len().min((SEGMENT - within) as usize));
        let (map, start) = (self.segment(offset - within)?, within as usize);
        // A store into a page that the file system has no room for would be SIGBUS.
        map.advise_range(Advice::PopulateWrite, start, here.len())?;
        // SAFETY: `start + here.len()` is at most `SEGMENT`, the length of the mapping, which
        // `map` keeps alive. No reference into it exists, and threads write separate ranges.
        unsafe { map.as_mut_ptr().add(start).copy_from_nonoverlapping(here.as_ptr(), here.len()) };
        // SAFETY: the mapping is shared, so its bytes stay in the file. They only stop counting
        // as this process's memory.
        unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, here.len()) }?;
        if beyond.is_empty() { Ok(()) } else { self.copy_in(offset + here.len() as u64, beyond) }
    }

    fn segment(&self, offset: u64) -> io::Result<Arc<MmapRaw>> {
        let mut segments = self.segments.lock().unwrap();
        if let Some((_, map)) = segments.iter().find(|(start, _)| *start == offset) {
            return Ok(Arc::clone(map));
        }
        // Unlike setting the length, this cannot cut off what another thread has just written.
        let last_byte = offset + SEGMENT - 1;
        rustix::fs::fallocate(&self.file, rustix::fs::FallocateFlags::empty(), last_byte, 1)?;
        let map =
            Arc::new(MmapOptions::new().offset(offset).len(SEGMENT as usize).map_raw(&self.file)?);
        segments.push_front((offset, Arc::clone(&map)));
        segments.truncate(2);
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_memory() -> MappedFile {
        let file = tempfile::tempfile_in("/dev/shm").unwrap();
        assert!(MappedFile::suits(&file));
        MappedFile::new(file)
    }

    fn read(mapped: &MappedFile, offset: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        mapped.file.read_exact_at(&mut bytes, offset).unwrap();
        bytes
    }

    #[test]
    fn copies_land_across_segments_in_any_order() {
        let (mapped, bytes) = (in_memory(), (0..=250).cycle().take(20_000).collect::<Vec<u8>>());
        let offsets = [3 * SEGMENT - 8192, 4096, SEGMENT - 1];
        offsets.iter().for_each(|&offset| mapped.copy_in(offset, &bytes).unwrap());
        assert!(offsets.iter().all(|&offset| read(&mapped, offset, bytes.len()) == bytes));
    }

    #[test]
    fn parts_are_joined_whichever_way_they_go() {
        let mut bytes = vec![0; SHARE_FROM + 5];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for queued in [0, QUEUE] {
            let mapped = MappedFile { queued: queued.into(), ..in_memory() };
            mapped.write_at(4096, &[&bytes[..4096], &[], &bytes[4096..]]).unwrap();
            assert!(read(&mapped, 4096, bytes.len()) == bytes);
        }
    }
}
