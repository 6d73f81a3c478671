//! `ethash search`.

use std::fmt::{self, Display};
use std::ops::ControlFlow;

use anyhow::Result;
use cl_cli::{Console, interrupt};
use ethash_gpu::{Chain, Error, Goal, LightCache, Nonces, Outcome, Partial, Progress, Search};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::arguments::SearchArguments;
use crate::output::{self, DeviceSummary, HexSeal, hex_nonce, rate};
use crate::status;

#[derive(Serialize)]
struct Answer {
    outcome: &'static str,
    #[serde(flatten)]
    range: HexRange,
    solutions: Vec<HexSeal>,
    remaining: Option<HexRange>,
    devices: Vec<DeviceSummary>,
}

#[derive(Serialize)]
struct HexRange {
    start: String,
    count: u64,
}

impl From<Nonces> for HexRange {
    fn from(nonces: Nonces) -> Self {
        Self { start: hex_nonce(nonces.start), count: nonces.count }
    }
}

/// A line a solution, so that the text can be piped.
impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut seals = self.solutions.iter();
        seals.try_for_each(|seal| writeln!(f, "{} {} {}", seal.nonce, seal.mix_digest, seal.hash))
    }
}

pub(crate) fn run(arguments: SearchArguments, chain: Chain, console: Console) -> Result<u8> {
    let SearchArguments { block, target, start, count, first, hardware } = arguments;
    let epoch = block.epoch(chain)?;
    let nonces = start.map_or_else(|| Nonces::random(count), |start| Nonces { start, count });
    let goal = if first { Goal::First } else { Goal::All };
    let search = Search { header: block.header, target, nonces, goal };

    interrupt::defer();
    // The devices compile their kernels while the light cache is built.
    let mut searcher = hardware.start(console)?;
    let cache = LightCache::new(epoch)?;
    let mut watcher = Watcher::new(count, console)?;
    let result = searcher.search_with(&cache, &search, |progress| watcher.see(progress));
    watcher.bar.finish_and_clear();

    let unfinished = |partial: Partial| (partial.solutions, Some(partial.remaining.into()));
    let (outcome, status, (solutions, remaining)) = match result {
        Ok(Outcome::Found(solutions)) => ("found", 0, (solutions, None)),
        Ok(Outcome::Exhausted) => ("exhausted", 0, (Vec::new(), None)),
        Ok(Outcome::Stopped(partial)) => ("stopped", status::STOPPED, unfinished(partial)),
        // What was found before the last device failed is still worth having.
        Err(ref error @ Error::NoDeviceLeft { ref partial, .. }) if partial.remaining != nonces => {
            console.warn(error);
            ("failed", status::ERROR, unfinished(partial.clone()))
        }
        Err(error) => return Err(error.into()),
    };
    let solutions = solutions.into_iter().map(HexSeal::from).collect();
    let devices = searcher.reports().iter().map(DeviceSummary::from).collect();
    let answer = Answer { outcome, range: nonces.into(), solutions, remaining, devices };
    output::print(&answer, console)?;
    console.note(answer.summary());
    Ok(status)
}

impl Answer {
    fn summary(&self) -> String {
        let (found, HexRange { start, count }) = (self.solutions.len(), &self.range);
        let plural = if found == 1 { "" } else { "s" };
        match &self.remaining {
            None => format!("{found} solution{plural}; range of {count} from {start}"),
            Some(HexRange { start, count }) => format!(
                "{} after {found} solution{plural}; continue with --start {start} --count {count}",
                self.outcome
            ),
        }
    }
}

/// Shows progress on a terminal, and warns once of each device that fails.
struct Watcher {
    console: Console,
    bar: ProgressBar,
    warned: Vec<usize>,
}

impl Watcher {
    fn new(count: u64, console: Console) -> Result<Self> {
        let style = ProgressStyle::with_template("{percent:>3}% {bar:24} {wide_msg}")?;
        Ok(Self { console, bar: console.progress(Some(count), style), warned: Vec::new() })
    }

    fn see(&mut self, progress: Progress<'_>) -> ControlFlow<()> {
        let mut rates = Vec::new();
        // When all have failed, the error names them.
        let goes_on = progress.devices.iter().any(|device| device.failure.is_none());
        for (index, device) in progress.devices.iter().enumerate() {
            match &device.failure {
                Some(failure) if goes_on && !self.warned.contains(&index) => {
                    self.warned.push(index);
                    self.console.warn(format_args!("{device}: {failure}"));
                }
                None if device.hashes > 0 => {
                    rates.push(format!("{} {}", device.name, rate(device.hashes_per_second())));
                }
                _ => {}
            }
        }
        self.bar.set_position(progress.searched);
        self.bar.set_message(if rates.is_empty() { "preparing".into() } else { rates.join(", ") });
        if interrupt::is_pending() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
