//! Runs a closure on the calling thread and, beside it, on those of rayon's that are free.
//!
//! Called from outside the pool, rayon's own `join` and `scope` wait until a pool thread has run
//! their jobs. That costs tens of microseconds if the threads sleep, and any time if they are busy.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

type Work<'a> = &'a (dyn Fn() + Sync);

/// The caller spins for about as long as being woken would take, 40 µs, before it sleeps.
const SPINS: usize = 2000;

/// Our jobs in the global pool's queue. They outlast their calls while the pool is busy, and must
/// not pile up.
static QUEUED: AtomicUsize = AtomicUsize::new(0);

/// Calls `work` up to `threads` times side by side, once of them on this thread, and waits only for
/// the calls that have begun. So one call alone must be able to do all that there is to do.
pub(crate) fn run(threads: usize, work: Work) {
    if threads <= 1 || rayon::current_thread_index().is_some() {
        return fork(threads, work);
    }
    if QUEUED.load(Relaxed) >= 2 * rayon::current_num_threads() {
        return work();
    }
    // SAFETY: pool threads use `work` only under the read lock, and `_close` removes it under the
    // write lock before this function returns or unwinds.
    let erased = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
    let shared = Arc::new(SharedWork {
        work: RwLock::new(Some(erased)),
        helpers: AtomicUsize::new(0),
        most_helpers: threads - 1,
    });
    let _close = CloseOnDrop(&shared);
    // This wakes one thread too many, because the system may queue one behind the caller.
    for half in [threads / 2, threads - threads / 2] {
        let shared = Arc::clone(&shared);
        QUEUED.fetch_add(1, Relaxed);
        rayon::spawn(move || {
            QUEUED.fetch_sub(1, Relaxed);
            fork(half, &|| shared.help());
        });
    }
    work();
}

/// Inside the pool, `join` itself runs the half that no other thread took.
fn fork(threads: usize, work: Work) {
    if threads <= 1 {
        work();
    } else {
        rayon::join(|| fork(threads / 2, work), || fork(threads - threads / 2, work));
    }
}

struct SharedWork {
    /// `None` once the caller is done.
    work: RwLock<Option<Work<'static>>>,
    helpers: AtomicUsize,
    most_helpers: usize,
}

impl SharedWork {
    fn help(&self) {
        if self.helpers.fetch_add(1, Relaxed) < self.most_helpers
            && let Ok(guard) = self.work.try_read()
            && let Some(work) = *guard
        {
            work();
        }
    }
}

/// Waits for the helpers that have begun, and keeps out the others.
struct CloseOnDrop<'a>(&'a SharedWork);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        for _ in 0..SPINS {
            if self.0.work.try_write().is_ok() {
                break;
            }
            std::hint::spin_loop();
        }
        *self.0.work.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::thread::{current, sleep};
    use std::time::Duration;

    use super::*;

    /// Repeats a call until a pool thread takes part in it. The sleeps make a fault likely to show,
    /// and no timing can fail sound code.
    fn check_that_a_helper_is_waited_for(caller_panics: bool) {
        let caller = current().id();
        for _ in 0..10_000 {
            let (begun, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
            let work = || {
                if current().id() == caller {
                    sleep(Duration::from_millis(5));
                    if caller_panics {
                        resume_unwind(Box::new("the caller's panic"));
                    }
                } else {
                    begun.fetch_add(1, Relaxed);
                    sleep(Duration::from_millis(50));
                    ended.fetch_add(1, Relaxed);
                }
            };
            assert_eq!(catch_unwind(AssertUnwindSafe(|| run(2, &work))).is_err(), caller_panics);
            match (begun.load(Relaxed), ended.load(Relaxed)) {
                (0, 0) => {}
                helpers => return assert_eq!(helpers, (1, 1)),
            }
        }
        panic!("no pool thread ever helped");
    }

    #[test]
    fn a_helper_ends_before_the_call_returns() {
        check_that_a_helper_is_waited_for(false);
    }

    #[test]
    fn a_helper_ends_before_the_call_unwinds() {
        check_that_a_helper_is_waited_for(true);
    }

    #[test]
    fn inside_a_pool_every_thread_takes_part() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        let (barrier, calls) = (std::sync::Barrier::new(5), AtomicUsize::new(0));
        let work = || {
            barrier.wait();
            calls.fetch_add(1, Relaxed);
        };
        pool.install(|| run(5, &work));
        assert_eq!(calls.into_inner(), 5);
    }
}
