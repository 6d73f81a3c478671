//! Ctrl-C and termination signals.

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) const STATUS: u8 = 130;

static DEFERRED: AtomicBool = AtomicBool::new(false);
static PENDING: AtomicBool = AtomicBool::new(false);

/// Makes a signal end the process without the crash guard blaming a driver.
pub(crate) fn install() -> Result<(), ctrlc::Error> {
    #[cfg(unix)]
    let under_nohup = ignore_hangups();
    ctrlc::set_handler(|| {
        cl_cache::exiting();
        if PENDING.swap(true, Ordering::Relaxed) || !DEFERRED.load(Ordering::Relaxed) {
            std::process::exit(STATUS.into());
        }
    })?;
    // The handler has taken hangups over too.
    #[cfg(unix)]
    if under_nohup {
        ignore_hangups();
    }
    Ok(())
}

/// Says whether they were ignored already.
#[cfg(unix)]
#[allow(unsafe_code)]
fn ignore_hangups() -> bool {
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) == libc::SIG_IGN }
}

/// From now on the first signal is only recorded, so that results can be printed.
pub(crate) fn defer() {
    DEFERRED.store(true, Ordering::Relaxed);
}

pub(crate) fn is_pending() -> bool {
    PENDING.load(Ordering::Relaxed)
}
