//! The engine on real threads and bytes, with fake devices of random speed and reliability.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE};

use super::Engine;
use crate::schedule::{Failure, Host, Schedule};
use crate::worker::{Abilities, Fault, KernelTraits, STAGED_PIECE_SIZE, Step, Worker};

#[derive(Clone, Copy, Debug)]
struct Temper {
    latency: f64,
    largest_chunk: usize,
    /// The chance that a step misbehaves.
    unreliability: f64,
    seed: u64,
}

struct Fake {
    temper: Temper,
    rng: fastrand::Rng,
    /// Each slot's memory, and when its step ends.
    slots: Vec<(Vec<u8>, Option<Instant>)>,
}

impl Worker for Fake {
    fn abilities(&self) -> Abilities {
        let Temper { latency, largest_chunk, .. } = self.temper;
        let kernels = vec![KernelTraits { name: "fake", latency, width: 64, group: 1 }];
        Abilities { slots: self.slots.len(), queues: 2, largest_chunk, kernels }
    }

    fn allocate(&mut self, slot: usize, pieces: usize) -> Result<(), Fault> {
        self.slots[slot].0 = vec![0; pieces * STAGED_PIECE_SIZE];
        Ok(())
    }

    fn staging(&mut self, slot: usize) -> Result<&mut [u8], Fault> {
        Ok(&mut self.slots[slot].0)
    }

    fn launch(&mut self, slot: usize, step: &Step) -> Result<(), Fault> {
        let (memory, end) = &mut self.slots[slot];
        *end = Some(Instant::now() + Duration::from_secs_f64(self.temper.latency));
        let (pieces, ivs) = memory.split_at_mut(step.pieces * PIECE_SIZE);
        let mischief = (self.rng.f64() < self.temper.unreliability).then(|| self.rng.u8(..7));
        if step.is_last && mischief != Some(0) {
            for (piece, iv) in pieces.chunks_mut(PIECE_SIZE).zip(ivs.chunks(IV_SIZE)) {
                _ = sloth_cpu::encode(piece, iv, step.layers.end);
            }
        }
        match mischief {
            Some(1 | 2) => pieces[self.rng.usize(..pieces.len())] ^= 1,
            Some(3) => *end = None,
            Some(4) => return Err(Fault::new("failed")),
            Some(5) => return Err(Fault { reason: "full".to_owned(), out_of_memory: true }),
            Some(6) => std::panic::resume_unwind(Box::new("a bug")),
            _ => {}
        }
        Ok(())
    }

    fn poll(&mut self, slot: usize) -> Result<bool, Fault> {
        Ok(self.slots[slot].1.is_some_and(|end| end <= Instant::now()))
    }

    fn discard(&mut self, slot: usize) {
        self.slots[slot].0 = Vec::new();
    }
}

fn engine(tempers: &[Temper], host_encodes: bool) -> Engine {
    let (backend, threads) = (Backend::best(), 3);
    let host = Host::new("CPU".to_owned(), threads, backend.lanes(), host_encodes);
    let is_reliable = tempers.iter().all(|temper| temper.unreliability == 0.0);
    let schedule = Schedule::new(host, false, if is_reliable { 60.0 } else { 0.05 }, 0);
    let engine = Engine::new(schedule, backend, threads).unwrap();
    for (number, &temper) in tempers.iter().enumerate() {
        let (rng, slots) = (fastrand::Rng::with_seed(temper.seed), vec![Default::default(); 4]);
        engine.add_device("fake".to_owned(), number, move || Ok(Fake { temper, rng, slots }));
    }
    engine.wait_for_devices();
    engine
}

fn tempers(unreliability: impl Strategy<Value = f64>) -> impl Strategy<Value = Vec<Temper>> {
    let temper = (1e-5..3e-3, 1..40_usize, unreliability, any::<u64>()).prop_map(
        |(latency, largest_chunk, unreliability, seed)| Temper {
            latency,
            largest_chunk,
            unreliability,
            seed,
        },
    );
    prop::collection::vec(temper, 1..4)
}

struct Call {
    originals: Vec<u8>,
    pieces: Vec<u8>,
    ivs: Vec<u8>,
    layers: usize,
}

impl Call {
    fn new(count: usize, layers: usize) -> Self {
        let mut bytes = vec![0; count * STAGED_PIECE_SIZE];
        fastrand::Rng::with_seed((count * layers) as u64).fill(&mut bytes);
        let ivs = bytes.split_off(count * PIECE_SIZE);
        Self { originals: bytes.clone(), pieces: bytes, ivs, layers }
    }

    fn run(
        &mut self,
        engine: &Engine,
        mut on_done: impl FnMut(usize) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        let total = self.ivs.len() / IV_SIZE;
        let mut watch = |progress: crate::Progress| on_done(progress.done);
        engine.encode(&mut self.pieces, &self.ivs, total, self.layers, &mut watch)
    }

    fn is_encoded(&self) -> bool {
        sloth_cpu::verify_batch(&self.pieces, &self.originals, &self.ivs, self.layers).is_ok()
    }
}

fn go_on(_: usize) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(189),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn concurrent_calls_end_right_or_untouched(
        tempers in tempers(0.0..0.4),
        shapes in prop::collection::vec((1..120_usize, 1..3_usize), 1..4),
        host_encodes: bool,
    ) {
        let engine = &engine(&tempers, host_encodes);
        std::thread::scope(|scope| {
            for &(count, layers) in &shapes {
                scope.spawn(move || {
                    let mut call = Call::new(count, layers);
                    let result = call.run(engine, go_on);
                    if result.is_ok() {
                        return assert!(call.is_encoded());
                    }
                    assert_eq!(result, Err(Failure::NoDevice));
                    assert!(!host_encodes && call.pieces == call.originals);
                    assert!(engine.report().workers.iter().all(|w| w.dropped.is_some()));
                });
            }
        });
    }

    #[test]
    fn a_cancelled_or_panicking_call_is_undone(
        tempers in tempers(Just(0.0)),
        stop_at in 0..=60_usize,
        host_encodes: bool,
        panics: bool,
    ) {
        let (engine, mut call) = (engine(&tempers, host_encodes), Call::new(60, 2));
        let stop = |done| match done >= stop_at {
            true if panics => std::panic::resume_unwind(Box::new("the callback")),
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let result = catch_unwind(AssertUnwindSafe(|| call.run(&engine, stop)));
        prop_assert_eq!(result.ok(), (!panics).then_some(Err(Failure::Cancelled)));
        prop_assert!(call.pieces == call.originals);

        let mut seen = Vec::new();
        let result = call.run(&engine, |done| { seen.push(done); go_on(done) });
        prop_assert!(result.is_ok() && call.is_encoded());
        prop_assert!(seen.is_sorted() && seen.last() == Some(&60));
    }

    #[test]
    fn the_lowest_piece_out_of_range_is_named_and_blamed_on_no_device(
        tempers in tempers(Just(0.0)),
        bad in prop::collection::btree_set(0..80_usize, 1..4),
        host_encodes: bool,
    ) {
        let (engine, mut call) = (engine(&tempers, host_encodes), Call::new(80, 1));
        for &piece in &bad {
            let iv = &call.ivs[piece * IV_SIZE..][..IV_SIZE];
            (call.originals[piece * PIECE_SIZE..].iter_mut().zip(iv)).for_each(|(b, iv)| *b = !iv);
        }
        call.pieces.clone_from(&call.originals);
        let piece = *bad.first().unwrap();
        prop_assert_eq!(call.run(&engine, go_on), Err(Failure::OutOfRange { piece }));
        prop_assert!(call.pieces == call.originals);
        for worker in engine.report().workers {
            prop_assert!(worker.last_fault.is_none());
        }
    }
}
