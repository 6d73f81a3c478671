//! The schedule on virtual time, with simulated threads, devices and callers. Like the real threads
//! it looks at the schedule only after a change, or at the time that the schedule names.

use std::collections::HashMap;
use std::ops::Range;

use super::*;
use crate::ledger::JobKind;
use crate::worker::KernelTraits;

pub(super) const THREADS: usize = 16;
/// Seconds that a thread takes over a layer of a piece.
pub(super) const ENCODE_COST: f64 = 60e-6;

#[derive(Clone, Copy, Debug)]
pub(super) struct Card {
    /// Layers of pieces a second, and seconds for a layer.
    pub(super) rate: f64,
    pub(super) latency: f64,
    /// Steps that its driver runs at once.
    pub(super) concurrency: usize,
    /// How many times too high its first guesses at its rate and at its latency are.
    pub(super) rate_error: f64,
    pub(super) latency_error: f64,
    /// The chance that a step fails, is wrong or hangs.
    pub(super) unreliability: f64,
    /// Whether it has a second kernel, with half the latency and a sixth of the rate.
    pub(super) has_quick_kernel: bool,
    /// Larger launches run out of memory.
    pub(super) largest_launch: usize,
    /// Seconds that an allocation takes, and between two looks at its steps.
    pub(super) pinning: f64,
    pub(super) timer_tick: f64,
    /// Seconds that each step spends in the driver, which the card's clock does not show.
    pub(super) driver_delay: f64,
    /// If not, its driver says that every step began and ended at zero.
    pub(super) has_clock: bool,
}

impl Card {
    fn rate_and_latency(&self, kernel: usize) -> (f64, f64) {
        [(self.rate, self.latency), (self.rate / 6.0, self.latency / 2.0)][kernel]
    }
}

/// A step that a card has been given.
struct Queued {
    lease: StepLease,
    layers_left: f64,
    started: Option<f64>,
}

enum Event {
    Task(Task, TaskResult, f64),
    Step(StepLease, Result<Span, Fault>),
    Allocation(Vec<SlotLease>),
}

pub(super) struct Rig {
    pub(super) schedule: Schedule,
    pub(super) cards: Vec<Card>,
    pub(super) now: f64,
    /// Seconds that a thread takes to copy a piece or to check a layer of it.
    pub(super) copy_cost: f64,
    pub(super) finished: HashMap<JobId, (f64, Result<(), Failure>)>,
    /// The longest that a layer of a step has taken, and the steps on each kernel.
    pub(super) longest_layer: f64,
    pub(super) steps: [usize; 2],
    /// The pieces of memory in each slot of each card.
    pub(super) pinned: HashMap<(usize, usize), usize>,
    queued: Vec<Vec<Queued>>,
    events: Vec<(f64, Event)>,
    /// For each piece, whether it is encoded and whether a task has it.
    pieces: HashMap<JobId, Vec<(bool, bool)>>,
    rng: fastrand::Rng,
}

impl Rig {
    pub(super) fn new(cards: &[Card], host_encodes: bool, seed: u64) -> Self {
        let host = Host::new(THREADS, 16, host_encodes);
        let mut schedule = Schedule::new("CPU".to_owned(), host, false, 10.0, 0);
        for (number, card) in cards.iter().enumerate() {
            let traits = |kernel| {
                let (rate, latency) = card.rate_and_latency(kernel);
                let width = (rate * latency * card.rate_error).ceil() as usize;
                KernelTraits { name: "", latency: latency * card.latency_error, width, group: 32 }
            };
            let abilities = Abilities {
                queues: 8,
                full_load: (card.rate * card.latency * 2.67 * card.rate_error.max(1.0)) as usize,
                largest_buffer: 1 << 20,
                budget: ((card.rate * card.latency * card.rate_error.max(1.0) * 42e3) as usize)
                    .max(1 << 30),
                kernels: (0..=usize::from(card.has_quick_kernel)).map(traits).collect(),
            };
            let device = schedule.add_device(format!("card {number}"), number);
            schedule.start_device(device, abilities);
        }
        Self {
            schedule,
            cards: cards.to_vec(),
            now: 0.0,
            copy_cost: 0.05e-6,
            finished: HashMap::new(),
            longest_layer: 0.0,
            steps: [0; 2],
            pinned: HashMap::new(),
            queued: cards.iter().map(|_| Vec::new()).collect(),
            events: Vec::new(),
            pieces: HashMap::new(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub(super) fn submit(&mut self, pieces: usize, layers: usize) -> JobId {
        self.submit_from(None, pieces, layers)
    }

    pub(super) fn submit_from(
        &mut self,
        slot: Option<&SlotLease>,
        pieces: usize,
        layers: usize,
    ) -> JobId {
        let ledger = &mut self.schedule.ledger;
        let (caller, all) = (ledger.add_caller(), Some(0..pieces).into_iter().collect());
        let job = ledger.submit(caller, JobKind::Encode { layers }, all, slot);
        self.pieces.insert(job, vec![(false, false); pieces]);
        job
    }

    /// Seconds that a call takes from now.
    pub(super) fn time(&mut self, pieces: usize, layers: usize) -> f64 {
        self.time_callers(1, 1, pieces, layers)
    }

    /// Seconds until so many callers have each made so many calls, one after another.
    pub(super) fn time_callers(
        &mut self,
        callers: usize,
        calls: usize,
        pieces: usize,
        layers: usize,
    ) -> f64 {
        let start = self.now;
        let mut open: Vec<_> = (0..callers).map(|_| (None, calls)).collect();
        while !open.is_empty() {
            // One at a time, as they would take the lock.
            let is_due =
                |job: Option<JobId>| job.is_none_or(|job| self.finished.contains_key(&job));
            match open.iter().position(|&(job, _)| is_due(job)) {
                Some(caller) => {
                    let (job, calls) = open.remove(caller);
                    assert!(job.is_none_or(|job| self.finished[&job].1.is_ok()));
                    open.extend(
                        (calls > 0).then(|| (Some(self.submit(pieces, layers)), calls - 1)),
                    );
                    self.start_work();
                }
                None => self.step(f64::INFINITY),
            }
        }
        self.now - start
    }

    pub(super) fn finish(&mut self, job: JobId) -> Result<(), Failure> {
        while !self.finished.contains_key(&job) {
            self.step(f64::INFINITY);
        }
        self.finished[&job].1
    }

    pub(super) fn run_for(&mut self, seconds: f64) {
        let end = self.now + seconds;
        while self.now < end {
            self.step(end);
        }
    }

    /// Sleeps until the next event, and no later than `limit`.
    fn step(&mut self, limit: f64) {
        let (wake_time, jobs) = (self.start_work(), self.finished.len());
        self.collect_results();
        if self.finished.len() > jobs {
            return;
        }
        let layer_times: Vec<_> =
            (0..self.cards.len()).map(|card| self.layer_times(card)).collect();
        let running =
            self.queued.iter().zip(&layer_times).flat_map(|(steps, times)| steps.iter().zip(times));
        let ends = running.map(|(step, time)| self.now + step.layers_left * time);
        let events = self.events.iter().map(|event| event.0);
        let next = ends.chain(events).fold(wake_time.min(limit), f64::min).max(self.now + 1e-9);
        assert!(next < 1e4, "everyone sleeps for ever: {:#?}", self.schedule);

        for (card, times) in layer_times.into_iter().enumerate() {
            self.run_card(card, &times, next);
        }
        self.now = next;
        self.schedule.set_time(next);
        for (_, event) in self.events.extract_if(.., |event| event.0 <= next).collect::<Vec<_>>() {
            match event {
                Event::Step(lease, result) => self.schedule.finish_step(lease, result),
                Event::Allocation(leases) => self.schedule.finish_allocation(leases, Ok(())),
                Event::Task(task, result, seconds) => {
                    let done =
                        if let Task::Fill(_) = task { 0 } else { result.done(task.pieces()) };
                    self.mark(&task, false, done);
                    self.schedule.finish_task(task, result, seconds);
                }
            }
        }
        self.collect_results();
    }

    fn collect_results(&mut self) {
        let jobs = self.pieces.keys().map(|&job| self.schedule.ledger.job(job));
        for (job, result) in jobs.filter_map(|j| Some((j.id(), j.result()?))).collect::<Vec<_>>() {
            let (done, pieces) =
                (self.schedule.ledger.remove(job), self.pieces.remove(&job).unwrap());
            assert_eq!(
                done.iter().map(Range::len).sum::<usize>(),
                pieces.iter().filter(|p| p.0).count()
            );
            assert!(pieces.iter().all(|&(encoded, held)| !held && (encoded || result.is_err())));
            self.finished.insert(job, (self.now, result));
        }
    }

    /// Checks that no piece is with two tasks, or is touched once it is encoded.
    fn mark(&mut self, task: &Task, is_held: bool, done: usize) {
        let mut position = 0;
        for lease in task.leases() {
            for piece in &mut self.pieces.get_mut(&lease.job()).unwrap()[lease.pieces()] {
                assert_eq!(std::mem::replace(piece, (position < done, is_held)), (false, !is_held));
                position += 1;
            }
        }
    }

    /// Seconds for a layer of each step that the card is running. They share it evenly.
    fn layer_times(&self, index: usize) -> Vec<f64> {
        let card = &self.cards[index];
        let running =
            self.queued[index].iter().take(card.concurrency).map(|step| step.lease.step());
        let speeds = running.map(|step| (step.pieces as f64, card.rate_and_latency(step.kernel)));
        let together: f64 = speeds.clone().map(|(pieces, (rate, _))| pieces / rate).sum();
        speeds.map(|(_, (_, latency))| latency.max(together)).collect()
    }

    fn run_card(&mut self, card: usize, layer_times: &[f64], until: f64) {
        for (step, time) in self.queued[card].iter_mut().zip(layer_times) {
            step.started.get_or_insert(self.now);
            step.layers_left -= (until - self.now) / time;
            self.longest_layer = self.longest_layer.max(*time);
        }
        let Card { timer_tick: tick, driver_delay, has_clock, .. } = self.cards[card];
        for step in self.queued[card].extract_if(.., |step| step.layers_left < 1e-6) {
            let span = if has_clock { step.started.unwrap()..until } else { 0.0..0.0 };
            let ended = Event::Step(step.lease, Ok(Some(span)));
            self.events.push(((until / tick).ceil() * tick + driver_delay, ended));
        }
    }

    /// Returns the schedule's wake time.
    fn start_work(&mut self) -> f64 {
        while let Some(task) = self.schedule.next_task(None) {
            let (cost, mut result) = match task {
                Task::Encode { layers, .. } => (ENCODE_COST * layers as f64, TaskResult::Done),
                Task::Check { layers, .. } => (self.copy_cost * layers as f64, TaskResult::Done),
                Task::Fill(_) | Task::Apply(_) => (self.copy_cost, TaskResult::Done),
            };
            if let Task::Check { part, .. } = &task
                && self.rng.f64() < self.cards[part.device()].unreliability / 8.0
            {
                result = TaskResult::Wrong { piece: self.rng.usize(..task.pieces()) };
            }
            let seconds = cost * task.pieces() as f64;
            self.mark(&task, true, 0);
            self.events.push((self.now + seconds, Event::Task(task, result, seconds)));
        }
        for (device, card) in self.cards.clone().into_iter().enumerate() {
            while let Some(order) = self.schedule.next_order(device) {
                match order {
                    Order::Allocate(leases) => {
                        self.pinned
                            .extend(leases.iter().map(|lease| (lease.place(), lease.capacity())));
                        self.events.push((self.now + card.pinning, Event::Allocation(leases)));
                    }
                    Order::Step(lease) => self.start_step(device, card, lease),
                }
            }
        }
        // A step that starts can let the schedule make a launch, which then needs tasks.
        let wake_time = self.schedule.advance();
        let has_task = self.schedule.available_tasks() > 0;
        if has_task { self.start_work() } else { wake_time }
    }

    fn start_step(&mut self, device: usize, card: Card, lease: StepLease) {
        self.steps[lease.step().kernel] += 1;
        let mishap = (self.rng.f64() < card.unreliability).then(|| self.rng.u8(..8));
        let fault = |out_of_memory| Err(Fault { reason: "failed".into(), out_of_memory });
        let (delay, result) = match mishap {
            _ if lease.step().pieces > card.largest_launch => (0.0, fault(true)),
            Some(0) => (f64::INFINITY, fault(false)),
            Some(1..4) => (self.rng.f64(), Ok(None)),
            Some(kind) => (card.latency, fault(kind > 5)),
            None => {
                let layers_left = lease.step().layers.len() as f64;
                return self.queued[device].push(Queued { lease, layers_left, started: None });
            }
        };
        self.events.push((self.now + delay, Event::Step(lease, result)));
    }
}
