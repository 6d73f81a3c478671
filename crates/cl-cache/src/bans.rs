//! Finding and choosing devices, less those that keep crashing this program.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use cl_core::{Device, Error, Inventory, Platform, Result, Selection, Skipped, Watch};

use crate::crashes::{self, Crash};
use crate::key::Key;
use crate::{Cache, attempts};

/// One crash may be bad luck.
const CRASH_LIMIT: usize = 2;
const BY_NAME: &str = "name a device";

/// A device or driver that automatic selection leaves out, because it keeps crashing this program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Ban {
    /// The device, the platform, or the loader with all its drivers.
    pub subject: String,
    /// Why, and how to try it again.
    pub reason: String,
}

impl fmt::Display for Ban {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is left out: {}", self.subject, self.reason)
    }
}

/// What a selection comes to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolution {
    /// The chosen devices, or why there are none.
    pub devices: Result<Vec<Device>>,
    /// The devices that it would have had but for a ban, and the drivers that were not asked.
    pub bans: Vec<Ban>,
}

impl Cache {
    /// Resolves a selection like [`Selection::resolve`], under the crash guard.
    ///
    /// A device whose last two set-ups killed or hung this program is left out for a day, unless
    /// the selection names it. So is a driver that did so while it was loaded or listed its
    /// devices, unless the selection names a device that the other drivers lack.
    pub fn resolve(&self, selection: &Selection) -> Result<Vec<Device>> {
        self.resolution(selection).devices
    }

    /// Like [`resolve`](Self::resolve), and also tells what the bans left out.
    pub fn resolution(&self, selection: &Selection) -> Resolution {
        if !selection.uses_opencl() {
            return Resolution { devices: Ok(Vec::new()), bans: Vec::new() };
        }
        let watch = |ignores_bans| DiscoveryWatch { cache: self.clone(), ignores_bans };
        let found = self.discovery.run_watched(&watch(false));
        let is_incomplete = !banned_drivers(&found).is_empty();
        let resolution = self.resolve_in(selection, found);
        if is_incomplete && resolution.devices.is_err() && selection.names_devices() {
            return self.resolve_in(selection, self.discovery.retry_vetoed(&watch(true)));
        }
        resolution
    }

    fn resolve_in(&self, selection: &Selection, found: Result<&Inventory>) -> Resolution {
        let bans = RefCell::new(banned_drivers(&found));
        let veto = |device: &Device| {
            let ban = Ban { subject: device.to_string(), reason: self.veto(device)? };
            let mut bans = bans.borrow_mut();
            if !bans.contains(&ban) {
                bans.push(ban.clone());
            }
            Some(ban.reason)
        };
        let devices = found.and_then(|inventory| selection.resolve_in(inventory, veto));
        Resolution { devices, bans: bans.into_inner() }
    }

    /// Lists the devices like [`cl_core::discover`], under the crash guard.
    ///
    /// A banned driver is skipped. A banned device keeps its number, and has a
    /// [veto](Inventory::veto) that [`require_device`](Inventory::require_device) obeys.
    pub fn inventory(&self) -> Result<&'static Inventory> {
        let watch = DiscoveryWatch { cache: self.clone(), ignores_bans: false };
        Ok(self.discovery.run_watched(&watch)?.with_vetoes(|device| self.veto(device)))
    }

    /// Why automatic selection leaves this device out and how to try it again, if it does.
    pub fn veto(&self, device: &Device) -> Option<String> {
        let crashes = self.subject(Key::set_up(device))?.crashes();
        self.verdict(&crashes, &format!("select it by its number, {}", device.number))
    }

    /// This program's bans, without loading a driver. One whose driver has been replaced binds
    /// nothing, but is listed until it lapses; [`resolution`](Self::resolution) is exact.
    pub fn bans(&self) -> Vec<Ban> {
        let mut by_subject = BTreeMap::<Key, Vec<Crash>>::new();
        for crash in self.folder.iter().flat_map(crashes::all_in) {
            by_subject.entry(crash.key).or_default().push(crash);
        }
        let ban = |crashes: &Vec<Crash>| {
            Some(Ban { reason: self.verdict(crashes, BY_NAME)?, subject: crashes[0].label.clone() })
        };
        by_subject.values().filter_map(ban).collect()
    }

    /// The one place that decides on a ban. Gives the reason, if these crashes earn one.
    fn verdict(&self, crashes: &[Crash], by_name: &str) -> Option<String> {
        let (count, folder) = (crashes::count(crashes), self.dir()?.display());
        (count >= CRASH_LIMIT).then(|| {
            format!(
                "its last {count} set-ups crashed or hung, so to try it again wait a day, \
                 {by_name}, or clear the cache in {folder}"
            )
        })
    }
}

fn banned_drivers(found: &Result<&Inventory>) -> Vec<Ban> {
    let skipped = match found {
        Ok(inventory) => inventory.skipped(),
        Err(Error::AllFiltered { skipped }) => skipped,
        Err(_) => &[],
    };
    let ban =
        |skip: &Skipped| Ban { subject: skip.platform.clone(), reason: skip.reason.to_string() };
    skipped.iter().filter(|skip| skip.is_vetoed()).map(ban).collect()
}

#[derive(Clone)]
struct DiscoveryWatch {
    cache: Cache,
    ignores_bans: bool,
}

impl Watch for DiscoveryWatch {
    fn begin(&self, platform: Option<&Platform>, _: Duration) -> Result<impl Any, String> {
        let key = Key::discovery(platform);
        if !self.ignores_bans
            && let Some(subject) = self.cache.subject(key)
            && let Some(reason) = self.cache.verdict(&subject.crashes(), BY_NAME)
        {
            return Err(reason);
        }
        let label = platform.map_or("the OpenCL loader", |platform| &platform.name);
        Ok(self.cache.begin(key, label.to_owned()))
    }

    fn timed_out(&self, platform: Option<&Platform>) {
        if let Some(subject) = self.cache.subject(Key::discovery(platform)) {
            attempts::declare_hung(&subject);
        }
    }
}
