//! Calls and streams on real threads and bytes, with fake devices.

mod calls;
mod fake;
mod streams;

use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use crate::{OpenCLEncodeError, OpenClEncoder};

struct Input {
    originals: Vec<u8>,
    ivs: Vec<u8>,
    layers: usize,
}

impl Input {
    fn new(count: usize, layers: usize) -> Self {
        let mut originals = vec![0; count * (PIECE_SIZE + IV_SIZE)];
        fastrand::Rng::with_seed((count * layers) as u64).fill(&mut originals);
        let ivs = originals.split_off(count * PIECE_SIZE);
        Self { originals, ivs, layers }
    }

    fn make_unencodable(&mut self, piece: usize) {
        let iv = &self.ivs[piece * IV_SIZE..][..IV_SIZE];
        self.originals[piece * PIECE_SIZE..].iter_mut().zip(iv).for_each(|(byte, iv)| *byte = !iv);
    }

    /// Whether these are the encodings of its first pieces.
    fn starts_with(&self, encodings: &[u8]) -> bool {
        let (originals, count) = (&self.originals[..encodings.len()], encodings.len() / PIECE_SIZE);
        sloth_cpu::verify_batch(encodings, originals, &self.ivs[..count * IV_SIZE], self.layers)
            .is_ok()
    }
}

/// An error is right only once nobody is left to encode.
fn assert_nobody_is_left(encoder: &OpenClEncoder, error: &OpenCLEncodeError) {
    assert!(matches!(error, OpenCLEncodeError::DevicesFailed(_)), "{error}");
    assert!(encoder.report().workers.iter().all(|worker| worker.dropped.is_some()));
}
