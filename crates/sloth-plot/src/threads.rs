//! Threads that fail together, and the cap on how many compute.

use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use sloth_cpu::Backend;

use crate::error::{Error, Result};

/// The processors that check and decode. Clones share one cap.
#[derive(Clone)]
pub struct Cpu {
    threads: NonZeroUsize,
    backend: Backend,
    idle: Arc<(Mutex<usize>, Condvar)>,
}

impl Cpu {
    /// At most `threads` compute at once, and never more than there are cores.
    pub fn new(threads: NonZeroUsize, backend: Backend) -> Self {
        let threads = thread::available_parallelism().map_or(threads, |cores| cores.min(threads));
        Self { threads, backend, idle: Arc::new((Mutex::new(threads.get()), Condvar::new())) }
    }

    /// How many threads compute at once.
    pub fn threads(&self) -> NonZeroUsize {
        self.threads
    }

    /// The arithmetic.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Waits until `work` is within the cap, and runs it.
    pub(crate) fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        let (idle, freed) = &*self.idle;
        *freed.wait_while(lock(idle), |idle| *idle == 0).unwrap() -= 1;
        let _give_back = OnDrop(|| {
            *lock(idle) += 1;
            freed.notify_one();
        });
        work()
    }

    /// Runs a read or write. Waiting for a disk is free, but a copy in memory counts as computing.
    pub(crate) fn transfer<T>(&self, is_copy: bool, work: impl FnOnce() -> T) -> T {
        if is_copy { self.compute(work) } else { work() }
    }
}

impl Default for Cpu {
    /// Every core, with the fastest back end.
    fn default() -> Self {
        Self::new(NonZeroUsize::MAX, Backend::best())
    }
}

/// Runs a function when it is dropped, also by a panic.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// For the paths that end a run, which must also work while another thread panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) type Task<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Runs `own` on this thread, and each other task on a new one. An `optional` task is left out
/// if the system refuses its thread.
///
/// The first error or panic calls `stop`, which must make all tasks end. That error is returned.
pub(crate) fn run_together(
    own: impl FnOnce() -> Result<()>,
    required: &[Task],
    optional: &[Task],
    stop: &(dyn Fn() + Sync),
) -> Result<()> {
    let first_error = Mutex::new(None);
    let fail = |error| {
        let mut first = lock(&first_error);
        if matches!(*first, None | Some(Error::Stopped)) {
            *first = Some(error);
        }
        drop(first);
        stop();
    };
    let stop_on_panic = || {
        if thread::panicking() {
            stop();
        }
    };
    thread::scope(|scope| {
        let _guard = OnDrop(stop_on_panic);
        let spawn = |task| {
            let task: Task = task;
            thread::Builder::new().spawn_scoped(scope, move || {
                let _guard = OnDrop(stop_on_panic);
                task().unwrap_or_else(fail);
            })
        };
        if let Some(refusal) = required.iter().find_map(|&task| spawn(task).err()) {
            return fail(Error::Thread(refusal));
        }
        for &task in optional {
            if spawn(task).is_err() {
                break;
            }
        }
        own().unwrap_or_else(fail);
    });
    first_error.into_inner().unwrap().map_or(Ok(()), Err)
}

/// A value that threads get in the order of their tickets, which count from 0.
pub(crate) struct Turns<T> {
    value: Mutex<T>,
    /// The ticket whose turn it is, or `None` once stopped.
    next: Mutex<Option<usize>>,
    /// One for each thread, so that a turn wakes only its owner.
    called: Vec<Condvar>,
}

impl<T> Turns<T> {
    pub(crate) fn new(value: T, threads: usize) -> Self {
        let called = (0..threads).map(|_| Condvar::new()).collect();
        Self { value: Mutex::new(value), next: Mutex::new(Some(0)), called }
    }

    /// Runs `work` in the turn of `ticket`. After an error no later turn comes.
    pub(crate) fn take<R>(
        &self,
        ticket: usize,
        work: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<R> {
        let called = |ticket: usize| &self.called[ticket % self.called.len()];
        let is_early = |next: &mut Option<usize>| next.is_some_and(|next| next != ticket);
        called(ticket).wait_while(lock(&self.next), is_early).unwrap().ok_or(Error::Stopped)?;
        let result = work(&mut lock(&self.value))?;
        if let Some(next) = &mut *lock(&self.next) {
            *next += 1;
        }
        called(ticket + 1).notify_all();
        Ok(result)
    }

    pub(crate) fn stop(&self) {
        *lock(&self.next) = None;
        self.called.iter().for_each(Condvar::notify_all);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn the_cap_is_never_above_the_cores_and_is_never_passed() {
        let cores = thread::available_parallelism().unwrap();
        assert_eq!(Cpu::new(cores.saturating_add(7), Backend::best()).threads(), cores);

        let (cpu, running) = (Cpu::new(NonZeroUsize::MIN, Backend::best()), AtomicUsize::new(0));
        let work = || {
            for _ in 0..200 {
                cpu.clone().compute(|| {
                    assert_eq!(running.fetch_add(1, SeqCst), 0);
                    thread::yield_now();
                    running.fetch_sub(1, SeqCst);
                });
            }
            Ok(())
        };
        run_together(work, &[&work, &work], &[], &|| {}).unwrap();
    }

    #[test]
    fn the_first_error_frees_those_who_wait_for_a_turn() {
        let turns = Turns::new((), 2);
        let waits = || turns.take(1, |()| Ok(()));
        let fails = || turns.take(0, |()| Err(Error::Terminal));
        let result = run_together(waits, &[&fails], &[], &|| turns.stop());
        assert!(matches!(result, Err(Error::Terminal)), "{result:?}");
    }
}
