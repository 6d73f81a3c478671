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
        decode::<Pool>(self, pieces, ivs, layers)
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
    let (unit, groups) = plan(backend, count, T::count());
    let job = Encoding { backend, ivs: ivs.as_chunks().0, layers, unit, failure: Failure::none() };
    job.run::<T>(pieces.as_chunks_mut().0, 0, groups);
    job.failure.piece().map_or(Ok(()), |piece| Err(BatchError::DataBiggerThanPrime { piece }))
}

/// The pieces in an indivisible unit, and the number of groups: as many for each thread as for
/// the others, and otherwise as few as possible.
fn plan(backend: Backend, count: usize, threads: usize) -> (usize, usize) {
    let (unit, most_units) = backend.grouping(count, threads);
    let units = count.div_ceil(unit);
    (unit, units.div_ceil(most_units).next_multiple_of(threads).min(units))
}

/// The pieces in the first `groups / 2` groups, so that groups differ by at most one unit.
fn halve(count: usize, unit: usize, groups: usize) -> usize {
    let units = count.div_ceil(unit);
    (units / groups * (groups / 2) + units % groups / 2) * unit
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
        let (middle, left_groups) = (halve(pieces.len(), self.unit, groups), groups / 2);
        let (left, right) = pieces.split_at_mut(middle);
        let done = T::join(
            || self.run::<T>(left, first, left_groups),
            || self.run::<T>(right, first + middle, groups - left_groups),
        );
        // Decoding is hundreds of times cheaper than encoding, and needs no saved copy.
        match done {
            (true, false) => decode_pieces::<T>(self.backend, left, &ivs[..middle], self.layers),
            (false, true) => decode_pieces::<T>(self.backend, right, &ivs[middle..], self.layers),
            _ => {}
        }
        done == (true, true)
    }
}

pub(crate) fn decode<T: Threads>(
    backend: Backend,
    pieces: &mut [u8],
    ivs: &[u8],
    layers: usize,
) -> Result<(), BatchError> {
    piece_count(pieces, ivs)?;
    decode_pieces::<T>(backend, pieces.as_chunks_mut().0, ivs.as_chunks().0, layers);
    Ok(())
}

fn decode_pieces<T: Threads>(backend: Backend, pieces: &mut [Piece], ivs: &[Block], layers: usize) {
    if is_one_task(pieces.len(), layers) {
        for (piece, iv) in pieces.iter_mut().zip(ivs) {
            backend.decode_piece(piece, iv, layers);
        }
        return;
    }
    let middle = pieces.len() / 2;
    let (left, right) = pieces.split_at_mut(middle);
    T::join(
        || decode_pieces::<T>(backend, left, &ivs[..middle], layers),
        || decode_pieces::<T>(backend, right, &ivs[middle..], layers),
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

#[cfg(test)]
pub(crate) mod tests {
    use super::{Backend, halve, plan};

    fn sizes(count: usize, unit: usize, groups: usize) -> Vec<usize> {
        if groups == 1 {
            return vec![count];
        }
        let middle = halve(count, unit, groups);
        [sizes(middle, unit, groups / 2), sizes(count - middle, unit, groups - groups / 2)].concat()
    }

    fn groups_are_even_and_reach_every_thread(backend: Backend, count: usize, threads: usize) {
        let (unit, groups) = plan(backend, count, threads);
        let sizes = sizes(count, unit, groups);
        let units = || sizes.iter().map(|size| size.div_ceil(unit));
        let (fewest, most) = (units().min().unwrap(), units().max().unwrap());
        assert!(fewest >= 1 && most - fewest <= 1, "{sizes:?}");
        assert!(most <= backend.grouping(count, threads).1, "{sizes:?}");
        assert!(groups.is_multiple_of(threads) || most == 1, "{sizes:?} on {threads} threads");
    }

    pub(crate) fn trial() -> libtest_mimic::Trial {
        libtest_mimic::Trial::test("groups_are_even_and_reach_every_thread", || {
            for (backend, threads) in Backend::available()
                .flat_map(|backend| [1, 2, 3, 7, 16, 192].map(|threads| (backend, threads)))
            {
                (1..1100).for_each(|count| {
                    groups_are_even_and_reach_every_thread(backend, count, threads)
                });
            }
            Ok(())
        })
    }
}
