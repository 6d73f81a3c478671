//! An encoder that needs nothing but the CPU.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};

use sloth_cpu::{Backend, BatchError, IV_SIZE, PIECE_SIZE};

use super::{Buffer, EncodeError, Encoded, Encoder, Fill, Stream, StreamOptions};
use crate::error::Error;
use crate::storage::memory::Aligned;
use crate::threads::lock;

const MOST_OUT: usize = 4;
/// Pieces times layers in a buffer: 4 MiB at one layer.
const BUFFER_WORK: usize = 1024;
/// Pieces times layers that the slowest back end encodes in a second on one core.
const SLOWEST_RATE: f64 = 1000.0;

/// Encodes each buffer as one batch on the current rayon pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuEncoder {
    /// The arithmetic.
    pub backend: Backend,
}

impl Encoder for CpuEncoder {
    fn open(&self, options: StreamOptions) -> Box<dyn Stream + '_> {
        let in_time = |delay: std::time::Duration| delay.as_secs_f64() * SLOWEST_RATE;
        let work = options.max_delay.map_or(usize::MAX, |delay| in_time(delay) as usize / MOST_OUT);
        let capacity = (work.min(BUFFER_WORK) / options.layers.max(1)).max(self.backend.lanes());
        let (state, changed) = Default::default();
        Box::new(CpuStream { backend: self.backend, options, capacity, state, changed })
    }
}

struct CpuStream {
    backend: Backend,
    options: StreamOptions,
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Buffers are numbered in the order of lending.
    lent: u64,
    received: u64,
    received_pieces: u64,
    out: usize,
    /// `None` for a buffer that was skipped.
    returned: BTreeMap<u64, Option<Result<Batch, BatchError>>>,
    closed: bool,
    ended: Option<EncodeError>,
}

struct Batch {
    memory: Aligned,
    checksums: Vec<u64>,
}

impl CpuStream {
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }
}

impl Stream for CpuStream {
    fn lend(&self, most: usize) -> Result<Box<dyn Buffer + '_>, EncodeError> {
        let capacity = self.capacity.min(most);
        let memory = Aligned::new(capacity * PIECE_SIZE);
        let memory = Some(memory.map_err(|error| EncodeError::Refused(error.to_string()))?);
        let is_full = |state: &mut State| state.out == MOST_OUT && state.ended.is_none();
        let mut state = self.changed.wait_while(lock(&self.state), is_full).unwrap();
        state.ended.clone().map_or(Ok(()), Err)?;
        let (number, ivs) = (state.lent, vec![0; capacity * IV_SIZE]);
        state.lent += 1;
        state.out += 1;
        Ok(Box::new(CpuBuffer { stream: self, number, memory, ivs, result: None }))
    }

    fn receive(&self) -> Result<Option<Box<dyn Encoded + '_>>, EncodeError> {
        let mut state = lock(&self.state);
        loop {
            state.ended.clone().map_or(Ok(()), Err)?;
            let number = state.received;
            let Some(returned) = state.returned.remove(&number) else {
                if state.closed && number == state.lent {
                    return Ok(None);
                }
                state = self.changed.wait(state).unwrap();
                continue;
            };
            state.received += 1;
            match returned {
                Some(Ok(batch)) => {
                    state.received_pieces += batch.checksums.len() as u64;
                    return Ok(Some(Box::new(CpuEncoded { stream: self, batch })));
                }
                Some(Err(BatchError::DataBiggerThanPrime { piece })) => {
                    let piece = state.received_pieces + piece as u64;
                    state.ended = Some(EncodeError::Unencodable { piece });
                }
                Some(Err(other)) => state.ended = Some(EncodeError::Other(other.to_string())),
                None => state.out -= 1,
            }
            self.changed.notify_all();
        }
    }

    fn close(&self) {
        self.update(|state| state.closed = true);
    }

    fn cancel(&self) {
        self.update(|state| state.ended = Some(EncodeError::Cancelled));
    }
}

struct CpuBuffer<'a> {
    stream: &'a CpuStream,
    number: u64,
    /// Taken by `submit`.
    memory: Option<Aligned>,
    ivs: Vec<u8>,
    result: Option<Result<Batch, BatchError>>,
}

impl Buffer for CpuBuffer<'_> {
    fn parts_mut(&mut self) -> (&mut [u8], &mut [u8]) {
        (self.memory.as_deref_mut().unwrap_or_default(), &mut self.ivs)
    }

    fn fill_with(&mut self, fill: Fill) -> Result<(), Error> {
        let (pieces, ivs) = self.parts_mut();
        fill(0, pieces, ivs)
    }

    fn submit(mut self: Box<Self>, count: usize) {
        let CpuStream { backend, options, .. } = self.stream;
        let Some(mut memory) = self.memory.take().filter(|_| count > 0) else { return };
        let pieces = &mut memory[..count * PIECE_SIZE];
        let encoded = backend.encode_batch(pieces, &self.ivs[..count * IV_SIZE], options.layers);
        let checksums = pieces.chunks(PIECE_SIZE).map(options.checksum).collect();
        self.result = Some(encoded.map(|()| Batch { memory, checksums }));
    }
}

impl Drop for CpuBuffer<'_> {
    fn drop(&mut self) {
        self.stream.update(|state| drop(state.returned.insert(self.number, self.result.take())));
    }
}

struct CpuEncoded<'a> {
    stream: &'a CpuStream,
    batch: Batch,
}

impl Encoded for CpuEncoded<'_> {
    fn pieces(&self) -> &[u8] {
        &self.batch.memory[..self.batch.checksums.len() * PIECE_SIZE]
    }

    fn checksums(&self) -> &[u64] {
        &self.batch.checksums
    }
}

impl Drop for CpuEncoded<'_> {
    fn drop(&mut self) {
        self.stream.update(|state| state.out -= 1);
    }
}
