//! How far an unfinished plot has got.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::format::{Parameters, bytes_in, pieces_in};
use crate::output::record::{self, Record, RecordedJob};
use crate::output::staged::{PARTIAL_SUFFIX, RECORD_SUFFIX};
use crate::output::target::follow_links;
use crate::read::Plot;
use crate::shard::Shard;
use crate::storage::folder;
use crate::storage::source::Source;

/// What an interrupted or running [`Writer`](super::Writer) has made so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unfinished {
    /// The unfinished file.
    pub path: PathBuf,
    /// Those of the plot.
    pub parameters: Parameters,
    /// Whether it has no headers.
    pub is_raw: bool,
    /// Its share of the input.
    pub shard: Option<Shard>,
    /// The input bytes that are done.
    pub done: u64,
    /// The length of its input, if that is known.
    pub length: Option<u64>,
}

impl Unfinished {
    /// Looks at the unfinished plot that `path` names by one of its own two files.
    pub fn named(path: &Path) -> Result<Option<Self>> {
        let is_own = |suffix: &str| path.extension().is_some_and(|found| *found == suffix[1..]);
        if !is_own(PARTIAL_SUFFIX) && !is_own(RECORD_SUFFIX) {
            return Ok(None);
        }
        let [partial, record] =
            [PARTIAL_SUFFIX, RECORD_SUFFIX].map(|suffix| path.with_extension(&suffix[1..]));
        Self::read(partial, &record)
    }

    /// Looks at the unfinished plot that is to become `path`.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        // Metadata fails on a loop of links, which must not be followed.
        let is_missing = path.try_exists().is_ok_and(|exists| !exists);
        let target = if is_missing { follow_links(path).ok().flatten() } else { None };
        let Some(target) = target else { return Ok(None) };
        Self::read(folder::beside(&target, PARTIAL_SUFFIX), &folder::beside(&target, RECORD_SUFFIX))
    }

    fn read(path: PathBuf, record: &Path) -> Result<Option<Self>> {
        if !path.is_file() {
            return Ok(None);
        }
        let name = record.display().to_string();
        if let Some(Record { job, pieces }) = record::read(record).map_err(Error::opening(&name))? {
            return Ok(job.map(|job| Self::recorded(path, &job, pieces)));
        }
        let plot = Plot::open(Source::open(&path)?)?;
        let (parameters, done) = (*plot.scheme().parameters(), plot.reach()?);
        Ok(Some(Self { path, parameters, is_raw: false, shard: None, done, length: None }))
    }

    fn recorded(path: PathBuf, job: &RecordedJob, pieces: u64) -> Self {
        let RecordedJob { layers, base_iv, first_index, raw: is_raw, shard, .. } = *job;
        let whole = job.stamps.first().copied().flatten().map(|stamp| stamp.size());
        let share = whole.zip(shard).map_or(0..u64::MAX, |(size, shard)| shard.of(pieces_in(size)));
        let length = whole.map(|size| bytes_in(share.end).min(size) - bytes_in(share.start));
        let parameters =
            Parameters { layers, base_iv, first_index: first_index.saturating_add(share.start) };
        Self { path, parameters, is_raw, shard, done: bytes_in(pieces), length }
    }
}
