//! The one walk over all platforms.

use std::any::Any;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use cl3::error_codes::CL_OUT_OF_HOST_MEMORY;
use opencl3::platform::Platform as RawPlatform;

use super::probe::{self, Listed};
use crate::lock::lock;
use crate::{Error, ExitGuard, Inventory, Platform, Result, SkipReason, Skipped, Stopwatch};

const DISABLE_VARIABLE: &str = "OPENCL_DISABLE";
/// A driver registers thousands of destructors as it loads, so the exit guard is renewed often.
const TICK: Duration = Duration::from_millis(1);

/// The loader's answer.
static PLATFORMS: OnceLock<Result<Vec<RawPlatform>>> = OnceLock::new();
static INVENTORY: Mutex<Option<&'static Inventory>> = Mutex::new(None);
/// The platforms that a watch left out, with their positions. Held during a walk, because PoCL's
/// first enumeration races with itself.
static VETOED: Mutex<Vec<(usize, RawPlatform)>> = Mutex::new(Vec::new());

/// Lists the devices with the default [`Discovery`].
pub fn discover() -> Result<&'static Inventory> {
    Discovery::default().run()
}

/// The inventory, if there has been a walk.
pub(super) fn known_inventory() -> Option<&'static Inventory> {
    *lock(&INVENTORY)
}

/// Whether an environment variable is set to anything but nothing, `0`, `false`, `no` or `off`.
pub fn switch_is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| {
        let value = value.to_string_lossy().trim().to_lowercase();
        !["", "0", "false", "no", "off"].contains(&value.as_str())
    })
}

/// Surrounds each step of discovery, so that a crash can be blamed on a driver.
pub trait Watch: Clone + Send + 'static {
    /// Returns a value to hold while the step runs, or the reason for leaving the step out.
    ///
    /// It is called on the thread that asks the driver, which is abandoned `timeout` later.
    /// `platform` is `None` while the loader starts all drivers together.
    fn begin(&self, platform: Option<&Platform>, timeout: Duration) -> Result<impl Any, String>;

    /// Called when a step is abandoned.
    fn timed_out(&self, _platform: Option<&Platform>) {}
}

#[derive(Clone)]
struct Unwatched;

impl Watch for Unwatched {
    fn begin(&self, _: Option<&Platform>, _: Duration) -> Result<impl Any, String> {
        Ok(())
    }
}

/// How devices are found. The first run in a process asks the drivers; later ones share its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Discovery {
    enabled: bool,
    timeout: Duration,
}

impl Default for Discovery {
    fn default() -> Self {
        // A rig of many cards takes tens of seconds to wake them.
        Self { enabled: true, timeout: Duration::from_secs(60) }
    }
}

impl Discovery {
    /// With `false`, no driver is loaded and every run gives [`Error::Disabled`]. Setting
    /// `OPENCL_DISABLE=1` has the same effect.
    #[must_use]
    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// How long the loader, and then each platform, may take to answer. The default is 60 s. Time
    /// for which the process is suspended does not count.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Lists the devices. The list may be empty: [`Inventory::require_device`] then says why.
    pub fn run(&self) -> Result<&'static Inventory> {
        self.run_watched(&Unwatched)
    }

    /// The same, with every step that reaches a driver passed through `watch`.
    pub fn run_watched(&self, watch: &impl Watch) -> Result<&'static Inventory> {
        if !self.enabled {
            return Err(Error::Disabled { by: "an option" });
        }
        if switch_is_set(DISABLE_VARIABLE) {
            return Err(Error::Disabled { by: DISABLE_VARIABLE });
        }
        if let Some(inventory) = known_inventory() {
            return Ok(inventory);
        }
        let platforms = self.platforms(watch)?;
        let mut vetoed = lock(&VETOED);
        // Another thread may have walked meanwhile.
        Ok(known_inventory().unwrap_or_else(|| {
            let platforms = platforms.into_iter().enumerate().collect();
            self.walk(&Inventory::default(), platforms, watch, &mut vetoed)
        }))
    }

    /// Like [`run_watched`](Self::run_watched), but also asks the platforms that an earlier watch
    /// left out. Their devices are numbered after the others.
    pub fn retry_vetoed(&self, watch: &impl Watch) -> Result<&'static Inventory> {
        let first = self.run_watched(watch)?;
        let mut vetoed = lock(&VETOED);
        let (latest, platforms) =
            (known_inventory().unwrap_or(first), std::mem::take(&mut *vetoed));
        if platforms.is_empty() {
            return Ok(latest);
        }
        Ok(self.walk(latest, platforms, watch, &mut vetoed))
    }

    fn platforms(&self, watch: &impl Watch) -> Result<Vec<RawPlatform>> {
        static TIMED_OUT: OnceLock<Error> = OnceLock::new();
        if let Some(answer) = PLATFORMS.get() {
            return answer.clone();
        }
        if let Some(error) = TIMED_OUT.get() {
            return Err(error.clone());
        }
        let ask = || PLATFORMS.get_or_init(probe::platforms).clone();
        self.watched(watch, None, "clGetPlatformIDs", ask).map_err(|reason| match reason {
            SkipReason::Failed(error) if matches!(*error, Error::Timeout { .. }) => {
                TIMED_OUT.get_or_init(|| *error).clone()
            }
            SkipReason::Failed(error) => *error,
            reason => Error::AllFiltered { skipped: vec![Skipped::platform("OpenCL", reason)] },
        })
    }

    /// Adds the devices of `platforms` to `earlier`, and publishes the result.
    fn walk(
        &self,
        earlier: &Inventory,
        platforms: Vec<(usize, RawPlatform)>,
        watch: &impl Watch,
        vetoed: &mut Vec<(usize, RawPlatform)>,
    ) -> &'static Inventory {
        let mut listed = Vec::new();
        for (index, raw) in platforms {
            match self.list(index, raw, watch) {
                Ok(devices) => listed.extend(devices),
                Err(skipped) => {
                    if skipped.is_vetoed() {
                        vetoed.push((index, raw));
                    }
                    listed.push(Err(skipped));
                }
            }
        }
        let inventory = earlier.extended(listed).intern();
        *lock(&INVENTORY) = Some(inventory);
        inventory
    }

    fn list(
        &self,
        index: usize,
        raw: RawPlatform,
        watch: &impl Watch,
    ) -> Result<Vec<Listed>, Skipped> {
        let platform = self
            .watched(&Unwatched, None, "clGetPlatformInfo", move || probe::describe(raw))
            .map_err(|reason| Skipped::platform(&format!("platform {index}"), reason))?;
        let owned = platform.clone();
        let devices = self
            .watched(watch, Some(&platform), "clGetDeviceIDs", move || probe::devices(raw, &owned))
            .map_err(|reason| Skipped::platform(&platform.name, reason))?;
        if devices.is_empty() {
            return Err(Skipped::platform(&platform.name, SkipReason::Empty));
        }
        Ok(devices)
    }

    /// Asks on another thread, which is abandoned if the driver hangs.
    fn watched<T: Send + 'static>(
        &self,
        watch: &impl Watch,
        platform: Option<&Platform>,
        call: &'static str,
        ask: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T, SkipReason> {
        let failed = |error| SkipReason::Failed(Box::new(error));
        let (sender, receiver) = mpsc::channel();
        let (its_watch, its_platform, timeout) = (watch.clone(), platform.cloned(), self.timeout);
        let (exit, its_exit) = (ExitGuard::new(), ExitGuard::new());
        let (has_begun, begun) = mpsc::channel::<()>();
        let step = move || {
            let _exit = its_exit;
            let held = its_watch.begin(its_platform.as_ref(), timeout);
            let _held = held.map_err(SkipReason::Vetoed)?;
            drop(has_begun);
            ask().map_err(failed)
        };
        std::thread::Builder::new()
            .name("cl-discovery".to_owned())
            // Drivers start their compilers here, and expect a main thread's stack.
            .stack_size(8 << 20)
            .spawn(move || drop(sender.send(step())))
            .map_err(|_| failed(Error::of(call)(CL_OUT_OF_HOST_MEMORY)))?;

        // The time that the watch takes is not the driver's.
        let _ = begun.recv();
        let mut stopwatch = Stopwatch::start();
        loop {
            match receiver.recv_timeout(TICK) {
                Ok(answer) => return answer,
                Err(RecvTimeoutError::Timeout) => exit.renew(),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(failed(Error::Panicked { message: format!("in {call}") }));
                }
            }
            if stopwatch.read() >= timeout {
                watch.timed_out(platform);
                return Err(failed(Error::Timeout { call, device: None, waited: timeout }));
            }
        }
    }
}
