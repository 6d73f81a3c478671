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
    /// For each device, the latest tenth of its DAG that has been logged.
    logged_tenths: Vec<u64>,
}

impl ProgressLine {
    pub(crate) fn new(console: Console, nonces: Option<u64>) -> Self {
        let spinner = console.spinner().with_message("building the light cache");
        Self { console, spinner, nonces, warned: Vec::new(), logged_tenths: Vec::new() }
    }

    pub(crate) fn update(&mut self, progress: Progress<'_>) {
        self.warn_of_failures(progress.devices);
        self.log_dag_progress(progress.devices);
        let mut parts = Vec::new();
        if progress.searched > 0 {
            parts.push(match self.nonces {
                Some(total) => format!("{}% searched", percent(progress.searched, total)),
                None => format!("{} nonces searched", HumanCount(progress.searched)),
            });
        }
        for device in progress.devices.iter().filter(|device| device.failure.is_none()) {
            // The name comes last, since a long one is cut off at the edge of the terminal.
            parts.extend(activity(device).map(|activity| format!("{activity} on {}", device.name)));
        }
        if parts.is_empty() {
            parts.push("starting".into());
        }
        self.spinner.set_message(parts.join(", "));
    }

    /// For runs without a terminal.
    fn log_dag_progress(&mut self, devices: &[DeviceReport]) {
        self.logged_tenths.resize(devices.len(), 0);
        for (device, logged) in devices.iter().zip(&mut self.logged_tenths) {
            let Some(percent) = dag_percent(device) else { continue };
            if percent.div_ceil(10) > *logged {
                *logged = percent.div_ceil(10);
                self.console.detail(format_args!("{device}: {percent}% of the DAG"));
            }
        }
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
    dag_percent(device).map(|percent| format!("{percent}% of the DAG"))
}

fn dag_percent(device: &DeviceReport) -> Option<u64> {
    (device.dataset_rows > 0).then(|| percent(device.dataset_rows_done, device.dataset_rows))
}

fn percent(done: u64, total: u64) -> u64 {
    (u128::from(done) * 100 / u128::from(total)) as u64
}
