//! The thread that ends the process on a signal.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use signal_hook::low_level;

use crate::console::Console;
use crate::interrupt::{self, PENDING};

/// How long a command that has [deferred](interrupt::defer) signals may take to end by itself.
const DEFERRAL_LIMIT: Duration = Duration::from_secs(10);
/// A reader that has stopped reading must not keep the process alive.
const REPORT_LIMIT: Duration = Duration::from_secs(1);

#[cfg(unix)]
pub(crate) fn install(console: Console) -> io::Result<()> {
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::{flag, iterator::Signals};

    /// `timeout` signals both its child and the process group, which is not a second Ctrl-C.
    const SAME_EVENT: Duration = Duration::from_millis(50);

    // With a handler, a file size limit is a failed write like any full disk.
    flag::register(SIGXFSZ, Arc::default())?;

    let mut handled = vec![SIGINT, SIGTERM, SIGHUP];
    handled.retain(|&signal| !is_ignored(signal));
    let mut signals = Signals::new(&handled)?;
    let next_ctrl_c_kills = Arc::new(AtomicBool::new(false));
    if handled.contains(&SIGINT) {
        flag::register_conditional_default(SIGINT, Arc::clone(&next_ctrl_c_kills))?;
    }
    let watch = move || {
        if let Some(signal) = signals.forever().next() {
            cl_cache::exiting();
            thread::sleep(SAME_EVENT);
            next_ctrl_c_kills.store(true, SeqCst);
            wind_up(console, signal);
            // Dying of the signal lets a shell stop its loop. Process 1 survives it.
            let _ = low_level::emulate_default_handler(signal);
            low_level::exit(128 + signal);
        }
    };
    thread::Builder::new()
        .name("signals".into())
        .spawn(watch)
        .map_err(|cause| io::Error::other(format!("cannot start a thread: {cause}")))?;
    // Only now, because a command that sees the flag waits for that thread.
    for signal in handled {
        flag::register(signal, Arc::clone(&PENDING))?;
    }
    Ok(())
}

/// As `nohup` leaves SIGHUP, and a script leaves SIGINT for a job in the background.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
pub(crate) fn install(console: Console) -> io::Result<()> {
    use signal_hook::consts::SIGINT;

    let interrupted = move || {
        cl_cache::exiting();
        wind_up(console, SIGINT);
        low_level::exit(128 + SIGINT)
    };
    ctrlc::set_handler(interrupted).map_err(io::Error::other)
}

/// Runs the cleanup, and reports the signal as an error.
fn wind_up(console: Console, signal: i32) {
    PENDING.store(true, SeqCst);
    if interrupt::is_deferred() {
        thread::sleep(DEFERRAL_LIMIT);
    }
    let name = low_level::signal_name(signal).unwrap_or("a signal");
    let message = match interrupt::clean_up() {
        Some(advice) => format!("interrupted by {name}; {advice}"),
        None => format!("interrupted by {name}"),
    };
    let (sender, reported) = mpsc::channel();
    // If this thread is refused, the sender is dropped, and the exit status alone tells.
    let _ = thread::Builder::new().spawn(move || {
        console.fail(&message, 128 + signal as u8);
        sender.send(())
    });
    let _ = reported.recv_timeout(REPORT_LIMIT);
}
