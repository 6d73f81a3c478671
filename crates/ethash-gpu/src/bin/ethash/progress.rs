//! What `search` and `bench` show while they run.

use cl_cli::Console;
use ethash_gpu::{DeviceReport, Progress};
use indicatif::{HumanCount, ProgressBar};

use crate::output::rate;

/// A line of progress on a terminal, and a warning for each device that fails.
pub(crate) struct ProgressLine {
    console: Console,
    spinner: ProgressBar,
    /// How many nonces the search covers, if it has an end.
    nonces: Option<u64>,
    /// The devices whose failure has been shown.
    warned: Vec<usize>,
}

impl ProgressLine {
    pub(crate) fn new(console: Console, nonces: Option<u64>) -> Self {
        let spinner = console.spinner().with_message("building the light cache");
        Self { console, spinner, nonces, warned: Vec::new() }
    }

    pub(crate) fn update(&mut self, progress: Progress<'_>) {
        self.warn_of_failures(progress.devices);
        let mut parts = Vec::new();
        if progress.searched > 0 {
            parts.push(match self.nonces {
                Some(total) => format!("{}% searched", percent(progress.searched, total)),
                None => format!("{} nonces searched", HumanCount(progress.searched)),
            });
        }
        for device in progress.devices.iter().filter(|device| device.failure.is_none()) {
            parts.extend(activity(device).map(|activity| format!("{}: {activity}", device.name)));
        }
        if parts.is_empty() {
            parts.push("starting".into());
        }
        self.spinner.set_message(parts.join(", "));
    }

    fn warn_of_failures(&mut self, devices: &[DeviceReport]) {
        // When all have failed, the error names them.
        if devices.iter().all(|device| device.failure.is_some()) {
            return;
        }
        for (index, device) in devices.iter().enumerate() {
            if let Some(failure) = device.failure.as_ref().filter(|_| !self.warned.contains(&index))
            {
                self.warned.push(index);
                self.console.warn(format_args!("{device}: {failure}"));
            }
        }
    }
}

fn activity(device: &DeviceReport) -> Option<String> {
    if device.hashes > 0 {
        return Some(rate(device.hashes_per_second()));
    }
    None
}

fn percent(done: u64, total: u64) -> u128 {
    u128::from(done) * 100 / u128::from(total)
}
