//! The schedule on virtual time, with simulated threads and devices.

mod tests;

use std::collections::HashMap;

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
    /// Whether it has a second kernel, with half the latency and a sixth of the rate.
    has_quick_kernel: bool,
    /// Seconds that an allocation takes, and that are added to every step.
    pinning: f64,
    delay: f64,
}

impl Card {
    fn rate_and_latency(&self, kernel: usize) -> (f64, f64) {
        [(self.rate, self.latency), (self.rate / 6.0, self.latency / 2.0)][kernel]
    }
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
        for (number, card) in cards.iter().enumerate() {
            let traits = |kernel| {
                let (rate, latency) = card.rate_and_latency(kernel);
                let width = (rate * latency * card.boast).ceil() as usize;
                KernelTraits { name: "simulated", latency, width, group: 32 }
            };
            let kernels = (0..=usize::from(card.has_quick_kernel)).map(traits).collect();
            let largest_chunk = ((card.rate * card.latency / 2.0) as usize).clamp(256, 20_000);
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
            // An allocation blocks the device's thread.
            while self.schedule.devices[device].allocating_since().is_none()
                && let Some(order) = self.schedule.next_order(device, self.now)
            {
                let (slot, mut end) = match order {
                    Order::Allocate { slot, .. } => (slot, self.now + card.pinning),
                    Order::Launch { slot, step } => {
                        let (layers, free_at) =
                            (step.layers.len() as f64, &mut self.free_at[device]);
                        let (rate, latency) = card.rate_and_latency(step.kernel);
                        *free_at = free_at.max(self.now) + step.pieces as f64 * layers / rate;
                        let end = free_at.max(self.now + latency * layers);
                        self.longest_step = self.longest_step.max((end - self.now) / layers);
                        (slot, end + card.delay)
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
