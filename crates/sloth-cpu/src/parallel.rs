//! Batch calls, as serial calls on parts of the batch that threads take in order.

use std::ops::Range;
use std::sync::Mutex;

use crate::backend::Backend;
use crate::piece::{Block, Piece};
use crate::plan::Plan;
use crate::{pool, serial};

/// What one more thread must save. On Zen 5 it begins 15 to 45 µs after it is woken.
const WAKE_MICROSECONDS: usize = 50;

/// The least decoding in a part: much more than taking it costs.
const PART_NANOSECONDS: usize = 5_000;

/// A thread's share of a large batch is decoded in this many parts, so that all end together.
const PARTS_A_THREAD: usize = 64;

/// As [`serial::encode`].
pub(crate) fn encode(
    backend: Backend,
    pieces: &mut [Piece],
    ivs: &[Block],
    layers: usize,
) -> Result<(), usize> {
    let threads = encoding_threads(backend, pieces.len(), layers);
    if threads == 1 {
        return serial::encode(backend, pieces, ivs, layers);
    }
    let (count, mut rest) = (pieces.len(), &mut *pieces);
    let progress = for_each_part(
        count,
        threads,
        |pieces, threads| Plan::for_encoding(backend, pieces, threads),
        |part| rest.split_off_mut(..part.len()).expect("parts lie in the batch"),
        |part, pieces| serial::encode(backend, pieces, &ivs[part], layers),
    );
    let Some(lowest) = progress.failures.first() else { return Ok(()) };
    // The parts that failed are unchanged.
    for encoded in progress.succeeded() {
        decode(backend, &mut pieces[encoded.clone()], &ivs[encoded], layers);
    }
    Err(lowest.piece)
}

/// As [`serial::decode`].
pub(crate) fn decode(backend: Backend, mut pieces: &mut [Piece], ivs: &[Block], layers: usize) {
    let cost = DecodeCost::new(backend, layers);
    let threads = cost.threads(pieces.len());
    if threads == 1 {
        return serial::decode(backend, pieces, ivs, layers);
    }
    for_each_part(
        pieces.len(),
        threads,
        |pieces, _| cost.plan(pieces, threads),
        |part| pieces.split_off_mut(..part.len()).expect("parts lie in the batch"),
        |part, pieces| {
            serial::decode(backend, pieces, &ivs[part], layers);
            Ok(())
        },
    );
}

/// As [`serial::verify`].
pub(crate) fn verify(
    backend: Backend,
    encodings: &[Piece],
    originals: &[Piece],
    ivs: &[Block],
    layers: usize,
) -> Result<(), usize> {
    let cost = DecodeCost::new(backend, layers.max(1));
    let threads = cost.threads(encodings.len());
    if threads == 1 {
        return serial::verify(backend, encodings, originals, ivs, layers);
    }
    let progress = for_each_part(
        encodings.len(),
        threads,
        |pieces, _| cost.plan(pieces, threads),
        |part| (&encodings[part.clone()], &originals[part]),
        |part, (encodings, originals)| {
            serial::verify(backend, encodings, originals, &ivs[part], layers)
        },
    );
    progress.failures.first().map_or(Ok(()), |lowest| Err(lowest.piece))
}

/// The whole pool, or one thread where that ends as soon. One vector takes almost as long as two,
/// because each waits for its own carries.
fn encoding_threads(backend: Backend, count: usize, layers: usize) -> usize {
    let microseconds = |count: usize| {
        let groups = Plan::for_encoding(backend, 0..count, 1);
        let layer: u64 = groups.map(|group| backend.encode_microseconds(group.len())).sum();
        layer.saturating_mul(layers as u64)
    };
    let threads = threads_up_to(count);
    let saved = microseconds(count).saturating_sub(microseconds(count.div_ceil(threads)));
    if saved > WAKE_MICROSECONDS as u64 { threads } else { 1 }
}

/// Does not start rayon's global pool for the sake of one thread.
fn threads_up_to(most: usize) -> usize {
    if most <= 1 { 1 } else { most.min(rayon::current_num_threads()) }
}

/// The time that a piece takes to decode or verify.
#[derive(Clone, Copy)]
struct DecodeCost {
    nanoseconds: usize,
}

impl DecodeCost {
    fn new(backend: Backend, layers: usize) -> Self {
        Self { nanoseconds: backend.decode_nanoseconds().saturating_mul(layers) }
    }

    fn threads(self, count: usize) -> usize {
        threads_up_to(
            count.min(count.saturating_mul(self.nanoseconds) / (1000 * WAKE_MICROSECONDS)),
        )
    }

    /// Small parts waste nothing here, so the plan does not depend on the threads that came.
    fn plan(self, pieces: Range<usize>, threads: usize) -> Plan {
        let parts = pieces.len().saturating_mul(self.nanoseconds) / PART_NANOSECONDS;
        Plan::new(pieces, 1, parts.clamp(1, threads * PARTS_A_THREAD))
    }
}

/// How far a batch got.
#[derive(Default)]
struct Progress {
    /// The pieces before this one were in parts that a thread took.
    taken: usize,
    /// In order. A failure stops the taking of parts, so there is at most one for each thread.
    failures: Vec<Failure>,
}

impl Progress {
    /// The pieces before, between and after the parts that failed.
    fn succeeded(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.failures.iter().map(|failure| failure.part.end));
        let ends = self.failures.iter().map(|failure| failure.part.start).chain([self.taken]);
        starts.zip(ends).map(|(start, end)| start..end)
    }
}

struct Failure {
    part: Range<usize>,
    /// Counted from the start of the batch.
    piece: usize,
}

struct Queue<Split> {
    plan: Plan,
    split: Split,
    /// The threads that the plan was made for, and those that have begun.
    planned: usize,
    arrived: usize,
    progress: Progress,
}

/// Cuts `count` pieces by `plan`. For each part, `split` gives its memory, in order, and some
/// thread calls `work`, whose error is a piece of that part.
fn for_each_part<Memory>(
    count: usize,
    threads: usize,
    plan: impl Fn(Range<usize>, usize) -> Plan + Sync,
    split: impl FnMut(Range<usize>) -> Memory + Send,
    work: impl Fn(Range<usize>, Memory) -> Result<(), usize> + Sync,
) -> Progress {
    let first_plan = plan(0..count, threads);
    let planned = threads.min(first_plan.len());
    let progress = Progress::default();
    let shared = Mutex::new(Queue { plan: first_plan, split, planned, arrived: 0, progress });
    let lock = || shared.lock().expect("no thread panics with the queue");
    pool::run(planned, &|| {
        let mut queue = lock();
        queue.arrived += 1;
        while queue.progress.failures.is_empty()
            && let Some(part) = queue.plan.next()
        {
            queue.progress.taken = part.end;
            let memory = (queue.split)(part.clone());
            drop(queue);
            let result = work(part.clone(), memory);
            queue = lock();
            if let Err(piece) = result {
                queue.progress.failures.push(Failure { piece: part.start + piece, part });
            }
            // Threads that are still missing are busy, and small parts would waste lanes.
            if queue.arrived < queue.planned {
                queue.planned = queue.arrived;
                queue.plan = plan(queue.plan.remaining(), queue.planned);
            }
        }
    });
    let mut progress = std::mem::take(&mut lock().progress);
    progress.failures.sort_unstable_by_key(|failure| failure.piece);
    progress
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn in_pool<T: Send>(threads: usize, run: impl FnOnce() -> T + Send) -> T {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(run)
    }

    #[test]
    fn only_work_that_repays_waking_threads_gets_them() {
        for backend in Backend::available() {
            in_pool(4, || {
                let decoding = |count, layers| DecodeCost::new(backend, layers).threads(count);
                assert_eq!([decoding(0, 1), decoding(100, 1), decoding(1, 10_000)], [1; 3]);
                assert_eq!([decoding(2000, 1), decoding(4, usize::MAX)], [4; 2]);

                let encoding = |count, layers| encoding_threads(backend, count, layers);
                assert_eq!([encoding(0, 1), encoding(1, 1), encoding(1000, 0)], [1; 3]);
                assert_eq!([encoding(4, 1), encoding(16, 8), encoding(1000, 1)], [4; 3]);
                assert_eq!(encoding(16, 1) == 1, backend.name() == "ifma", "{backend}");
            });
        }
    }

    #[test]
    fn the_shares_of_threads_that_never_came_are_joined() {
        let parts = Mutex::new(Vec::new());
        let record = |part, ()| {
            parts.lock().unwrap().push(part);
            Ok(())
        };
        let plan = |pieces, threads| Plan::new(pieces, 1, threads);
        in_pool(1, || for_each_part(64, 16, plan, |_| (), record));
        assert_eq!(parts.into_inner().unwrap(), [0..4, 4..64]);
    }

    #[test]
    fn failures_stop_later_parts_and_are_listed_in_order() {
        // The parts from 10, 30 and 40 hold up one thread each, and then fail together.
        let barrier = Barrier::new(3);
        let work = |part: Range<usize>, ()| {
            if [0, 20].contains(&part.start) {
                return Ok(());
            }
            barrier.wait();
            Err(7)
        };
        let plan = |pieces: Range<usize>, _| Plan::new(pieces.clone(), 10, pieces.len());
        let progress = in_pool(3, || for_each_part(100, 3, plan, |_| (), work));
        let pieces: Vec<_> = progress.failures.iter().map(|failure| failure.piece).collect();
        assert_eq!(pieces, [17, 37, 47]);
        assert!(progress.succeeded().flatten().eq((0..10).chain(20..30)));
    }
}
