//! What a command does about SIGINT, SIGTERM and SIGHUP.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

type Cleanup = Box<dyn FnOnce() -> Option<String> + Send>;

/// Set in the signal handler itself, so before any effect of the signal on a pipe is seen.
pub(crate) static PENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static DEFERRED: AtomicBool = AtomicBool::new(false);
static CLEANUP: Mutex<Option<Cleanup>> = Mutex::new(None);

/// Sets what a signal does before the process ends, in place of any earlier cleanup. It runs on
/// another thread while the work goes on, and may return advice for the message.
pub fn set_cleanup(cleanup: impl FnOnce() -> Option<String> + Send + 'static) {
    *CLEANUP.lock().unwrap() = Some(Box::new(cleanup));
}

/// Withdraws the cleanup, or never returns if a signal has come. Call it before publishing a
/// file: Ctrl-C also ends the writer of a pipe, whose part must not pass for the whole input.
pub fn disarm() {
    block_if_ending();
    CLEANUP.lock().unwrap().take();
}

/// From now on a signal only sets [`is_pending`], and the command has ten seconds to print its
/// result and return. After that it is ended as usual.
pub fn defer() {
    DEFERRED.store(true, SeqCst);
}

/// Whether a signal has come.
pub fn is_pending() -> bool {
    PENDING.load(SeqCst)
}

pub(crate) fn is_deferred() -> bool {
    DEFERRED.load(SeqCst)
}

/// Leaves the last word to the signal thread, if that is ending the process.
pub(crate) fn block_if_ending() {
    while is_pending() && !is_deferred() {
        std::thread::park();
    }
}

/// Runs the cleanup, and returns its advice.
pub(crate) fn clean_up() -> Option<String> {
    let cleanup = CLEANUP.lock().unwrap().take();
    cleanup?()
}
