//! The thread that waits for commands in the background.

use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::ExitGuard;
use crate::lock::lock;

/// A wait oversleeps by about this fraction of its length.
const PAUSE_DIVISOR: u32 = 32;
const SHORTEST_PAUSE: Duration = Duration::from_micros(30);
/// The longest pause when somebody is waiting.
pub(super) const PROMPT: Duration = Duration::from_millis(2);
/// The longest pause when only memory is to be freed.
pub(super) const LEISURELY: Duration = Duration::from_secs(5);

/// How long to sleep before the next poll.
pub(super) fn pause_after(waited: Duration, longest: Duration) -> Duration {
    (waited / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE, longest)
}

/// Each context has one, so that a driver that hangs holds up no other. Its thread runs only while
/// there are tasks.
#[derive(Default)]
pub(super) struct Watcher(Mutex<State>);

#[derive(Default)]
struct State {
    tasks: Vec<Task>,
    thread: Option<Thread>,
}

struct Task {
    /// Dropped only once it has said so, since it may own memory that the device is using.
    is_done: ManuallyDrop<Box<dyn FnMut() -> bool + Send>>,
    since: Instant,
    longest_pause: Duration,
}

impl Watcher {
    /// Calls `is_done` until it gives `true`, and then drops it. After an error it is kept, for the
    /// next thread that does start.
    pub(super) fn watch(
        self: &Arc<Self>,
        longest_pause: Duration,
        is_done: impl FnMut() -> bool + Send + 'static,
    ) -> io::Result<()> {
        let mut state = lock(&self.0);
        let is_done = ManuallyDrop::new(Box::new(is_done) as Box<_>);
        state.tasks.push(Task { is_done, since: Instant::now(), longest_pause });
        if let Some(thread) = &state.thread {
            thread.unpark();
            return Ok(());
        }
        let (watcher, exit) = (self.clone(), ExitGuard::without_renewal());
        let handle = thread::Builder::new().name("cl-watcher".to_owned()).spawn(move || {
            let _exit = exit;
            watcher.run();
        })?;
        state.thread = Some(handle.thread().clone());
        Ok(())
    }

    fn run(&self) {
        let mut tasks = Vec::new();
        loop {
            let mut state = lock(&self.0);
            tasks.append(&mut state.tasks);
            if tasks.is_empty() {
                state.thread = None;
                return;
            }
            drop(state);
            tasks = mem::take(&mut tasks).into_iter().filter_map(Task::poll).collect();
            let pause = |task: &Task| pause_after(task.since.elapsed(), task.longest_pause);
            if let Some(shortest) = tasks.iter().map(pause).min() {
                thread::park_timeout(shortest);
            }
        }
    }
}

impl Task {
    /// Gives the task back, unless it is done.
    fn poll(mut self) -> Option<Self> {
        match catch_unwind(AssertUnwindSafe(&mut *self.is_done)) {
            Ok(false) => return Some(self),
            Ok(true) => drop(ManuallyDrop::into_inner(self.is_done)),
            // A waker panicked, which must not end the other tasks.
            Err(_) => {}
        }
        None
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
