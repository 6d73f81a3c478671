//! The crash guard: drivers that kill or hang the process are remembered and avoided.

use std::any::Any;
use std::time::Duration;

use cl_core::{Device, Inventory, Platform, Result, Selection, Watch};

use crate::Cache;
use crate::attempts::{Subject, ThreadMark};
use crate::build::label;
use crate::key::Key;

/// One crash may be bad luck.
const CRASH_LIMIT: usize = 2;

/// Marks a device as being set up until it is dropped; see [`Cache::guard`].
#[derive(Debug)]
#[must_use = "the set-up is guarded only while this is held"]
pub struct SetupGuard {
    attempt: Option<(Subject, ThreadMark)>,
}

impl Drop for SetupGuard {
    fn drop(&mut self) {
        if let Some((subject, thread)) = &self.attempt {
            subject.end(*thread);
        }
    }
}

impl Cache {
    /// Resolves a selection like [`Selection::resolve`], under the crash guard.
    ///
    /// A device whose last two set-ups killed or hung the process is left out unless the selection
    /// names it. So is all of OpenCL if loading the drivers did that.
    pub fn resolve(&self, selection: &Selection) -> Result<Vec<Device>> {
        if !selection.uses_opencl() {
            return Ok(Vec::new());
        }
        let watch = DiscoveryWatch { cache: self.clone(), insist: selection.names_devices() };
        selection.resolve_in(self.discovery.run_watched(&watch)?, |device| self.veto(device))
    }

    /// Lists the devices like [`cl_core::discover`], under the crash guard.
    ///
    /// A platform that twice in a row killed or hung the process while listing its devices is
    /// skipped until the cache is cleared, here and in every selection, so that numbers agree.
    pub fn inventory(&self) -> Result<&'static Inventory> {
        self.discovery.run_watched(&DiscoveryWatch { cache: self.clone(), insist: false })
    }

    /// Why automatic selection leaves this device out and how to try it again, if it does.
    pub fn veto(&self, device: &Device) -> Option<String> {
        let by_name = format!("select it by its number, {}, or ", device.number);
        self.verdict(setup_key(device), &by_name)
    }

    /// Guards a device's set-up. Hold it from before the context is made until the first kernel has
    /// run; guards nest, and threads and processes may hold them at once.
    ///
    /// Dying with the guard held counts against the device, unless [`exiting`](crate::exiting) was
    /// called or an unhandled Ctrl-C may be the cause. Dropping it, even after an error, clears the
    /// count. A device that has crashed is set up alone, so this may wait for other threads'
    /// guards, up to the hang limit.
    pub fn guard(&self, device: &Device) -> SetupGuard {
        self.begin(setup_key(device), label(device), self.hang_limit)
    }

    fn begin(&self, key: Key, label: String, hang_limit: Duration) -> SetupGuard {
        let attempt = self.subject(key).and_then(|subject| {
            let begun = subject.begin(label, hang_limit);
            Some((subject, begun.inspect_err(|e| tracing::debug!("no crash guard: {e}")).ok()?))
        });
        SetupGuard { attempt }
    }

    fn verdict(&self, key: Key, other_remedy: &str) -> Option<String> {
        let subject = self.subject(key)?;
        let crashes = subject.crashes().len();
        (crashes >= CRASH_LIMIT).then(|| {
            format!(
                "its last {crashes} set-ups crashed or hung, so to try it again \
                 {other_remedy}clear the cache in {}",
                subject.folder.path().display()
            )
        })
    }

    fn subject(&self, key: Key) -> Option<Subject> {
        self.folder.clone().map(|folder| Subject { folder, key })
    }
}

fn setup_key(device: &Device) -> Key {
    Key::record(device, "setup", "")
}

#[derive(Clone)]
struct DiscoveryWatch {
    cache: Cache,
    /// Load the drivers even if that has crashed before.
    insist: bool,
}

impl Watch for DiscoveryWatch {
    fn begin(&self, platform: Option<&Platform>, timeout: Duration) -> Result<impl Any, String> {
        let key = Key::discovery(platform);
        let (verdict, label) = match platform {
            Some(platform) => (self.cache.verdict(key, ""), platform.name.clone()),
            None => {
                let verdict = self.cache.verdict(key, "select a device by its number or ");
                (verdict.filter(|_| !self.insist), "the OpenCL loader".to_owned())
            }
        };
        verdict.map_or(Ok(()), Err)?;
        // Below the timeout, whose clock started first, so that an abandoned step counts as hung.
        Ok(self.cache.begin(key, label, timeout - timeout / 4))
    }
}
