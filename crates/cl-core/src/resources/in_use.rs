//! Host memory that outlives the commands that use it.

use std::mem::ManuallyDrop;
use std::time::Duration;

use crate::Event;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Drops `memory` once `event` has ended, without making the caller wait.
///
/// If the command never ends, or its driver no longer says, the memory is never freed.
fn drop_after<T: Send + 'static>(event: Event, memory: T) {
    if event.has_ended().unwrap_or(false) {
        return;
    }
    // Leaks if the thread cannot start.
    let memory = ManuallyDrop::new(memory);
    let reaper = std::thread::Builder::new().name("cl-reaper".to_owned()).spawn(move || {
        let mut pause = FIRST_PAUSE;
        while !event.has_ended().unwrap_or(false) {
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        drop(ManuallyDrop::into_inner(memory));
    });
    if let Err(error) = reaper {
        tracing::warn!("leaking the memory of an unfinished transfer: {error}");
    }
}

/// A value that the `last` command on it may still be using.
#[derive(Debug)]
pub(super) struct InUse<T: Default + Send + 'static> {
    pub(super) memory: T,
    pub(super) last: Option<Event>,
}

impl<T: Default + Send + 'static> Drop for InUse<T> {
    fn drop(&mut self) {
        if let Some(event) = self.last.take() {
            drop_after(event, std::mem::take(&mut self.memory));
        }
    }
}
