//! One device, as the policy sees it: what it owes, and since when.

use super::constants::*;
use super::sizing::Sizing;
use crate::health::{Condition, Health};
use crate::ledger::{Launch, LaunchId, StepLease};
use crate::worker::Span;

#[derive(Debug)]
pub(crate) struct DeviceState {
    pub(crate) health: Health,
    /// `None` until it has started.
    pub(crate) sizing: Option<Sizing>,
    /// When it was last given a launch.
    pub(crate) launched_at: f64,
    steps: Vec<RunningStep>,
    /// Seconds that its start, or an allocation, may still take.
    patience: Option<f64>,
    allocation_due: Option<f64>,
    /// The most seconds by which a step was late. It starts afresh with each launch that is delivered.
    pub(super) lateness: f64,
    /// The integral over time of the pieces in flight.
    piece_seconds: f64,
    /// Seconds for which it has had a step.
    pub(crate) busy: f64,
}

#[derive(Debug)]
struct RunningStep {
    launch: LaunchId,
    kernel: usize,
    pieces: usize,
    layers: f64,
    started: f64,
    /// The device's `piece_seconds` at that time.
    piece_seconds: f64,
    due: f64,
    /// Seconds that it may still take.
    patience: f64,
}

impl DeviceState {
    pub(crate) fn new(timeout: f64) -> Self {
        Self {
            health: Health::default(),
            sizing: None,
            launched_at: f64::NEG_INFINITY,
            steps: Vec::new(),
            patience: Some(STARTING_TIMEOUTS * timeout),
            allocation_due: None,
            lateness: 0.0,
            piece_seconds: 0.0,
            busy: 0.0,
        }
    }

    /// Its sizing, if it may be given work.
    pub(crate) fn ready(&self) -> Option<&Sizing> {
        self.sizing.as_ref().filter(|_| self.health.condition == Condition::Ready)
    }

    /// Whether it is starting or allocating.
    pub(crate) fn is_setting_up(&self) -> bool {
        self.patience.is_some()
    }

    pub(crate) fn start_allocation(&mut self, now: f64, slots: usize, timeout: f64) {
        self.patience = Some(timeout);
        self.allocation_due = Some(now + slots as f64 * SLOWEST_PINNING + LATE_GRACE);
    }

    pub(crate) fn finish_set_up(&mut self) {
        (self.patience, self.allocation_due) = (None, None);
        self.health.set(Condition::Ready);
    }

    /// Lets `seconds` pass, of which only `counted` use up the device's patience.
    pub(crate) fn pass_time(&mut self, seconds: f64, counted: f64) {
        self.piece_seconds += seconds * self.pieces_in_flight() as f64;
        if !self.steps.is_empty() {
            self.busy += seconds;
        }
        let steps = self.steps.iter_mut().map(|step| &mut step.patience);
        steps.chain(&mut self.patience).for_each(|patience| *patience -= counted);
    }

    pub(crate) fn start_step(&mut self, now: f64, lease: &StepLease, timeout: f64) {
        let (step, sizing) = (lease.step(), self.sizing.as_ref().expect("it has started"));
        let (speed, layers) = (sizing.speed(step.kernel), step.layers.len() as f64);
        // Later steps share the device with it, up to about a full load.
        let load = 2 * sizing.full_load().max(self.pieces_in_flight() + step.pieces);
        self.steps.push(RunningStep {
            launch: lease.launch(),
            kernel: step.kernel,
            pieces: step.pieces,
            layers,
            started: now,
            piece_seconds: self.piece_seconds,
            due: now + layers * (speed.latency + load as f64 / speed.rate) + LATE_GRACE,
            patience: timeout + layers * speed.latency * SLOWEST_STEP,
        });
    }

    pub(crate) fn finish_step(&mut self, now: f64, lease: &StepLease, span: Span) {
        let index = self.steps.iter().position(|step| step.launch == lease.launch());
        let RunningStep { started, piece_seconds, due, .. } =
            self.steps.remove(index.expect("the step was started"));
        if lease.step().is_last && self.ready().is_some() {
            self.lateness = 0.0;
        }
        self.lateness = self.lateness.max(now - due);
        // A driver without a clock gives empty spans, which would drive the latency to zero.
        let span = span.filter(|span| !span.is_empty() && now > started);
        if let Some((sizing, span)) = self.sizing.as_mut().zip(span) {
            let mean_load = (self.piece_seconds - piece_seconds) / (now - started);
            sizing.record_step(lease.step(), started..now, span, mean_load);
        }
        if self.steps.is_empty() {
            self.health.set(Condition::Ready);
        }
    }

    /// Seconds until it has done these launches of its own.
    pub(super) fn backlog(&self, now: f64, launches: &[Launch]) -> f64 {
        let Some(sizing) = &self.sizing else { return 0.0 };
        let unstarted = launches.iter().map(|launch| {
            let (step, layers) = (launch.step(), launch.layers() - launch.step().layers.end);
            step.pieces as f64 * layers as f64 / sizing.speed(step.kernel).rate
        });
        let load = self.pieces_in_flight() as f64;
        let running = self.steps.iter().map(|step| {
            let speed = sizing.speed(step.kernel);
            let layers_left =
                step.layers - (now - step.started) / speed.latency.max(load / speed.rate);
            step.pieces as f64 * layers_left.max(0.0) / speed.rate
        });
        unstarted.chain(running).sum()
    }

    /// Seconds between two looks at its steps. A driver's own wait spins a core and has no deadline.
    pub(crate) fn poll_interval(&self) -> f64 {
        let latency =
            self.sizing.as_ref().map_or(0.0, |sizing| sizing.speed(sizing.kernel_for(1)).latency);
        (latency / POLLS_A_LATENCY).clamp(SHORTEST_POLL, LONGEST_POLL)
    }

    pub(super) fn steps_in_flight(&self) -> usize {
        self.steps.len()
    }

    fn pieces_in_flight(&self) -> usize {
        self.steps.iter().map(|step| step.pieces).sum()
    }

    /// When its oldest step or its allocation should have ended, at the latest.
    pub(super) fn due(&self) -> Option<f64> {
        self.steps.iter().map(|step| step.due).chain(self.allocation_due).min_by(f64::total_cmp)
    }

    /// Seconds for which it may stay silent; `None` if it owes nothing.
    pub(super) fn patience(&self) -> Option<f64> {
        let steps = self.steps.iter().map(|step| step.patience);
        steps.chain(self.patience).min_by(f64::total_cmp).filter(|_| !self.health.is_dropped())
    }
}
