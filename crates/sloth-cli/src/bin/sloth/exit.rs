//! Leaving the process, at the end of the work or on a signal.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

type Cleanup = Box<dyn FnOnce() + Send>;

/// The signal thread takes this lock for good, so the files are settled only once.
static CLEANUP: Mutex<Option<Cleanup>> = Mutex::new(None);
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Skips the C exit handlers, which would pull a driver down under the thread that is still
/// starting it.
pub(crate) fn now(status: i32) -> ! {
    disarm();
    cl_cache::exiting();
    // Whatever could not be written has been reported already.
    let _ = io::stdout().flush();
    signal_hook::low_level::exit(status)
}

/// Sets what Ctrl-C and SIGTERM do before the process ends.
pub(crate) fn on_interrupt(cleanup: impl FnOnce() + Send + 'static) {
    *CLEANUP.lock().unwrap() = Some(Box::new(cleanup));
}

/// Withdraws the cleanup, or never returns if a signal has come. Ctrl-C also ends the writer
/// of a pipe, and what it had sent must not pass for the whole input.
pub(crate) fn disarm() {
    while INTERRUPTED.load(Ordering::SeqCst) {
        std::thread::park();
    }
    CLEANUP.lock().unwrap().take();
}

#[cfg(unix)]
pub(crate) fn handle_signals() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::{flag, iterator::Signals, low_level};

    // With a handler, a file size limit is a failed write like any full disk.
    flag::register(SIGXFSZ, Arc::default())?;
    // A second Ctrl-C does not wait for the cleanup.
    flag::register_conditional_default(SIGINT, Arc::clone(&INTERRUPTED))?;
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _for_good = clean_up();
            // Dying of the signal lets a shell stop its loop. Process 1 survives it.
            let _ = low_level::emulate_default_handler(signal);
            low_level::exit(128 + signal);
        }
    });
    Ok(())
}

#[cfg(windows)]
pub(crate) fn handle_signals() -> io::Result<()> {
    let interrupted = || {
        INTERRUPTED.store(true, Ordering::SeqCst);
        let _for_good = clean_up();
        signal_hook::low_level::exit(128 + signal_hook::consts::SIGINT)
    };
    ctrlc::set_handler(interrupted).map_err(io::Error::other)
}

fn clean_up() -> MutexGuard<'static, Option<Cleanup>> {
    cl_cache::exiting();
    let mut cleanup = CLEANUP.lock().unwrap();
    if let Some(cleanup) = cleanup.take() {
        cleanup();
    }
    cleanup
}
