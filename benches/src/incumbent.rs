//! The baseline, which the program's `main` supplies.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

pub(crate) const NAME: &str = "sloth256-189";

/// Its GPU path takes only multiples of this many pieces.
pub(crate) const GPU_MULTIPLE: usize = 1024;

/// Encodes pieces under their IVs, with so many layers.
pub type GpuEncoder = Box<dyn FnMut(&mut [u8], &[u8], usize) -> Result<()> + Send>;

/// The entry points of `sloth256-189`.
#[derive(Clone, Copy)]
pub struct Incumbent {
    /// `cpu::encode`.
    pub encode: fn(&mut [u8], &[u8], usize) -> Result<()>,
    /// `cpu::decode`.
    pub decode: fn(&mut [u8], &[u8], usize) -> Result<()>,
    /// `OpenClEncoder::new`, given the bytes of the one-layer batch to expect, if known.
    pub open_gpu: fn(Option<usize>) -> Result<GpuEncoder>,
}

impl Incumbent {
    /// Its CPU path on the current rayon pool.
    pub(crate) fn encode_batch(self, pieces: &mut [u8], ivs: &[u8], layers: usize) -> Result<()> {
        let pairs = pieces.par_chunks_mut(PIECE_SIZE).zip(ivs.par_chunks(IV_SIZE));
        pairs.try_for_each(|(piece, iv)| (self.encode)(piece, iv, layers))
    }

    /// It has no verifier, so its users decode a copy and compare.
    pub(crate) fn verify(self, encoding: &[u8], original: &[u8], iv: &[u8]) -> Result<()> {
        let mut copy: [u8; PIECE_SIZE] = encoding.try_into()?;
        (self.decode)(&mut copy, iv, 1)?;
        ensure!(copy == original, "a sound piece was refused");
        Ok(())
    }
}
