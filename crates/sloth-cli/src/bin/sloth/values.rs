//! Option values, as people type and paste them.

use std::fmt;
use std::num::IntErrorKind;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use cl_cli::values::{count_up_to, trim};
use serde::{Deserialize, Serialize};
use sloth_cli::format::MAX_LAYERS;

pub(crate) fn number(text: &str) -> Result<u64, String> {
    trim(text).parse().map_err(|error: std::num::ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow => "the number passes 2^64 - 1".into(),
        _ => format!("{:?} is not a whole number of 0 or more, in plain digits", trim(text)),
    })
}

pub(crate) fn layers(text: &str) -> Result<u32, String> {
    count_up_to(MAX_LAYERS.into(), text).map(|layers| layers as u32)
}

pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = trim(text).parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be a number from 0.01 to 86400".into())
}

/// `A..B`, `A..=B`, `A..` or `..B`. An open end becomes `u64::MAX`.
pub(crate) fn pieces(text: &str) -> Result<Range<u64>, String> {
    let (start, end) = trim(text)
        .split_once("..")
        .ok_or("write a range as A..B, A.. or ..B; piece 7 alone is 7..8")?;
    let bound = |text: &str, open| match trim(text) {
        "" => Ok(open),
        text => number(text).map(|piece| piece.min(u64::MAX - 1)),
    };
    let start = bound(start, 0)?;
    let end = match end.strip_prefix('=') {
        Some(last) => number(last)?.min(u64::MAX - 2) + 1,
        None => bound(end, u64::MAX)?,
    };
    if end <= start {
        return Err("the range is empty: B is the first piece left out, so it must exceed A".into());
    }
    Ok(start..end)
}

/// The `number`th of `count` shares, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    number: u64,
    count: u64,
}

impl Shard {
    /// This share of `total` pieces. Shares differ in size by at most one piece.
    pub(crate) fn of(self, total: u64) -> Range<u64> {
        let edge =
            |share: u64| (u128::from(total) * u128::from(share) / u128::from(self.count)) as u64;
        edge(self.number - 1)..edge(self.number)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (share, count) = text.split_once('/').ok_or("write it as K/N, such as 1/4")?;
        let shard = Self { number: number(share)?, count: number(count)? };
        if !(1..=shard.count).contains(&shard.number) {
            return Err("K counts from 1 to N".into());
        }
        Ok(shard)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
