//! `ethash bench`.

use std::fmt::{self, Display};
use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::Result;
use cl_cli::Console;
use ethash_gpu::{Chain, Epoch, Goal, LightCache, Nonces, ROW_SIZE, ROWS_PER_HASH, Search, Target};
use serde::Serialize;

use crate::output::{self, DeviceSummary, rate};
use crate::progress::ProgressLine;
use crate::{arguments, hardware};

const HEADER: [u8; 32] = *b"a made-up header for a benchmark";
/// A fast GPU finds a solution or two a second, so their verification is part of its rate.
const DIFFICULTY: u64 = 1 << 28;
/// More nonces than any machine searches in a second, so that the clock ends the search.
const NONCES_PER_SECOND: u64 = 1 << 36;
const LIGHT_HASHES: u32 = 100;

#[derive(Serialize)]
struct Figures {
    epoch: u64,
    dataset_size: u64,
    light_cache_seconds: f64,
    light_hash_seconds: f64,
    /// From the request until every device is idle.
    stop_seconds: f64,
    devices: Vec<DeviceFigures>,
}

#[derive(Serialize)]
struct DeviceFigures {
    #[serde(flatten)]
    summary: DeviceSummary,
    /// In hashes a second.
    read_limit: Option<f64>,
}

pub(crate) fn run(arguments: arguments::Bench, chain: Chain, console: Console) -> Result<()> {
    let epoch = Epoch::of_block(chain, arguments.block)?;
    let mut searcher = hardware::start(arguments.hardware, console)?;
    let mut line = ProgressLine::new(console, None);

    let started = Instant::now();
    let cache = LightCache::new(epoch)?;
    let light_cache_seconds = started.elapsed().as_secs_f64();

    let _never_stopped = searcher.measure_read_limits_with(&cache, |progress| {
        line.update(progress);
        ControlFlow::Continue(())
    })?;
    let limits: Vec<_> = searcher.reports().iter().map(|report| report.read_limit).collect();

    let started = Instant::now();
    for nonce in 0..LIGHT_HASHES {
        std::hint::black_box(cache.hash(&HEADER, nonce.into()));
    }
    let light_hash_seconds = (started.elapsed() / LIGHT_HASHES).as_secs_f64();

    let target = Target::from_difficulty(DIFFICULTY)?;
    let nonces = Nonces { start: 0, count: arguments.seconds * NONCES_PER_SECOND };
    let search = Search { header: HEADER, target, nonces, goal: Goal::All };
    let started = Instant::now();
    let _stopped = searcher.search_with(&cache, &search, |progress| {
        line.update(progress);
        if started.elapsed().as_secs() < arguments.seconds {
            return ControlFlow::Continue(());
        }
        ControlFlow::Break(())
    })?;
    let reports = searcher.reports().to_vec();
    // Returns when the devices have ended the launches that were in flight.
    searcher.prepare(&cache)?;
    let stop_seconds = started.elapsed().as_secs_f64() - arguments.seconds as f64;

    let reports = reports.iter().zip(limits);
    let devices =
        reports.map(|(report, read_limit)| DeviceFigures { summary: report.into(), read_limit });
    let figures = Figures {
        epoch: epoch.number(),
        dataset_size: epoch.dataset_size(),
        light_cache_seconds,
        light_hash_seconds,
        stop_seconds,
        devices: devices.collect(),
    };
    Ok(output::print(&figures, console)?)
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "epoch {}, DAG of {} bytes", self.epoch, self.dataset_size)?;
        writeln!(f, "  light cache  {:.2} s", self.light_cache_seconds)?;
        writeln!(f, "  light hash   {:.2} ms", self.light_hash_seconds * 1e3)?;
        writeln!(f, "  stop         {:.0} ms", self.stop_seconds * 1e3)?;
        self.devices.iter().try_for_each(|device| device.fmt(f))
    }
}

impl Display for DeviceFigures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceSummary { name, hashes_per_second, dataset_seconds, failure, .. } = &self.summary;
        writeln!(f, "{name}")?;
        if let Some(failure) = failure {
            return writeln!(f, "  failed       {failure}");
        }
        if let Some(seconds) = dataset_seconds {
            writeln!(f, "  DAG          {seconds:.2} s")?;
        }
        if *hashes_per_second == 0.0 {
            return writeln!(f, "  search       idle");
        }
        writeln!(f, "  search       {}", rate(*hashes_per_second))?;
        if let Some(limit) = self.read_limit {
            let gigabytes = limit * f64::from(ROWS_PER_HASH) * ROW_SIZE as f64 / 1e9;
            writeln!(f, "  reads alone  {} ({gigabytes:.0} GB/s)", rate(limit))?;
            writeln!(f, "  share        {:.1}%", 100.0 * hashes_per_second / limit)?;
        }
        Ok(())
    }
}
