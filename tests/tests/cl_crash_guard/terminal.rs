//! Ctrl-C on a real terminal.
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::ptr::null_mut;

use super::*;

/// Also gives the process a Ctrl-C handler, so that crashes count when a person runs the tests.
pub(super) fn tests(setup: Setup) -> [Test; 3] {
    extern "C" fn leave(_: i32) {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { libc::_exit(130) }
    }
    // SAFETY: the handler has the right signature.
    unsafe { libc::signal(libc::SIGINT, leave as *const () as libc::sighandler_t) };
    [
        Test::sandboxed("only_the_unhandled_ctrl_c_is_excused_on_a_terminal", setup, check),
        Test::helper("ctrl-c", || {
            let keyboard = attach_without_a_handler();
            abandon_a_set_up(Cache::default());
            // SAFETY: one byte, to an open descriptor.
            unsafe { libc::write(keyboard, c"\x03".as_ptr().cast(), 1) };
            std::thread::sleep(LONG);
        }),
        Test::helper("hang on a terminal", || {
            attach_without_a_handler();
            abandon_a_set_up(Cache::default().hang_limit(Duration::ZERO));
        }),
    ]
}

/// Makes a new pseudo-terminal this process's own, and returns its keyboard's end.
fn attach_without_a_handler() -> i32 {
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: the pointers are valid or optional.
    unsafe {
        libc::setsid();
        assert_eq!(
            libc::openpty(&mut keyboard, &mut terminal, null_mut(), null_mut(), null_mut()),
            0
        );
        assert_eq!(libc::ioctl(terminal, libc::TIOCSCTTY as _, 0), 0);
        libc::signal(libc::SIGHUP, libc::SIG_IGN);
        libc::signal(libc::SIGINT, libc::SIG_DFL);
    }
    keyboard
}

fn check(sandbox: &Sandbox) {
    for _ in 0..2 {
        let status = sandbox.spawn(&mut sandbox.helper("ctrl-c")).wait();
        assert_eq!(status.signal(), Some(libc::SIGINT));
    }
    for _ in 0..2 {
        assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
        sandbox.succeed(&mut sandbox.helper("hang on a terminal"));
    }
    assert_eq!(chosen(sandbox, "auto"), "[1]");
}
