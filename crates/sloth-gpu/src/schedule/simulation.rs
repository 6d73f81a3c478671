//! The schedule on virtual time, with simulated threads and devices.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::worker::{Fault, KernelTraits};

const THREADS: usize = 16;
const LANES: usize = 16;
/// Seconds that a thread takes over a layer of a piece.
const ENCODE_COST: f64 = 70e-6;
const COPY_COST: f64 = 0.05e-6;
/// About an H100, in layers of pieces a second.
const FASTEST: f64 = 4e6;

#[derive(Clone, Copy, Debug)]
struct Card {
    rate: f64,
    latency: f64,
    /// How many times too high its first guess at its rate is.
    boast: f64,
    /// The chance that a step fails, is wrong or hangs.
    unreliability: f64,
}

enum Event {
    TaskEnds(Task, Outcome),
    OrderEnds(usize, usize, Result<(), Fault>),
    Tick,
}

struct Rig {
    schedule: Schedule,
    cards: Vec<Card>,
    /// When each card has done the work that it was given.
    free_at: Vec<f64>,
    now: f64,
    events: Vec<(f64, Event)>,
    idle_threads: usize,
    /// For each piece, the times it was encoded less the times it was decoded.
    encodings: HashMap<JobId, Vec<u8>>,
    finished: HashMap<JobId, (f64, Result<(), Failure>)>,
    longest_step: f64,
    rng: fastrand::Rng,
}

impl Rig {
    fn new(cards: &[Card], host_encodes: bool, seed: u64) -> Self {
        let host = Host::new("CPU".to_owned(), THREADS, LANES, host_encodes);
        let mut schedule = Schedule::new(host, false, 10.0, 0);
        for (number, &Card { rate, latency, boast, .. }) in cards.iter().enumerate() {
            let width = (rate * latency * boast).ceil() as usize;
            let kernels = vec![KernelTraits { name: "simulated", latency, width, group: 32 }];
            let largest_chunk = ((rate * latency / 2.0) as usize).clamp(256, 20_000);
            let device = schedule.add_device(format!("card {number}"), number);
            schedule
                .start_device(device, Abilities { slots: 13, queues: 8, largest_chunk, kernels });
        }
        Self {
            schedule,
            cards: cards.to_vec(),
            free_at: vec![0.0; cards.len()],
            now: 0.0,
            events: vec![(0.0, Event::Tick)],
            idle_threads: THREADS,
            encodings: HashMap::new(),
            finished: HashMap::new(),
            longest_step: 0.0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    fn submit(&mut self, pieces: usize, layers: usize) -> JobId {
        let job = self.schedule.submit(pieces, layers);
        self.encodings.insert(job, vec![0; pieces]);
        job
    }

    /// Seconds that a call takes from now.
    fn time(&mut self, pieces: usize, layers: usize) -> f64 {
        let (start, job) = (self.now, self.submit(pieces, layers));
        assert_eq!(self.finish(job), Ok(()));
        self.finished[&job].0 - start
    }

    fn finish(&mut self, job: JobId) -> Result<(), Failure> {
        while !self.finished.contains_key(&job) {
            self.step();
            assert!(self.now < 1e4, "the job is stuck: {:#?}", self.schedule);
        }
        let result = self.finished[&job].1;
        assert!(self.encodings[&job].iter().all(|&times| times == u8::from(result.is_ok())));
        result
    }

    fn run_for(&mut self, seconds: f64) {
        let end = self.now + seconds;
        while self.now < end {
            self.step();
        }
    }

    fn step(&mut self) {
        self.start_work();
        let first =
            (0..self.events.len()).min_by(|&a, &b| self.events[a].0.total_cmp(&self.events[b].0));
        let event;
        (self.now, event) = self.events.swap_remove(first.unwrap());
        match event {
            Event::Tick => {
                self.schedule.tick(self.now);
                self.events.push((self.now + (self.now / 16.0).clamp(0.001, 0.02), Event::Tick));
            }
            Event::OrderEnds(device, slot, result) => {
                self.schedule.finish_order(self.now, device, slot, result);
            }
            Event::TaskEnds(task, outcome) => {
                self.idle_threads += 1;
                let pieces = &mut self.encodings.get_mut(&task.job).unwrap()[task.pieces.clone()];
                let (count, before, after) = match (&task.kind, outcome) {
                    (TaskKind::Fill(_), _) => (pieces.len(), 0, 0),
                    (TaskKind::Undo, _) => (pieces.len(), 1, 0),
                    (_, Outcome::Wrong { encoded }) => (encoded, 0, 1),
                    _ => (pieces.len(), 0, 1),
                };
                assert!(pieces.iter().all(|&times| times == before));
                pieces[..count].fill(after);
                self.schedule.finish_task(self.now, task, outcome);
            }
        }
        let results = self.schedule.jobs.iter().filter_map(|job| Some((job.id, job.result()?)));
        for (job, result) in results.collect::<Vec<_>>() {
            self.finished.insert(job, (self.now, result));
            self.schedule.remove(job);
        }
    }

    fn start_work(&mut self) {
        while self.idle_threads > 0
            && let Some(task) = self.schedule.next_task(self.now, None)
        {
            self.idle_threads -= 1;
            let (cost, outcome) = match &task.kind {
                TaskKind::Encode { .. } => (ENCODE_COST, Outcome::Done),
                TaskKind::Check(place)
                    if self.rng.f64() < self.cards[place.device].unreliability / 8.0 =>
                {
                    (COPY_COST, Outcome::Wrong { encoded: self.rng.usize(..task.pieces.len()) })
                }
                _ => (COPY_COST, Outcome::Done),
            };
            let end = self.now + cost * (task.pieces.len() * task.layers) as f64;
            self.events.push((end, Event::TaskEnds(task, outcome)));
        }
        for (device, card) in self.cards.iter().enumerate() {
            while let Some(order) = self.schedule.next_order(device, self.now) {
                let (slot, mut end) = match order {
                    Order::Allocate { slot, .. } => (slot, self.now),
                    Order::Launch { slot, step } => {
                        let (layers, free_at) =
                            (step.layers.len() as f64, &mut self.free_at[device]);
                        *free_at = free_at.max(self.now) + step.pieces as f64 * layers / card.rate;
                        let end = free_at.max(self.now + card.latency * layers);
                        self.longest_step = self.longest_step.max((end - self.now) / layers);
                        (slot, end)
                    }
                };
                let mut result = Ok(());
                if self.rng.f64() < card.unreliability {
                    match self.rng.u8(..8) {
                        0 => end = f64::MAX,
                        1..4 => end += self.rng.f64(),
                        n => result = Err(Fault { reason: "failed".into(), out_of_memory: n > 5 }),
                    }
                }
                self.events.push((end, Event::OrderEnds(device, slot, result)));
            }
        }
    }
}

/// Speeds up to 100 times apart, and first guesses up to four times off.
fn card() -> impl Strategy<Value = Card> {
    (0.0..=2.0, 0.003..0.03, -2.0..=2.0).prop_map(|(slowness, latency, boast)| Card {
        rate: FASTEST / 10_f64.powf(slowness),
        latency,
        boast: 2_f64.powf(boast),
        unreliability: 0.0,
    })
}

const H100: Card = Card { rate: FASTEST, latency: 0.005, boast: 1.0, unreliability: 0.0 };

fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(189);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn a_large_batch_ends_within_a_twentieth_of_the_ideal(
        others in prop::collection::vec(card(), 0..=14),
        host_encodes: bool,
    ) {
        let cards = [&[H100, Card { rate: FASTEST / 100.0, ..H100 }], &others[..]].concat();
        let on_host = if host_encodes { THREADS as f64 / ENCODE_COST } else { 0.0 };
        let rate = on_host + cards.iter().map(|card| card.rate).sum::<f64>();
        // One second of work, from a cold start.
        let seconds = Rig::new(&cards, host_encodes, 0).time(rate as usize, 1);
        prop_assert!(seconds < 1.05, "{seconds} s");
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn a_slow_device_does_not_slow_a_call(slow in card(), pieces in 1..200_000_usize) {
        let slow = Card { rate: slow.rate / 100.0, latency: slow.latency * 10.0, ..slow };
        let [alone, together] =
            [&[H100][..], &[H100, slow]].map(|cards| Rig::new(cards, true, 0).time(pieces, 1));
        prop_assert!(together < alone * 1.05, "{together} s against {alone} s");
    }

    #[test]
    fn every_piece_is_committed_once_or_not_at_all(
        cards in prop::collection::vec((card(), 0.0..0.3), 1..5),
        jobs in prop::collection::vec((1..20_000_usize, 1..6_usize, any::<bool>()), 1..4),
        host_encodes: bool,
        seed: u64,
    ) {
        let unreliable = |&(card, unreliability)| Card { unreliability, ..card };
        let mut rig = Rig::new(&cards.iter().map(unreliable).collect::<Vec<_>>(), host_encodes, seed);
        let mut calls = Vec::new();
        for (pieces, layers, cancel) in jobs {
            let job = rig.submit(pieces, layers);
            rig.run_for(0.01);
            let cancel = cancel && !rig.finished.contains_key(&job);
            if cancel {
                rig.schedule.cancel(job);
            }
            calls.push((job, cancel));
        }
        for (job, is_cancelled) in calls {
            match rig.finish(job) {
                Err(Failure::NoDevice) => {
                    prop_assert!(!host_encodes && rig.schedule.devices.iter().all(Device::is_retired));
                }
                result => prop_assert_eq!(result.err(), is_cancelled.then_some(Failure::Cancelled)),
            }
        }
    }
}

#[test]
fn a_small_batch_stays_on_the_cpu_and_a_large_one_does_not() {
    let mut rig = Rig::new(&[H100], true, 0);
    rig.time(256, 1);
    assert_eq!(rig.schedule.devices[0].report.pieces, 0);
    rig.time(100_000, 1);
    assert!((80_000..100_000).contains(&rig.schedule.devices[0].report.pieces));
}

#[test]
fn a_small_call_does_not_wait_behind_a_huge_one() {
    for host_encodes in [false, true] {
        let mut rig = Rig::new(&[H100], host_encodes, 0);
        let huge = rig.submit(500_000, 128);
        rig.run_for(1.0);
        assert!(rig.time(16, 1) < 0.2);
        assert!(!rig.finished.contains_key(&huge));
    }
}

#[test]
fn no_launch_comes_near_a_display_watchdog() {
    let integrated = Card { rate: 20_000.0, latency: 0.05, ..H100 };
    let mut rig = Rig::new(&[integrated], false, 0);
    rig.time(20_000, 128);
    assert!(rig.longest_step < 0.5, "{} s", rig.longest_step);
}

#[test]
fn a_hung_device_costs_little_more_than_doing_its_pieces_again() {
    let mut rig = Rig::new(&[H100, H100], false, 0);
    rig.time(100_000, 1);
    rig.cards[1].rate = 1e-9;
    assert!(rig.time(100_000, 1) < 3.0 * 100_000.0 / FASTEST);
    assert!(rig.schedule.devices[1].report.late > 0);
    rig.run_for(20.0);
    assert!(rig.schedule.is_retired(1) && !rig.schedule.is_retired(0));
}

#[test]
fn varying_batches_stop_allocating() {
    let mut rig = Rig::new(&[H100], true, 0);
    let memory = |rig: &Rig| rig.schedule.reports()[1].memory;
    rig.time(4096, 1);
    let small = memory(&rig);
    rig.time(500_000, 1);
    let large = memory(&rig);
    assert!(small * 10 < large);
    for pieces in [300, 77_777, 5000, 400_000] {
        rig.time(pieces, 1);
        assert_eq!(memory(&rig), large);
    }
}
