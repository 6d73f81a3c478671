//! The set-ups that this process has in progress, and the marker files that outlive a crash.
//!
//! A process keeps one locked marker for each thing that it is setting up. The system unlocks it
//! when the process dies, so an unlocked marker is one crash, and a locked one a live process.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use crate::ItemKind;
use crate::entry::Entry;
use crate::folder::Folder;
use crate::key::Key;

static STATE: Mutex<State> = Mutex::new(State { attempts: Vec::new(), exiting: false });
static ATTEMPT_ENDED: Condvar = Condvar::new();

struct State {
    attempts: Vec<Attempt>,
    exiting: bool,
}

struct Attempt {
    subject: Subject,
    /// The thread of each guard; the attempt ends with the last.
    holders: Vec<ThreadMark>,
    /// It has crashed before, so it runs alone.
    suspect: bool,
    started: Instant,
    hang_limit: Duration,
    label: String,
    /// The locked file and its path.
    marker: Option<(File, PathBuf)>,
}

/// What is set up, and where that is recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(crate) folder: Folder,
    pub(crate) key: Key,
}

/// Identifies a thread even in an exit handler, where `thread::current` may be gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadMark(usize);

impl ThreadMark {
    fn current() -> Self {
        thread_local!(static ANCHOR: u8 = const { 0 });
        Self(ANCHOR.with(|anchor| std::ptr::from_ref(anchor).addr()))
    }
}

impl Subject {
    /// The markers of set-ups that never ended since the last one that did.
    pub(crate) fn crashes(&self) -> Vec<PathBuf> {
        let files = self.folder.own_files().unwrap_or_default().into_iter();
        let markers = files.filter(|file| file.kind == ItemKind::Crash && file.key == self.key);
        markers.map(|file| file.path).filter(|path| is_abandoned(path)).collect()
    }

    /// Starts an attempt, or joins the one in progress.
    pub(crate) fn begin(&self, label: String, hang_limit: Duration) -> io::Result<ThreadMark> {
        excuse_at_exit();
        let (thread, suspect) = (ThreadMark::current(), !self.crashes().is_empty());
        // A crash marks everything in progress. Running a suspect alone clears the innocent
        // before their second mark.
        let must_wait = |state: &mut State| {
            let related = |a: &Attempt| a.subject == *self || a.holders.contains(&thread);
            !state.attempts.iter().any(related)
                && state.attempts.iter().any(|other| (suspect || other.suspect) && !other.is_hung())
        };
        let (mut state, _) = (ATTEMPT_ENDED.wait_timeout_while(state(), hang_limit, must_wait))
            .unwrap_or_else(PoisonError::into_inner);
        if state.exiting {
            return Err(io::Error::other("the process is exiting"));
        }
        if let Some(attempt) = state.attempts.iter_mut().find(|attempt| attempt.subject == *self) {
            attempt.holders.push(thread);
            return Ok(thread);
        }
        let (subject, holders, started) = (self.clone(), vec![thread], Instant::now());
        let mut attempt =
            Attempt { subject, holders, suspect, started, hang_limit, label, marker: None };
        if !ctrl_c_would_kill() {
            attempt.mark()?;
        }
        state.attempts.push(attempt);
        Ok(thread)
    }

    /// Leaves the attempt. When the last holder does, earlier crashes are forgiven.
    pub(crate) fn end(&self, thread: ThreadMark) {
        let mut state = state();
        let Some(index) = state.attempts.iter().position(|a| a.subject == *self) else { return };
        let holders = &mut state.attempts[index].holders;
        if let Some(holder) = holders.iter().position(|&holder| holder == thread) {
            holders.swap_remove(holder);
        }
        if holders.is_empty() {
            state.attempts.swap_remove(index).unmark();
            self.crashes().iter().for_each(|marker| forget(marker));
            ATTEMPT_ENDED.notify_all();
        }
    }
}

impl Attempt {
    fn mark(&mut self) -> io::Result<()> {
        let Subject { folder, key } = &self.subject;
        let mut file = folder.temporary(*key)?;
        file.write_all(&Entry { label: self.label.clone(), ..Entry::default() }.encode(*key))?;
        // Locked before it gets its name, so that nobody sees it unlocked.
        file.as_file().try_lock()?;
        self.marker = Some(folder.mark(file)?);
        Ok(())
    }

    fn unmark(&mut self) {
        if let Some((_lock, path)) = self.marker.take() {
            forget(&path);
        }
    }

    fn is_hung(&self) -> bool {
        self.started.elapsed() >= self.hang_limit
    }
}

/// Tells the crash guard that the process is ending on purpose, so that set-ups in progress do not
/// count as crashes. One that has outlasted its [hang limit](crate::Cache::hang_limit) still
/// counts.
///
/// Call it on Ctrl-C, from a thread such as the `ctrlc` crate's and not from a raw signal handler.
/// Returning from `main` needs no call, nor does `std::process::exit` on Unix.
pub fn exiting() {
    excuse(|_| true);
}

fn excuse(eligible: impl Fn(&Attempt) -> bool) {
    let mut state = state();
    state.exiting = true;
    for attempt in &mut state.attempts {
        if !attempt.is_hung() && eligible(attempt) {
            attempt.unmark();
        } else if attempt.marker.is_none() {
            // Nobody is left to tell of a failure.
            let _ = attempt.mark();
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
    *UNHANDLED.get_or_init(unhandled) && File::open("/dev/tty").is_ok()
}

/// Windows does not tell whether there is a handler.
#[cfg(not(unix))]
fn ctrl_c_would_kill() -> bool {
    false
}

#[allow(unsafe_code)]
fn excuse_at_exit() {
    // An exit from inside a set-up is the driver's doing: compilers exit on fatal errors.
    extern "C" fn at_exit() {
        excuse(|attempt| !attempt.holders.contains(&ThreadMark::current()));
    }
    static REGISTER: Once = Once::new();
    // SAFETY: the handler does not unwind, and uses only statics that are never destroyed.
    REGISTER.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// Whether no living process holds this marker.
pub(crate) fn is_abandoned(marker: &Path) -> bool {
    // An owner that ends normally removes its marker and then unlocks it.
    File::open(marker).is_ok_and(|file| file.try_lock_shared().is_ok()) && marker.exists()
}

fn forget(marker: &Path) {
    if let Err(error) = fs::remove_file(marker) {
        tracing::debug!("removing {}: {error}", marker.display());
    }
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
