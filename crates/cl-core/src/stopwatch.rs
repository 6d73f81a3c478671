//! Time that leaves out suspensions.

use std::time::{Duration, Instant};

/// Measures how long the process has run, so that a suspended one does not blame its drivers.
///
/// The system's clocks go on during Ctrl-Z or `SIGSTOP`. So read this at least every
/// [`LONGEST_STEP`](Self::LONGEST_STEP): the rest of a longer gap is taken for a suspension.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    last_read: Instant,
    total: Duration,
}

impl Stopwatch {
    /// The most that one reading adds.
    pub const LONGEST_STEP: Duration = Duration::from_millis(100);

    /// Starts at zero.
    pub fn start() -> Self {
        Self { last_read: Instant::now(), total: Duration::ZERO }
    }

    /// The running time since the start.
    pub fn read(&mut self) -> Duration {
        let now = Instant::now();
        self.total += (now - self.last_read).min(Self::LONGEST_STEP);
        self.last_read = now;
        self.total
    }
}
