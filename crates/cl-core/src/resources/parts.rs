//! One command that reaches the driver as several.

use super::queue_state::{Exclusive, QueueState};
use crate::Event;

/// The parts so far. While it lives, other threads wait to enqueue, so none sees half the command.
pub(super) struct Parts<'a> {
    _exclusive: Exclusive<'a>,
    events: Vec<Event>,
}

impl<'a> Parts<'a> {
    pub(super) fn begin(queue: &'a QueueState) -> Self {
        Self { _exclusive: queue.exclusive(), events: Vec::new() }
    }

    pub(super) fn push(&mut self, part: Event) {
        self.events.push(part);
    }

    /// The event of the whole: it fails if any part does, and its profile spans them all.
    pub(super) fn end(mut self) -> Event {
        let last = self.events.pop().expect("a command has a part");
        last.set_earlier_parts(self.events);
        last
    }
}
