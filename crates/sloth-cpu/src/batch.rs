//! Divides batches among lanes and threads by halving, which needs no allocation.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::shape::{pair_count, piece_count};
use crate::{Backend, BatchError, Block, Piece, VerifyError};

/// Layers of pieces that one task decodes: 10 µs or more, enough to repay waking a thread.
const DECODE_GRAIN: usize = 64;

impl Backend {
    /// [`encode_batch`](crate::encode_batch) on this back end.
    pub fn encode_batch(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        encode::<Pool>(self, pieces, ivs, layers)
    }

    /// [`decode_batch`](crate::decode_batch) on this back end.
    pub fn decode_batch(
        self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), BatchError> {
        piece_count(pieces, ivs)?;
        decode::<Pool>(self, pieces.as_chunks_mut().0, ivs.as_chunks().0, layers);
        Ok(())
    }

    /// [`verify_batch`](crate::verify_batch) on this back end.
    pub fn verify_batch(
        self,
        encodings: &[u8],
        originals: &[u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), VerifyError> {
        verify::<Pool>(self, encodings, originals, ivs, layers)
    }
}

/// Where the two halves of a job run.
pub(crate) trait Threads {
    fn count() -> usize;

    fn join<R: Send>(left: impl FnOnce() -> R + Send, right: impl FnOnce() -> R + Send) -> (R, R);
}

pub(crate) struct OneThread;

impl Threads for OneThread {
    fn count() -> usize {
        1
    }

    fn join<R: Send>(left: impl FnOnce() -> R + Send, right: impl FnOnce() -> R + Send) -> (R, R) {
        (left(), right())
    }
}

#[cfg(not(feature = "std"))]
type Pool = OneThread;

#[cfg(feature = "std")]
struct Pool;

#[cfg(feature = "std")]
impl Threads for Pool {
    fn count() -> usize {
        rayon::current_num_threads()
    }

    fn join<R: Send>(left: impl FnOnce() -> R + Send, right: impl FnOnce() -> R + Send) -> (R, R) {
        rayon::join(left, right)
    }
}

/// The lowest piece known to fail. Work on later pieces cannot change the outcome, and is skipped.
struct Failure(AtomicUsize);

impl Failure {
    fn none() -> Self {
        Self(AtomicUsize::new(usize::MAX))
    }

    fn is_before(&self, piece: usize) -> bool {
        self.0.load(Relaxed) < piece
    }

    fn record(&self, piece: usize) {
        self.0.fetch_min(piece, Relaxed);
    }

    fn piece(self) -> Option<usize> {
        Some(self.0.into_inner()).filter(|&piece| piece != usize::MAX)
    }
}

pub(crate) fn encode<T: Threads>(
    backend: Backend,
    pieces: &mut [u8],
    ivs: &[u8],
    layers: usize,
) -> Result<(), BatchError> {
    let count = piece_count(pieces, ivs)?;
    if count == 0 || layers == 0 {
        return Ok(());
    }
    // Every thread gets as many groups as the others, and groups differ by at most one unit.
    let threads = T::count();
    let (unit, most_units) = backend.grouping(count, threads);
    let units = count.div_ceil(unit);
    let groups = units.div_ceil(most_units).next_multiple_of(threads).min(units);

    let job = Encoding { backend, ivs: ivs.as_chunks().0, layers, unit, failure: Failure::none() };
    job.run::<T>(pieces.as_chunks_mut().0, 0, groups);
    job.failure.piece().map_or(Ok(()), |piece| Err(BatchError::DataBiggerThanPrime { piece }))
}

struct Encoding<'a> {
    backend: Backend,
    ivs: &'a [Block],
    layers: usize,
    unit: usize,
    failure: Failure,
}

impl Encoding<'_> {
    /// Encodes all of `pieces`, which begin at piece `first`, or else none and returns false.
    fn run<T: Threads>(&self, pieces: &mut [Piece], first: usize, groups: usize) -> bool {
        if self.failure.is_before(first) {
            return false;
        }
        let ivs = &self.ivs[first..][..pieces.len()];
        if groups == 1 {
            let outcome = self.backend.encode_group(pieces, ivs, self.layers);
            return outcome.map_err(|piece| self.failure.record(first + piece)).is_ok();
        }
        let (units, left_groups) = (pieces.len().div_ceil(self.unit), groups / 2);
        let middle = (units / groups * left_groups + units % groups / 2) * self.unit;
        let (left, right) = pieces.split_at_mut(middle);
        let done = T::join(
            || self.run::<T>(left, first, left_groups),
            || self.run::<T>(right, first + middle, groups - left_groups),
        );
        // Decoding is hundreds of times cheaper than encoding, and needs no saved copy.
        match done {
            (true, false) => decode::<T>(self.backend, left, &ivs[..middle], self.layers),
            (false, true) => decode::<T>(self.backend, right, &ivs[middle..], self.layers),
            _ => {}
        }
        done == (true, true)
    }
}

pub(crate) fn decode<T: Threads>(
    backend: Backend,
    pieces: &mut [Piece],
    ivs: &[Block],
    layers: usize,
) {
    if is_one_task(pieces.len(), layers) {
        for (piece, iv) in pieces.iter_mut().zip(ivs) {
            backend.decode_piece(piece, iv, layers);
        }
        return;
    }
    let middle = pieces.len() / 2;
    let (left, right) = pieces.split_at_mut(middle);
    T::join(
        || decode::<T>(backend, left, &ivs[..middle], layers),
        || decode::<T>(backend, right, &ivs[middle..], layers),
    );
}

pub(crate) fn verify<T: Threads>(
    backend: Backend,
    encodings: &[u8],
    originals: &[u8],
    ivs: &[u8],
    layers: usize,
) -> Result<(), VerifyError> {
    let count = pair_count(encodings, originals, ivs)?;
    let (encodings, originals, ivs) =
        (encodings.as_chunks().0, originals.as_chunks().0, ivs.as_chunks().0);
    let matches = |i: usize| backend.verify_piece(&encodings[i], &originals[i], &ivs[i], layers);
    let failure = Failure::none();
    find_mismatch::<T>(0..count, layers, &matches, &failure);
    failure.piece().map_or(Ok(()), |piece| Err(VerifyError::Mismatch { piece }))
}

fn find_mismatch<T: Threads>(
    mut pieces: Range<usize>,
    layers: usize,
    matches: &(impl Fn(usize) -> bool + Sync),
    failure: &Failure,
) {
    if failure.is_before(pieces.start) {
        return;
    }
    if is_one_task(pieces.len(), layers) {
        if let Some(piece) = pieces.find(|&piece| !matches(piece)) {
            failure.record(piece);
        }
        return;
    }
    let middle = pieces.start.midpoint(pieces.end);
    T::join(
        || find_mismatch::<T>(pieces.start..middle, layers, matches, failure),
        || find_mismatch::<T>(middle..pieces.end, layers, matches, failure),
    );
}

fn is_one_task(count: usize, layers: usize) -> bool {
    count <= 1 || count.saturating_mul(layers.max(1)) <= DECODE_GRAIN
}
