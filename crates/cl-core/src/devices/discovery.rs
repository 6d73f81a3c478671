//! The one walk over all platforms.

use std::any::Any;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use cl3::error_codes::CL_OUT_OF_HOST_MEMORY;
use opencl3::platform::Platform as RawPlatform;

use super::probe::{self, Listed};
use crate::{Error, Inventory, Platform, Result, SkipReason, Skipped};

const DISABLE_VARIABLE: &str = "OPENCL_DISABLE";

/// PoCL's first enumeration races with itself, so there is only ever one.
static INVENTORY: OnceLock<Result<Inventory>> = OnceLock::new();

/// Lists the devices with the default [`Discovery`].
pub fn discover() -> Result<&'static Inventory> {
    Discovery::default().run()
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
    /// It is called on the thread that asks the driver, which is abandoned after `timeout`.
    /// `platform` is `None` while the loader starts all drivers together.
    fn begin(&self, platform: Option<&Platform>, timeout: Duration) -> Result<impl Any, String>;
}

#[derive(Clone)]
struct Unwatched;

impl Watch for Unwatched {
    fn begin(&self, _: Option<&Platform>, _: Duration) -> Result<impl Any, String> {
        Ok(())
    }
}

/// How devices are found. The first run in a process asks the drivers; later ones share its answer.
#[derive(Clone, Copy, Debug)]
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

    /// How long the loader, and then each platform, may take to answer. The default is 60 s.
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
        let inventory = match INVENTORY.get() {
            Some(inventory) => inventory,
            None => {
                // Outside the cell, so that a veto does not bind a later caller who wants to try.
                let platforms = match self.watched(watch, None, "clGetPlatformIDs", platforms) {
                    Ok(platforms) => Ok(platforms),
                    Err(SkipReason::Failed(error)) => Err(*error),
                    Err(reason) => {
                        let all = Skipped { platform: "OpenCL".to_owned(), device: None, reason };
                        return Err(Error::AllFiltered { skipped: vec![all] });
                    }
                };
                INVENTORY.get_or_init(|| Ok(self.walk(&platforms?, watch)))
            }
        };
        inventory.as_ref().map_err(Error::clone)
    }

    fn walk(&self, platforms: &[RawPlatform], watch: &impl Watch) -> Inventory {
        let listed = platforms.iter().enumerate().flat_map(|(index, &raw)| {
            self.list(index, raw, watch).unwrap_or_else(|skipped| vec![Err(skipped)])
        });
        Inventory::assemble(listed.collect())
    }

    fn list(
        &self,
        index: usize,
        raw: RawPlatform,
        watch: &impl Watch,
    ) -> Result<Vec<Listed>, Skipped> {
        let skip = |name: &str, reason| Skipped { platform: name.to_owned(), device: None, reason };
        let platform = self
            .watched(&Unwatched, None, "clGetPlatformInfo", move || probe::describe(raw))
            .map_err(|reason| skip(&format!("platform {index}"), reason))?;
        let owned = platform.clone();
        let devices = self
            .watched(watch, Some(&platform), "clGetDeviceIDs", move || probe::devices(raw, &owned))
            .map_err(|reason| skip(&platform.name, reason))?;
        if devices.is_empty() { Err(skip(&platform.name, SkipReason::Empty)) } else { Ok(devices) }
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
        let (watch, platform, timeout) = (watch.clone(), platform.cloned(), self.timeout);
        let step = move || {
            let _held = watch.begin(platform.as_ref(), timeout).map_err(SkipReason::Vetoed)?;
            ask().map_err(failed)
        };
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new()
            .name("cl-discovery".to_owned())
            // Drivers start their compilers here, and expect a main thread's stack.
            .stack_size(8 << 20)
            .spawn(move || drop(sender.send(step())))
            .map_err(|_| failed(Error::of(call)(CL_OUT_OF_HOST_MEMORY)))?;
        let late = Error::Timeout { call, device: None, waited: timeout };
        receiver.recv_timeout(timeout).unwrap_or(Err(failed(late)))
    }
}

fn platforms() -> Result<Vec<RawPlatform>> {
    static PLATFORMS: OnceLock<Result<Vec<RawPlatform>>> = OnceLock::new();
    PLATFORMS.get_or_init(probe::platforms).clone()
}
