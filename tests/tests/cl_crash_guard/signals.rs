//! Ctrl-C on a real terminal, suspensions, and threads that wait for each other.
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::ptr::null_mut;

use super::*;

/// The running time that a suspended step is allowed. It needs a few milliseconds.
const LIMIT: Duration = Duration::from_secs(3);

/// Also gives the process a Ctrl-C handler, so that crashes count when a person runs the tests.
pub(super) fn tests(setup: Setup) -> Vec<Test> {
    extern "C" fn leave(_: i32) {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { libc::_exit(130) }
    }
    // SAFETY: the handler has the right signature.
    unsafe { libc::signal(libc::SIGINT, leave as *const () as libc::sighandler_t) };
    vec![
        Test::sandboxed("a_bystander_is_not_blamed", setup.clone(), a_bystander_is_not_blamed),
        Test::helper("set up together", set_up_together),
        Test::sandboxed("a_suspension_never_counts", setup.clone(), a_suspension_never_counts),
        Test::helper("suspend discovery", suspend_discovery),
        Test::helper("suspend a set-up", || {
            abandon_a_set_up(Cache::default().hang_limit(LIMIT));
            suspend();
        }),
        Test::sandboxed("only_the_unhandled_ctrl_c_is_excused_on_a_terminal", setup, ctrl_c),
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

fn ctrl_c(sandbox: &Sandbox) {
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

/// The kernel's letter for what a process or thread is doing.
fn state_of(id: u32) -> char {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.chars().next().unwrap()
}

/// Device 1 starts while device 0 is in the middle of its set-up. That ends only if device 1's
/// thread goes to sleep, which it does only to wait for its turn.
fn set_up_together() {
    let (cache, devices) = (Cache::default(), harness::devices());
    let guard = cache.guard(&devices[0]);
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: `gettid` has no preconditions.
            sender.send(unsafe { libc::gettid() } as u32).unwrap();
            set_up(&cache, &devices[1]);
        });
        let thread = receiver.recv().unwrap();
        if cache.list().unwrap().iter().all(|item| item.kind != ItemKind::Crash) {
            std::thread::sleep(LONG);
        }
        assert!(harness::eventually(|| state_of(thread) == 'S'));
        drop(guard);
    });
}

fn a_bystander_is_not_blamed(sandbox: &Sandbox) {
    die(sandbox, 2, "set up together", Fault::always(Action::Crash).function("clCreateContext"));
    assert_eq!(chosen(sandbox, "auto"), "[0]");
}

fn suspend() {
    // SAFETY: `raise` has no preconditions.
    unsafe { libc::raise(libc::SIGSTOP) };
}

fn suspend_discovery() {
    // Loaded beforehand, so that the timeout covers only the hang.
    opencl3::device::get_all_devices(opencl3::device::CL_DEVICE_TYPE_ALL).unwrap();
    faults::arm([Fault::nth(1, Action::Hang)]);
    std::thread::spawn(|| {
        assert!(harness::eventually(|| !faults::stats().fired.is_empty()));
        suspend();
        // Lets discovery look at its clock before it has the answer.
        std::thread::sleep(SHORT);
        faults::release();
    });
    choose(&Cache::default().discovery(Discovery::default().timeout(LIMIT)));
}

fn a_suspension_never_counts(sandbox: &Sandbox) {
    for helper in ["suspend discovery", "suspend a set-up"] {
        let running = sandbox.spawn(&mut sandbox.helper(helper));
        assert!(harness::eventually(|| state_of(running.id()) == 'T'));
        std::thread::sleep(LIMIT);
        // SAFETY: the process is this test's child, and has not been waited for.
        unsafe { libc::kill(running.id() as i32, libc::SIGCONT) };
        assert_eq!(running.succeed(), "[0, 1]");
        assert_eq!(Cache::at(sandbox.cache_dir()).forget_crashes().unwrap(), [], "{helper}");
    }
}
