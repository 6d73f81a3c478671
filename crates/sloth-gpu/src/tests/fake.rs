//! Devices of any speed and reliability, which encode on the CPU.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;
use std::time::Instant;

use memmap2::MmapMut;
use proptest::prelude::*;
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE};

use crate::OpenClEncoder;
use crate::policy::Host;
use crate::schedule::Schedule;
use crate::threads::Pipeline;
use crate::worker::*;

pub(super) const THREADS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Model {
    pub(super) latency: f64,
    pub(super) full_load: usize,
    /// The chance that a step misbehaves, and four times the chance that pinning fails.
    pub(super) unreliability: f64,
    pub(super) seed: u64,
}

pub(super) fn models(
    unreliability: impl Strategy<Value = f64>,
) -> impl Strategy<Value = Vec<Model>> {
    let model = (1e-5..3e-3, 1..200_usize, unreliability, any::<u64>()).prop_map(
        |(latency, full_load, unreliability, seed)| Model {
            latency,
            full_load,
            unreliability,
            seed,
        },
    );
    prop::collection::vec(model, 1..4)
}

pub(super) fn encoder(models: &[Model], host_encodes: bool) -> OpenClEncoder {
    let host = Host::new(THREADS, Backend::best().lanes(), host_encodes);
    let is_reliable = models.iter().all(|model| model.unreliability == 0.0);
    let timeout = if is_reliable { 60.0 } else { 0.05 };
    let schedule = Schedule::new("CPU".to_owned(), host, false, timeout, 0);
    let pipeline = Pipeline::new(schedule, Backend::best(), THREADS).unwrap();
    for (number, &model) in models.iter().enumerate() {
        let mut fake =
            Fake { model, rng: fastrand::Rng::with_seed(model.seed), epoch: Instant::now() };
        pipeline.add_device("fake".to_owned(), number, |link| {
            cl_cache::spawn("fake", move || {
                if catch_unwind(AssertUnwindSafe(|| link.drive(&mut fake))).is_err() {
                    link.fail(Fault::new("it panicked"));
                }
            })
        });
    }
    pipeline.wait_for_devices();
    OpenClEncoder { pipeline }
}

struct Fake {
    model: Model,
    rng: fastrand::Rng,
    epoch: Instant,
}

impl SlotMemory for MmapMut {
    fn bytes(&mut self) -> Result<&mut [u8], Fault> {
        Ok(self)
    }
}

impl Worker for Fake {
    type Memory = MmapMut;
    type Running = Range<f64>;

    fn abilities(&self) -> Abilities {
        let Model { latency, full_load, .. } = self.model;
        let kernels = vec![KernelTraits { name: "fake", latency, width: full_load, group: 1 }];
        let budget = (2 + self.model.seed as usize % 1000) * STAGED_PIECE_SIZE;
        Abilities { queues: 3, full_load, largest_buffer: 1000, budget, kernels }
    }

    fn pin(&mut self, memory: MmapMut) -> Result<MmapMut, Fault> {
        if self.rng.f64() < self.model.unreliability / 4.0 {
            return Err(Fault { reason: "not pinned".to_owned(), out_of_memory: self.rng.bool() });
        }
        Ok(memory)
    }

    /// The last step does all the work.
    fn start(&mut self, step: &Step, slots: &mut [Option<MmapMut>]) -> Result<Range<f64>, Fault> {
        let mishap = (self.rng.f64() < self.model.unreliability).then(|| self.rng.u8(..7));
        if step.is_last && mishap != Some(0) {
            let mut launch = vec![0; step.pieces * PIECE_SIZE];
            let mut ivs = vec![0; step.pieces * IV_SIZE];
            for Transfer { slot, pieces, position } in &step.uploads {
                let slot = slots[*slot].as_ref().unwrap();
                let (from, from_ivs) = slot.split_at(slot.len() / STAGED_PIECE_SIZE * PIECE_SIZE);
                for (to, from, size) in
                    [(&mut launch, from, PIECE_SIZE), (&mut ivs, from_ivs, IV_SIZE)]
                {
                    let from = &from[pieces.start * size..pieces.end * size];
                    to[position * size..][..from.len()].copy_from_slice(from);
                }
            }
            for (piece, iv) in launch.chunks_mut(PIECE_SIZE).zip(ivs.chunks(IV_SIZE)) {
                _ = sloth_cpu::encode(piece, iv, step.layers.end);
            }
            if let Some(1 | 2) = mishap {
                launch[self.rng.usize(..step.pieces * PIECE_SIZE)] ^= 1;
            }
            for Transfer { slot, pieces, position } in &step.downloads {
                let to = &mut slots[*slot].as_mut().unwrap()
                    [pieces.start * PIECE_SIZE..pieces.end * PIECE_SIZE];
                to.copy_from_slice(&launch[position * PIECE_SIZE..][..to.len()]);
            }
        }
        let now = self.epoch.elapsed().as_secs_f64();
        match mishap {
            Some(3) => Ok(now..f64::INFINITY),
            Some(4) => Err(Fault::new("failed")),
            Some(5) => Err(Fault { reason: "full".to_owned(), out_of_memory: true }),
            Some(6) => std::panic::resume_unwind(Box::new("a bug")),
            _ => Ok(now..now + self.model.latency),
        }
    }

    fn poll(&mut self, span: &mut Range<f64>) -> Result<Poll<Span>, Fault> {
        let has_ended = span.end <= self.epoch.elapsed().as_secs_f64();
        Ok(if has_ended { Poll::Ready(Some(span.clone())) } else { Poll::Pending })
    }
}
