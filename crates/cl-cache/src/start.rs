//! Starting a device on a thread of its own.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{io, mem};

use cl_core::{Context, Device, Error, ExitGuard};

use crate::Cache;

/// Drivers run their compilers on the calling thread, and expect a main thread's stack.
const STACK_BYTES: usize = 8 << 20;

/// A thread that may hang in a driver, and that nobody has to join. Dropping this detaches it.
#[derive(Debug)]
pub struct DriverThread {
    thread: Thread,
    /// Nothing is sent: it disconnects when the thread ends.
    ended: Mutex<mpsc::Receiver<()>>,
}

impl DriverThread {
    /// The thread, to unpark it.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// Waits up to `timeout` for the thread to end, and says whether it has.
    pub fn wait(&self, timeout: Duration) -> bool {
        let ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        ended.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Disconnected)
    }
}

/// Runs `work`, which calls drivers, on a named thread. The process can [exit](ExitGuard) safely
/// for as long as it runs.
pub fn spawn(
    name: impl Into<String>,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<DriverThread> {
    let (alive, ended) = mpsc::channel();
    let exit = ExitGuard::new();
    let builder = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let handle = builder.spawn(move || {
        let _until_the_end = (exit, alive);
        work();
    })?;
    Ok(DriverThread { thread: handle.thread().clone(), ended: Mutex::new(ended) })
}

impl Cache {
    /// Opens a device and drives it, on a thread like [`spawn`]'s.
    ///
    /// - `open` gets a new context and runs under the [crash guard](Self::guard). It should
    ///   [build](Self::build) the programs.
    /// - `run` then works with what `open` made, for as long as it likes.
    /// - `failed` gets the error of either, or [`Error::Panicked`]. It is called before what `open`
    ///   made is dropped, since releasing a lost device can hang. After a panic that is never
    ///   dropped, so memory that other threads use stays valid.
    ///
    /// ```no_run
    /// use cl_core::{Error, Queue};
    /// use std::time::Duration;
    ///
    /// let cache = cl_cache::Cache::default();
    /// for device in cache.resolve(&"gpu".parse()?)? {
    ///     let number = device.number;
    ///     cache.start(
    ///         format!("gpu-{number}"),
    ///         &device,
    ///         |context| Queue::new(context),
    ///         |queue| queue.finish(Duration::from_secs(10)),
    ///         move |error: Error| eprintln!("device {number} failed: {error}"),
    ///     )?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn start<T, E: From<Error>>(
        &self,
        name: impl Into<String>,
        device: &Device,
        open: impl FnOnce(&Context) -> Result<T, E> + Send + 'static,
        run: impl FnOnce(&mut T) -> Result<(), E> + Send + 'static,
        failed: impl FnOnce(E) + Send + 'static,
    ) -> io::Result<DriverThread> {
        let (cache, device) = (self.clone(), device.clone());
        spawn(name, move || {
            let mut opened = ManuallyDrop::new(None);
            let result = catch_unwind(AssertUnwindSafe(|| {
                let guard = cache.guard(&device);
                let made = opened.insert(open(&Context::new(&device)?)?);
                drop(guard);
                run(made)
            }));
            let has_panicked = result.is_err();
            if let Err(error) = result.unwrap_or_else(|panic| Err(panic_error(&*panic).into())) {
                // The driver may go on with the commands that it was given, for any time.
                mem::forget(ExitGuard::new());
                failed(error);
            }
            if !has_panicked {
                drop(ManuallyDrop::into_inner(opened));
            }
        })
    }
}

fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let literal = payload.downcast_ref::<&str>().copied();
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    Error::Panicked { message: literal.or(formatted).unwrap_or("no message").to_owned() }
}
