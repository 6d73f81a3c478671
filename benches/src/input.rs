//! Random pieces in ordinary memory, and timed calls on them whose outputs are checked.

use std::cell::RefCell;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use crate::race::Sample;

/// The bytes that one thread fills or copies at a time.
pub(crate) const CHUNK: usize = 1 << 20;

pub(crate) struct Input {
    originals: Vec<u8>,
    ivs: Vec<u8>,
    work: RefCell<Vec<u8>>,
}

impl Input {
    pub(crate) fn new(pieces: usize) -> Self {
        let random = |stream: usize, len| {
            let mut bytes = vec![0; len];
            let chunks = bytes.par_chunks_mut(CHUNK).enumerate();
            chunks.for_each(|(index, chunk)| fill(chunk, 3 * index + stream));
            bytes
        };
        // The work buffer is filled too, so that its pages count before any measurement.
        let len = pieces * PIECE_SIZE;
        Self {
            originals: random(0, len),
            ivs: random(1, pieces * IV_SIZE),
            work: random(2, len).into(),
        }
    }

    /// Times `encode(pieces, ivs)` on a fresh copy of the first pieces.
    pub(crate) fn encode(
        &self,
        pieces: usize,
        layers: usize,
        encode: impl FnOnce(&mut [u8], &[u8]) -> Result<()>,
    ) -> Result<Sample> {
        self.with_copy(pieces, |work, originals, ivs| {
            let sample = time(|| encode(work, ivs))?;
            sloth_cpu::verify_batch(work, originals, ivs, layers).context("a wrong encoding")?;
            Ok(sample)
        })
    }

    /// Runs `encode(pieces, ivs)`, which encodes a fresh copy of the first pieces so many times
    /// over, and checks the result.
    pub(crate) fn encode_repeatedly<T>(
        &self,
        pieces: usize,
        times: usize,
        encode: impl FnOnce(&mut [u8], &[u8]) -> Result<T>,
    ) -> Result<T> {
        self.with_copy(pieces, |work, originals, ivs| {
            let result = encode(work, ivs)?;
            (1..times).try_for_each(|_| sloth_cpu::decode_batch(work, ivs, 1))?;
            sloth_cpu::verify_batch(work, originals, ivs, 1).context("a wrong encoding")?;
            Ok(result)
        })
    }

    /// The first pieces with one layer, for `decode` and `verify`.
    pub(crate) fn encoded(&self, pieces: usize) -> Result<Vec<u8>> {
        self.with_copy(pieces, |work, _, ivs| {
            sloth_cpu::encode_batch(work, ivs, 1)?;
            Ok(work.to_vec())
        })
    }

    /// Times `decode(pieces, ivs)` on a fresh copy of `encoded`.
    pub(crate) fn decode(
        &self,
        encoded: &[u8],
        decode: impl FnOnce(&mut [u8], &[u8]) -> Result<()>,
    ) -> Result<Sample> {
        let (originals, ivs) = self.first(encoded.len() / PIECE_SIZE);
        let work = &mut self.work.borrow_mut()[..encoded.len()];
        copy(work, encoded);
        let sample = time(|| decode(work, ivs))?;
        ensure!(work == originals, "a wrong decoding");
        Ok(sample)
    }

    /// Times `verify(encodings, originals, ivs)`.
    pub(crate) fn verify(
        &self,
        encoded: &[u8],
        verify: impl FnOnce(&[u8], &[u8], &[u8]) -> Result<()>,
    ) -> Result<Sample> {
        let (originals, ivs) = self.first(encoded.len() / PIECE_SIZE);
        time(|| verify(encoded, originals, ivs))
    }

    pub(crate) fn first(&self, pieces: usize) -> (&[u8], &[u8]) {
        (&self.originals[..pieces * PIECE_SIZE], &self.ivs[..pieces * IV_SIZE])
    }

    fn with_copy<T>(&self, pieces: usize, run: impl FnOnce(&mut [u8], &[u8], &[u8]) -> T) -> T {
        let (originals, ivs) = self.first(pieces);
        let work = &mut self.work.borrow_mut()[..originals.len()];
        copy(work, originals);
        run(work, originals, ivs)
    }
}

pub(crate) fn time(run: impl FnOnce() -> Result<()>) -> Result<Sample> {
    let start = Instant::now();
    run()?;
    Ok(Sample { seconds: start.elapsed().as_secs_f64(), memory: None })
}

/// SplitMix64, with a stretch of its sequence for each seed.
pub(crate) fn fill(chunk: &mut [u8], seed: usize) {
    for (word, count) in chunk.chunks_exact_mut(8).zip((seed * CHUNK + 1) as u64..) {
        let z = count.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        word.copy_from_slice(&(z ^ (z >> 31)).to_le_bytes());
    }
}

fn copy(to: &mut [u8], from: &[u8]) {
    to.par_chunks_mut(CHUNK)
        .zip(from.par_chunks(CHUNK))
        .for_each(|(to, from)| to.copy_from_slice(from));
}
