//! The crash guard: set-ups that kill or hang the process are recorded.

use std::thread::{self, ThreadId};

use cl_core::{Device, ExitGuard};

use crate::Cache;
use crate::attempts::{self, exiting};
use crate::crashes::Subject;
use crate::entry::label;
use crate::key::Key;

/// Marks a device as being set up until it is dropped; see [`Cache::guard`].
#[derive(Debug)]
#[must_use = "the set-up is guarded only while this is held"]
pub struct SetupGuard {
    attempt: Option<(Subject, ThreadId)>,
    _exit: ExitGuard,
}

impl Drop for SetupGuard {
    fn drop(&mut self) {
        if let Some((subject, thread)) = &self.attempt {
            attempts::end(subject, *thread);
        }
    }
}

impl Cache {
    /// Guards a device's set-up. Hold it from before the context is made until the first kernel has
    /// run; guards nest, and threads and processes may hold them at once.
    /// [`start`](Self::start) does this for you.
    ///
    /// Dying with the guard held counts against the device, unless the process exits, calls
    /// [`exiting`] or may have died of an unhandled Ctrl-C. Dropping it, even after an error,
    /// clears the count. A device that has crashed is set up alone, so this may wait for other
    /// threads' guards, up to the hang limit.
    pub fn guard(&self, device: &Device) -> SetupGuard {
        self.begin(Key::set_up(device), label(device))
    }

    pub(crate) fn begin(&self, key: Key, label: String) -> SetupGuard {
        let exit = ExitGuard::with_cleanup(exiting);
        let begun = self.subject(key).filter(|it| attempts::begin(it, label, self.hang_limit));
        SetupGuard { attempt: begun.map(|subject| (subject, thread::current().id())), _exit: exit }
    }

    pub(crate) fn subject(&self, key: Key) -> Option<Subject> {
        self.folder.clone().map(|folder| Subject { folder, key })
    }
}
