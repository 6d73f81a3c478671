//! Encoding without calls: buffers go out empty, and come back encoded in the same order.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::OpenCLEncodeError;
use crate::ledger::{CallerId, Failure, JobId, JobKind};
use crate::policy::{LARGEST_SLOT, OpenStream};
use crate::threads::{BufferMemory, Checksum, Locked, Pipeline};

/// A buffer costs a mapping and a place in the queue however small it is.
const MOST_BUFFERS: usize = 256;

/// A flow of pieces through an encoder, from [`OpenClEncoder::stream`](crate::OpenClEncoder::stream).
///
/// The stream lends a [`Buffer`], you fill and submit it, and it comes back [`Encoded`] and checked,
/// in the order of lending. Lending waits while enough is in flight to keep every worker busy, so
/// memory is bounded however long the stream is. Two buffers may always be out.
///
/// One thread can lend while another receives. A single thread uses [`try_lend`](Self::try_lend),
/// and receives whenever that gives nothing.
#[derive(Debug)]
pub struct Stream<'a> {
    pipeline: &'a Pipeline,
    caller: CallerId,
    layers: usize,
    checksum: Option<Checksum>,
    /// Locked only under the pipeline's lock.
    queue: Mutex<Queue>,
}

#[derive(Debug, Default)]
struct Queue {
    /// The buffers that have yet to be received, oldest first, and the number of the first.
    entries: VecDeque<Entry>,
    first: u64,
    /// Buffers that are out, received ones included, and their capacities.
    buffers: usize,
    pieces: usize,
    /// Ordinary memory to lend again.
    spare: Vec<BufferMemory>,
    received: usize,
    is_closed: bool,
    failure: Option<Failure>,
}

#[derive(Debug)]
enum Entry {
    Lent,
    Skipped,
    /// With its number of pieces.
    Submitted(JobId, usize),
}

/// Room for pieces and their IVs, with unspecified contents. Dropping it skips it.
#[derive(Debug)]
pub struct Buffer<'a> {
    stream: &'a Stream<'a>,
    number: u64,
    capacity: usize,
    /// `None` once it is submitted.
    memory: Option<BufferMemory>,
}

/// A buffer's checked encodings. They count as in flight until this is dropped.
#[derive(Debug)]
pub struct Encoded<'a> {
    stream: &'a Stream<'a>,
    count: usize,
    /// `None` only while it is being dropped.
    memory: Option<BufferMemory>,
}

impl<'a> Stream<'a> {
    /// The most pieces in a buffer.
    pub const MAX_PIECES: usize = LARGEST_SLOT;

    pub(crate) fn new(pipeline: &'a Pipeline, layers: usize) -> Self {
        let mut state = pipeline.lock();
        let caller = state.schedule.ledger.add_caller();
        let open =
            OpenStream { layers, max_delay: None, remaining: usize::MAX, largest_request: 0 };
        state.schedule.streams_mut().insert(caller, open);
        Self { pipeline, caller, layers, checksum: None, queue: Mutex::default() }
    }

    /// Computes [`Encoded::checksums`] in the pass that checks each piece, from the very bytes that
    /// are kept. The function must not use the encoder, and the process aborts if it panics.
    #[must_use]
    pub fn with_checksum(mut self, checksum: fn(&[u8]) -> u64) -> Self {
        self.checksum = Some(checksum);
        self
    }

    /// Keeps in flight only what the workers finish in about this time, or else one task for each
    /// thread. A device that takes longer over a piece adds nothing to that.
    #[must_use]
    pub fn with_max_delay(self, delay: Duration) -> Self {
        self.describe(&mut self.pipeline.lock()).max_delay = Some(delay.as_secs_f64());
        self
    }

    /// Says how much will come, so that drivers start at once if that is worth it, and a short
    /// stream stays on the CPU if that is sooner. Any other amount works too.
    #[must_use]
    pub fn with_expected_pieces(self, pieces: u64) -> Self {
        self.describe(&mut self.pipeline.lock()).remaining =
            pieces.try_into().unwrap_or(usize::MAX);
        self.pipeline.expect_work(pieces as f64 * self.layers as f64);
        self
    }

    /// Waits until there is room, and lends a buffer of at least one piece.
    ///
    /// It holds `most` pieces, or a smaller power of two if that suits the workers better: up to
    /// [`MAX_PIECES`](Self::MAX_PIECES) with a GPU, and only a few on a CPU at many layers.
    ///
    /// # Errors
    /// The stream has failed, or was closed or cancelled; or there is no memory.
    pub fn lend(&self, most: usize) -> Result<Buffer<'_>, OpenCLEncodeError> {
        Ok(self.lend_if_room(most, true)?.expect("it waits for room"))
    }

    /// Like [`lend`](Self::lend), but gives `None` rather than wait.
    pub fn try_lend(&self, most: usize) -> Result<Option<Buffer<'_>>, OpenCLEncodeError> {
        self.lend_if_room(most, false)
    }

    /// Waits for the next buffer's encodings. Gives `None` once the stream is closed and empty.
    ///
    /// # Errors
    /// As [`encode`](crate::OpenClEncoder::encode), with pieces counted from the start of the
    /// stream. Unless it was cancelled, every earlier buffer has been received by then. No later
    /// one will be.
    pub fn receive(&self) -> Result<Option<Encoded<'_>>, OpenCLEncodeError> {
        let mut state = self.pipeline.lock();
        let failure = loop {
            let mut queue = self.queue();
            match (queue.failure, queue.entries.front()) {
                (Some(failure), _) => break failure,
                (_, None) if queue.is_closed => return Ok(None),
                (_, Some(Entry::Skipped)) => {
                    queue.pop();
                    continue;
                }
                (_, Some(&Entry::Submitted(job, count))) => {
                    if let Some((memory, result)) = state.take_result(job) {
                        queue.pop();
                        let Err(mut failure) = result else {
                            queue.received = queue.received.saturating_add(count);
                            return Ok(Some(Encoded { stream: self, count, memory: Some(memory) }));
                        };
                        if let Failure::Unencodable { piece } = &mut failure {
                            *piece = piece.saturating_add(queue.received);
                        }
                        queue.release(&mut state, memory);
                        self.fail(&mut state, &mut queue, failure);
                        continue;
                    }
                }
                (_, None | Some(Entry::Lent)) => {}
            }
            drop(queue);
            state = state.wait(Some(self.caller), None);
        };
        drop(state);
        Err(self.pipeline.error(failure))
    }

    /// Says that no more buffers are wanted. Those that are out are still encoded and received.
    pub fn close(&self) {
        self.change(|_, queue| queue.is_closed = true);
    }

    /// Gives up all work. Lending and receiving then fail, also where they are already waiting.
    pub fn cancel(&self) {
        self.change(|state, queue| self.fail(state, queue, Failure::Cancelled));
    }

    fn lend_if_room(
        &self,
        most: usize,
        waits: bool,
    ) -> Result<Option<Buffer<'_>>, OpenCLEncodeError> {
        let mut state = self.pipeline.lock();
        let open = self.describe(&mut state);
        open.largest_request = open.largest_request.max(most.min(Self::MAX_PIECES));
        let (mut queue, capacity) = loop {
            let queue = self.queue();
            if let Some(failure) = queue.failure.or(queue.is_closed.then_some(Failure::Cancelled)) {
                drop((queue, state));
                return Err(self.pipeline.error(failure));
            }

            let window = state.schedule.view().window(self.caller);
            let capacity = most.clamp(1, state.schedule.workers.buffer_size(window));
            let has_room = queue.pieces + capacity <= window && queue.buffers < MOST_BUFFERS;
            if has_room || queue.buffers < 2 {
                break (queue, capacity);
            } else if !waits {
                return Ok(None);
            }
            drop(queue);
            state = state.wait(Some(self.caller), None);
        };

        // Each buffer uses up a spare one, so memory that no longer suits does not pile up.
        let mut spare = queue.spare.pop();
        let suits =
            |spare: &mut BufferMemory| (capacity..=2 * capacity).contains(&spare.capacity());
        let memory = state.lend_pinned(capacity).or_else(|| spare.take_if(suits));
        queue.buffers += 1;
        queue.pieces += memory.as_ref().map_or(capacity, BufferMemory::capacity);
        let number = queue.first + queue.entries.len() as u64;
        queue.entries.push_back(Entry::Lent);
        // Mapping and unmapping can wait for a thread that is pinning.
        drop((queue, state));
        let memory = memory.map_or_else(|| BufferMemory::new(capacity), Ok).map_err(|error| {
            self.change(|_, queue| {
                queue.set(number, Entry::Skipped);
                queue.buffers -= 1;
                queue.pieces -= capacity;
            });
            OpenCLEncodeError::Memory(error)
        })?;
        Ok(Some(Buffer { stream: self, number, capacity, memory: Some(memory) }))
    }

    fn fail(&self, state: &mut Locked, queue: &mut Queue, failure: Failure) {
        queue.failure.get_or_insert(failure);
        for entry in &queue.entries {
            if let Entry::Submitted(job, _) = *entry {
                state.schedule.ledger.fail(job, Failure::Cancelled);
            }
        }
        state.wake_caller(self.caller);
    }

    /// Changes the queue, and wakes the threads that wait for it.
    fn change(&self, change: impl FnOnce(&mut Locked, &mut Queue)) {
        let mut state = self.pipeline.lock();
        change(&mut state, &mut self.queue());
        state.wake_caller(self.caller);
    }

    /// What the policy knows of it.
    fn describe<'s>(&self, state: &'s mut Locked) -> &'s mut OpenStream {
        state.schedule.streams_mut().get_mut(&self.caller).expect("it is open")
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        self.cancel();
        let (mut state, mut queue) = (self.pipeline.lock(), self.queue());
        while let Some(entry) = queue.entries.front() {
            if let Entry::Submitted(job, _) = *entry {
                let Some((memory, _)) = state.take_result(job) else {
                    state = state.wait(Some(self.caller), None);
                    continue;
                };
                queue.release(&mut state, memory);
            }
            queue.pop();
        }
        state.schedule.streams_mut().remove(&self.caller);
    }
}

impl Queue {
    fn pop(&mut self) {
        self.entries.pop_front();
        self.first += 1;
    }

    fn set(&mut self, number: u64, entry: Entry) {
        self.entries[(number - self.first) as usize] = entry;
    }

    fn release(&mut self, state: &mut Locked, memory: BufferMemory) {
        self.buffers -= 1;
        self.pieces -= memory.capacity();
        self.spare.extend(state.release(memory));
    }
}

impl Buffer<'_> {
    /// The pieces that it has room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The room for the pieces, which starts on a multiple of 4096, and that for their IVs.
    pub fn parts_mut(&mut self) -> (&mut [u8], &mut [u8]) {
        self.memory.as_mut().expect("it is not submitted").parts_mut(self.capacity)
    }

    /// Fills it on the encoder's threads, since one core copies more slowly than a GPU encodes.
    ///
    /// `fill(first_piece, pieces, ivs)` gets consecutive parts of up to 64 pieces, and must not use
    /// the encoder. After a part fails, later ones may be left out.
    ///
    /// # Errors
    /// That of the lowest part that failed. A panic is passed on in the same way.
    pub fn fill_with<E: Send>(
        &mut self,
        fill: impl Fn(usize, &mut [u8], &mut [u8]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let lowest = Mutex::new((usize::MAX, Ok(Ok(()))));
        let lock = || lowest.lock().unwrap_or_else(PoisonError::into_inner);
        let memory = self.memory.as_mut().expect("it is not submitted");
        self.stream.pipeline.fill(memory, self.capacity, |first, pieces, ivs| {
            if first > lock().0 {
                return;
            }
            let result = catch_unwind(AssertUnwindSafe(|| fill(first, pieces, ivs)));
            let mut lowest = lock();
            if !matches!(result, Ok(Ok(()))) && first < lowest.0 {
                *lowest = (first, result);
            }
        });
        let result = std::mem::replace(&mut lock().1, Ok(Ok(())));
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Copies pieces and their IVs to its start, on the encoder's threads, and submits them.
    ///
    /// # Errors
    /// The lengths are wrong; the buffer is then skipped.
    ///
    /// # Panics
    /// If there are more pieces than its capacity.
    pub fn submit_copy(mut self, pieces: &[u8], ivs: &[u8]) -> Result<(), OpenCLEncodeError> {
        let count = sloth_cpu::piece_count(pieces, ivs)?;
        self.require_room(count);
        let memory = self.memory.as_mut().expect("it is not submitted");
        self.stream.pipeline.copy(memory, pieces, ivs);
        self.submit(count);
        Ok(())
    }

    fn require_room(&self, pieces: usize) {
        assert!(
            pieces <= self.capacity,
            "{pieces} pieces do not fit a buffer of {}",
            self.capacity
        );
    }

    /// Hands over the first `pieces` to be encoded, without waiting. Zero skips the buffer.
    ///
    /// # Panics
    /// If `pieces` is more than the capacity.
    pub fn submit(mut self, pieces: usize) {
        self.require_room(pieces);
        let Stream { pipeline, caller, layers, checksum, .. } = *self.stream;
        pipeline.add_work(pieces as f64 * layers as f64);
        self.stream.change(|state, queue| {
            if let Some(memory) = self.memory.take_if(|_| pieces > 0 && queue.failure.is_none()) {
                let open = self.stream.describe(state);
                // A stream that outruns what it said may go on for any time.
                open.remaining = open.remaining.checked_sub(pieces).unwrap_or(usize::MAX);
                let job =
                    state.submit(caller, memory, pieces, JobKind::Encode { layers }, checksum);
                queue.set(self.number, Entry::Submitted(job, pieces));
            }
        });
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take() {
            self.stream.change(|state, queue| {
                queue.set(self.number, Entry::Skipped);
                queue.release(state, memory);
            });
        }
    }
}

impl Encoded<'_> {
    /// The encoded pieces, which start on a multiple of 4096.
    pub fn pieces(&self) -> &[u8] {
        self.memory.as_ref().expect("it is not dropped").pieces(self.count)
    }

    /// One for each piece, or none without [`Stream::with_checksum`].
    pub fn checksums(&self) -> &[u64] {
        self.memory.as_ref().expect("it is not dropped").checksums()
    }
}

impl Drop for Encoded<'_> {
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take() {
            self.stream.change(|state, queue| queue.release(state, memory));
        }
    }
}
