//! Whether a device may be given work, and how much. Times are seconds.

use crate::worker::Fault;

/// A fault adds `FAULT_STRIKES` and a right launch takes one off: three faults in a row drop a
/// device, and so does getting more than a fifth of its launches wrong.
const FAULT_STRIKES: u32 = 4;
const DROPPING_STRIKES: u32 = 12;
/// The back-off after running out of memory doubles from the first of these to the second.
const FIRST_BACK_OFF: f64 = 0.05;
const LONGEST_BACK_OFF: f64 = 30.0;
/// A reset device can claim to be out of memory for ever. Once the back-off is this long, having no
/// room for a single piece counts like any other fault.
const HOPELESS_BACK_OFF: f64 = 5.0;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Condition {
    #[default]
    Starting,
    Ready,
    /// Its pieces were recalled, and it gets no more until it has answered.
    Late,
    Dropped {
        reason: String,
        is_hung: bool,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub(crate) condition: Condition,
    pub(crate) last_fault: Option<String>,
    strikes: u32,
    /// The most pieces in a launch or slot, after memory has run out. Zero if one piece failed.
    limit: Option<usize>,
    back_off: f64,
    /// When it may try for more memory again.
    retry_at: f64,
}

impl Health {
    pub(crate) fn is_dropped(&self) -> bool {
        matches!(self.condition, Condition::Dropped { .. })
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX).max(1)
    }

    /// The limit to judge its speed by; `None` while it is to have no work. After the back-off it
    /// counts as recovered, or it would look too slow for the launches that raise the limit.
    pub(crate) fn expected_limit(&self, now: f64) -> Option<usize> {
        match self.limit {
            Some(limit) if now < self.retry_at => (limit > 0).then_some(limit),
            _ => Some(usize::MAX),
        }
    }

    pub(crate) fn retry_at(&self) -> f64 {
        self.retry_at
    }

    /// Dropping is final, and keeps its first reason.
    pub(crate) fn set(&mut self, condition: Condition) {
        if !self.is_dropped() {
            self.condition = condition;
        }
    }

    /// After the back-off each right launch doubles the limit, until it is none.
    pub(crate) fn record_right_launch(&mut self, now: f64) {
        self.strikes = self.strikes.saturating_sub(1);
        if self.limit.is_some() && now >= self.retry_at {
            self.limit = self.limit().checked_mul(2);
            if self.limit.is_none() {
                self.back_off = 0.0;
            }
        }
    }

    /// Counts a fault on so many pieces.
    pub(crate) fn record_fault(&mut self, now: f64, fault: Fault, pieces: usize) {
        if fault.out_of_memory {
            self.limit = Some(self.limit.unwrap_or(usize::MAX).min(pieces / 2));
            self.back_off(now);
        }
        if !fault.out_of_memory || (pieces == 1 && self.back_off >= HOPELESS_BACK_OFF) {
            self.strikes += FAULT_STRIKES;
        }
        if self.strikes >= DROPPING_STRIKES {
            let reason = format!("it keeps failing: {fault}");
            self.set(Condition::Dropped { reason, is_hung: false });
        }
        self.last_fault = Some(fault.reason);
    }

    /// Failures within one back-off have one cause, and lengthen the next only once.
    pub(crate) fn back_off(&mut self, now: f64) {
        if now >= self.retry_at {
            self.back_off = (2.0 * self.back_off).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
        }
        self.retry_at = now + self.back_off;
    }
}
