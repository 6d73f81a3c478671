//! Loads the kernel, proves it on a known answer, and launches it.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use cl_cache::Cache;
use cl_core::{Buffer, Event, Grid, Kernel, Program, Queue};
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use super::tuning::{self, Variant};
use crate::worker::{Fault, KernelTraits, STAGED_PIECE_SIZE};

/// The schedule drops a silent device; this only lets its thread end some day.
pub(super) const FOR_EVER: Duration = Duration::from_secs(3600);

/// A kernel that has passed its self-test.
#[derive(Debug)]
pub(super) struct SlothKernel {
    kernel: Kernel,
    team: usize,
    group: usize,
    pub(super) traits: KernelTraits,
}

impl SlothKernel {
    /// The fastest kernel for large batches that works on this queue's device.
    pub(super) fn for_bulk(queue: &Queue, cache: &Cache) -> Result<Self, Fault> {
        let mut loaded = Err(Fault::new("there is no program for it"));
        for variant in tuning::bulk_variants(queue.context().device()) {
            loaded = loaded.or_else(|_| Self::load(queue, cache, variant));
        }
        loaded
    }

    pub(super) fn load(queue: &Queue, cache: &Cache, variant: Variant) -> Result<Self, Fault> {
        let (context, opencl_kernels::Program { name, options, .. }) =
            (queue.context(), variant.program);
        let prove = |program: &Program| Self::prove(queue, program, variant);
        let built = cache.build(context, &variant.program.source(), options, prove);
        let built = built.inspect_err(|fault| {
            tracing::warn!("{name} is unusable on {}: {fault}", context.device())
        })?;
        tracing::debug!("{name} on {}: {:?}", context.device(), built.outcome);
        Ok(built.tested)
    }

    /// The last layer's time is the first estimate of the latency. The first may include compiling.
    fn prove(queue: &Queue, program: &Program, variant: Variant) -> Result<Self, Fault> {
        let (device, name) = (queue.context().device(), variant.program.name);
        let kernel = program.kernel("encode_layer")?;
        let (team, group) = (variant.team, tuning::group_size(device, &kernel));
        let width = variant.width_per_unit * device.compute_units.max(1) as usize;
        let traits = KernelTraits { name, latency: 0.0, width, group: group.div_ceil(team) };
        let mut this = Self { kernel, team, group, traits };

        let (pieces, layers) = tuning::self_test_shape(device);
        let (staged, expected) = known_answer(pieces, layers);
        let buffer = Buffer::from_slice(queue.context(), &staged)?;
        for layer in 0..layers {
            let start = Instant::now();
            let event = this.launch(queue, &buffer, pieces, layer)?;
            event.wait(FOR_EVER)?;
            // The host's clock runs on while busy cores keep this thread waiting, so it only bounds
            // the device's.
            let waited = start.elapsed();
            let ran = event.profile().map_or(waited, |profile| profile.duration());
            this.traits.latency = ran.clamp(waited / 4, waited).as_secs_f64().max(1e-6);
        }
        // `read` would pin staging memory, which nothing else here uses.
        let mut found = vec![0; expected.len()];
        queue.read_into(&buffer, 0, &mut found, FOR_EVER)?;
        if found != expected {
            return Err(Fault::new(format!("{name} gave a wrong answer in its self-test")));
        }
        Ok(this)
    }

    /// Encodes one layer of the pieces that `data` holds before their IVs.
    pub(super) fn launch(
        &mut self,
        queue: &Queue,
        data: &Buffer<u8>,
        pieces: usize,
        layer: usize,
    ) -> Result<Event, Fault> {
        let count = u32::try_from(pieces).ok().filter(|_| pieces <= data.len() / STAGED_PIECE_SIZE);
        let count = count.ok_or_else(|| Fault::new("a launch is larger than its buffer"))?;
        let grid = Grid::new(pieces * self.team).group(self.group);
        // SAFETY: the kernel takes a buffer and two uints, and stays within `count` staged pieces.
        Ok(unsafe {
            queue.launch(&mut self.kernel, grid, &[data, &count, &u32::from(layer == 0)])
        }?)
    }
}

/// Staged pieces and their encodings. The encodings are chosen and then decoded, so that roots of
/// long runs of ones and zeros reach the carries that random data never does.
fn known_answer(pieces: usize, layers: usize) -> (Vec<u8>, Vec<u8>) {
    let noise = |index: usize| (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes()[5];
    let byte = |index: usize| match (index / IV_SIZE % 8, index % IV_SIZE) {
        // Below 0x43, the lowest byte of p.
        (1 | 3 | 5, 0) => noise(index) % 0x43,
        (1, _) => 0xff,
        (3, _) => 0,
        (5, _) => 0xff * (noise(index / 4) & 1),
        _ => noise(index),
    };
    let mut staged: Vec<u8> = (0..pieces * STAGED_PIECE_SIZE).map(byte).collect();
    let (originals, ivs) = staged.split_at_mut(pieces * PIECE_SIZE);
    let expected = originals.to_vec();
    sloth_cpu::Backend::best().decode_serial(originals, ivs, layers).expect("whole pieces");
    (staged, expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_answer_is_what_the_reference_gives() {
        for (pieces, layers) in [(1, 1), (1, 2), (3, 2)] {
            let (mut staged, expected) = known_answer(pieces, layers);
            let (originals, ivs) = staged.split_at_mut(expected.len());
            for (piece, iv) in originals.chunks_mut(PIECE_SIZE).zip(ivs.chunks(IV_SIZE)) {
                sloth_cpu::reference::encode(piece, iv, layers).unwrap();
            }
            assert!(originals == expected);
        }
    }
}
