//! Ctrl-C and termination signals.

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) const STATUS: u8 = 130;

static DEFERRED: AtomicBool = AtomicBool::new(false);
static PENDING: AtomicBool = AtomicBool::new(false);

/// Makes a signal end the process without the crash guard blaming a driver.
pub(crate) fn install() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| {
        cl_cache::exiting();
        if PENDING.swap(true, Ordering::Relaxed) || !DEFERRED.load(Ordering::Relaxed) {
            std::process::exit(STATUS.into());
        }
    })
}

/// From now on the first signal is only recorded, so that results can be printed.
pub(crate) fn defer() {
    DEFERRED.store(true, Ordering::Relaxed);
}

pub(crate) fn is_pending() -> bool {
    PENDING.load(Ordering::Relaxed)
}
