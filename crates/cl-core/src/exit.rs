//! Leaving the process while a driver is at work.
//!
//! `exit` runs the destructors of every loaded library, latest first, and stops no thread. A thread
//! that is inside a driver then crashes on what they have freed. The remedy is an exit handler that
//! runs before them and ends the process itself.
#![allow(unsafe_code)]

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::lock::lock;

static GUARDS: AtomicUsize = AtomicUsize::new(0);
static CLEANUPS: Mutex<Vec<fn()>> = Mutex::new(Vec::new());

/// Makes it safe for the process to exit while drivers are at work, on any thread.
///
/// While one exists, `exit` or a return from `main` runs the program's own exit handlers, flushes
/// C's streams, and ends with the program's status. Shared libraries' destructors are skipped.
/// Discovery holds one, and so do the set-ups and threads of `cl-cache`.
///
/// If the exiting thread is not the main one and has never made a guard, destructors that a driver
/// registered since the latest guard or [renewal](Self::renew) still run.
///
/// This needs glibc, the only C library that tells an exit handler the status. Elsewhere the
/// process exits as usual.
#[derive(Debug)]
#[must_use = "the exit is safe only while this is held"]
pub struct ExitGuard(());

impl ExitGuard {
    /// A new guard.
    pub fn new() -> Self {
        let guard = Self::without_renewal();
        guard.renew();
        guard
    }

    /// For threads that start too often to keep memory each time.
    pub(crate) fn without_renewal() -> Self {
        GUARDS.fetch_add(1, Ordering::SeqCst);
        Self(())
    }

    /// A guard that also has `cleanup` run, once, if the process exits while any guard exists.
    pub fn with_cleanup(cleanup: fn()) -> Self {
        let mut cleanups = lock(&CLEANUPS);
        if !cleanups.iter().any(|known| std::ptr::fn_addr_eq(*known, cleanup)) {
            cleanups.push(cleanup);
        }
        Self::new()
    }

    /// Covers the destructors that drivers have registered since. Each call keeps 32 bytes for good.
    pub fn renew(&self) {
        system::register_handler();
    }
}

impl Default for ExitGuard {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, Ordering::SeqCst);
    }
}

fn is_guarded() -> bool {
    GUARDS.load(Ordering::SeqCst) > 0
}

fn clean_up() {
    let cleanups = std::mem::take(&mut *lock(&CLEANUPS));
    for cleanup in cleanups {
        cleanup();
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod system {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;
    use std::sync::Once;

    unsafe extern "C" {
        /// Its address stands for the executable or library that this code is linked into.
        static __dso_handle: u8;
        fn __cxa_finalize(library: *const u8);
        fn fcloseall() -> c_int;
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    /// Compilers register destructors as they go, so a handler does not stay the latest. But the
    /// exiting thread's locals are dropped before any handler runs, and this one registers again.
    struct ThreadHook;

    impl Drop for ThreadHook {
        fn drop(&mut self) {
            if super::is_guarded() {
                register_handler();
            }
        }
    }

    extern "C" fn hook_this_thread() {
        thread_local!(static HOOK: ThreadHook = const { ThreadHook });
        // Fails only on a thread that is ending.
        let _ = HOOK.try_with(|_| ());
    }

    /// The main thread usually ends the process, and may never call this crate.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static HOOK_MAIN_THREAD: extern "C" fn() = hook_this_thread;

    pub(super) fn register_handler() {
        static STAY_LOADED: Once = Once::new();
        STAY_LOADED.call_once(stay_loaded);
        hook_this_thread();
        // SAFETY: the handler has the right signature, and its code stays loaded.
        unsafe { on_exit(end_process, null_mut()) };
    }

    /// In a shared library, keeps `dlclose` from unmapping the handler.
    fn stay_loaded() {
        // SAFETY: zeros are a valid `Dl_info`, and the flags make `dlopen` load nothing.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(end_process as *const c_void, &mut info) != 0 {
                let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
                libc::dlopen(info.dli_fname, flags);
            }
        }
    }

    extern "C" fn end_process(status: c_int, _: *mut c_void) {
        if !super::is_guarded() {
            return;
        }
        super::clean_up();
        // SAFETY: these are the steps of `exit`, less the handlers of other libraries.
        unsafe {
            __cxa_finalize(&raw const __dso_handle);
            fcloseall();
            libc::_exit(status);
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod system {
    use std::sync::Once;

    pub(super) fn register_handler() {
        extern "C" fn at_exit() {
            if super::is_guarded() {
                super::clean_up();
            }
        }
        static REGISTER: Once = Once::new();
        // SAFETY: the handler has the right signature, and uses only statics.
        REGISTER.call_once(|| _ = unsafe { libc::atexit(at_exit) });
    }
}
