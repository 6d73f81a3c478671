//! The set-ups that this process has in progress.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use cl_core::{ExitGuard, Stopwatch};

use crate::crashes::{self, Record, Subject};

/// How often the age of each attempt is read.
const TICK: Duration = Duration::from_millis(20);

static STATE: Mutex<State> =
    Mutex::new(State { attempts: Vec::new(), has_timer: false, is_exiting: false });
/// An attempt has ended or hung.
static CHANGED: Condvar = Condvar::new();

struct State {
    attempts: Vec<Attempt>,
    has_timer: bool,
    is_exiting: bool,
}

struct Attempt {
    subject: Subject,
    label: String,
    round: u32,
    /// The thread of each guard; the attempt ends with the last.
    holders: Vec<ThreadId>,
    /// It has crashed before, so it runs alone.
    is_suspect: bool,
    age: Stopwatch,
    hang_limit: Duration,
    is_hung: bool,
    record: Option<Record>,
}

impl Attempt {
    fn write_record(&mut self) {
        if self.record.is_none() {
            let written = self.subject.record(&self.label, self.round);
            self.record = written.inspect_err(|why| tracing::debug!("no crash guard: {why}")).ok();
        }
    }

    /// From now on it counts, however the process ends.
    fn declare_hung(&mut self) {
        self.is_hung = true;
        self.write_record();
        CHANGED.notify_all();
    }

    fn check_age(&mut self) {
        if !self.is_hung && self.age.read() >= self.hang_limit {
            self.declare_hung();
        }
    }
}

/// Starts an attempt, or joins the one in progress. Returns whether it must be ended.
pub(crate) fn begin(subject: &Subject, label: String, hang_limit: Duration) -> bool {
    let (thread, crashes) = (thread::current().id(), subject.crashes());
    let is_suspect = !crashes.is_empty();
    // A crash counts against everything in progress. Running a suspect alone clears the others
    // before their second.
    let must_wait = |state: &mut State| {
        let is_related =
            |other: &Attempt| other.subject == *subject || other.holders.contains(&thread);
        let conflicts = |other: &Attempt| (is_suspect || other.is_suspect) && !other.is_hung;
        !state.attempts.iter().any(is_related) && state.attempts.iter().any(conflicts)
    };
    let waited = CHANGED.wait_timeout_while(state(), hang_limit, must_wait);
    let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
    if state.is_exiting {
        return false;
    }
    if let Some(attempt) = state.attempts.iter_mut().find(|attempt| attempt.subject == *subject) {
        attempt.holders.push(thread);
        return true;
    }
    let mut attempt = Attempt {
        subject: subject.clone(),
        label,
        round: crashes::next_round(&crashes),
        holders: vec![thread],
        is_suspect,
        age: Stopwatch::start(),
        hang_limit,
        is_hung: false,
        record: None,
    };
    if !ctrl_c_would_kill() {
        attempt.write_record();
    }
    state.attempts.push(attempt);
    if !state.has_timer {
        // Without it, no attempt is found to hang.
        state.has_timer =
            thread::Builder::new().name("cl-set-up".into()).spawn(time_attempts).is_ok();
    }
    true
}

/// Leaves the attempt. When the last holder does, earlier crashes are forgotten.
pub(crate) fn end(subject: &Subject, thread: ThreadId) {
    let mut state = state();
    let Some(index) = state.attempts.iter().position(|a| a.subject == *subject) else { return };
    let holders = &mut state.attempts[index].holders;
    if let Some(holder) = holders.iter().position(|&holder| holder == thread) {
        holders.swap_remove(holder);
    }
    if holders.is_empty() {
        state.attempts.swap_remove(index);
        subject.forget_crashes();
        CHANGED.notify_all();
    }
}

/// Says that the caller has given up waiting for this attempt.
pub(crate) fn declare_hung(subject: &Subject) {
    if let Some(attempt) = state().attempts.iter_mut().find(|a| a.subject == *subject) {
        attempt.declare_hung();
    }
}

fn time_attempts() {
    loop {
        thread::sleep(TICK);
        let mut state = state();
        state.attempts.iter_mut().for_each(Attempt::check_age);
        if state.is_exiting || state.attempts.iter().all(|attempt| attempt.is_hung) {
            state.has_timer = false;
            return;
        }
        // A compiler registers destructors as it goes.
        drop(ExitGuard::new());
    }
}

/// Tells the crash guard that the process is ending on purpose, so that set-ups in progress do not
/// count as crashes. One that has outlasted its [hang limit](crate::Cache::hang_limit) still
/// counts.
///
/// Call it on Ctrl-C, from a thread such as the `ctrlc` crate's and not from a raw signal handler.
/// Returning from `main` needs no call, nor does `std::process::exit` on Unix.
pub fn exiting() {
    // This thread is likely to call `exit`, which is fully safe only on one that has had a guard.
    drop(ExitGuard::new());
    let mut state = state();
    state.is_exiting = true;
    for attempt in &mut state.attempts {
        attempt.check_age();
        if !attempt.is_hung {
            attempt.record = None;
        }
    }
}

/// Whether the process has a terminal and no Ctrl-C handler. Its sudden death then proves nothing.
#[cfg(unix)]
#[allow(unsafe_code)]
fn ctrl_c_would_kill() -> bool {
    // Asked once, before discovery: drivers built on LLVM add a handler that only dies tidily.
    static UNHANDLED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
    let unhandled = || unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_DFL
    };
    *UNHANDLED.get_or_init(unhandled) && std::fs::File::open("/dev/tty").is_ok()
}

/// Windows does not tell whether there is a handler.
#[cfg(not(unix))]
fn ctrl_c_would_kill() -> bool {
    false
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
