//! Checking a random sample of pieces.

use std::collections::BTreeSet;
use std::ops::Range;

use super::pass::Effort;
use super::reader::{Reader, merged};
use super::report::{MOST_LISTED, Report};
use crate::damage::{Damage, Fault};
use crate::error::{Error, Result};
use crate::format::{checksum, pieces_in};
use crate::storage::source::Source;

impl Reader<'_> {
    /// [`verify`](Self::verify) for `count` different pieces, which `seed` picks from the whole
    /// plot. Each costs two reads of the plot, and nothing is searched for.
    pub fn sample(&self, count: u64, seed: u64, original: Option<&Source>) -> Result<Report> {
        self.plot.source().size_for("sampling")?;
        let length = self.raw_length_on_device(original).or(self.plot.length()?);
        let total = length.map_or_else(|| self.plot.pieces_by_size(), pieces_in);
        if total == 0 {
            return Reader { pieces: None, cpu: self.cpu.clone(), ..*self }.verify(original);
        }
        let mut ranges = pick(count, total, seed);
        if length.is_none() {
            // This shows what is wrong with the end.
            ranges.push(total.saturating_sub(1)..u64::MAX);
        }
        let ranges = merged(&ranges);
        let reader = Reader { pieces: Some(&ranges), cpu: self.cpu.clone(), ..*self };
        let mut report = match reader.check(&ranges, Effort::InPlace, original) {
            // The size promised more pieces than the plot has.
            Err(Error::Range { .. }) if length.is_none() => Report::default(),
            report => report?,
        };
        let sizes = length.zip(original.filter(|file| !file.is_device()).and_then(Source::size));
        let end = match sizes {
            Some((length, size)) if size > length => Some(Damage::LongerOriginal),
            Some((length, size)) if size < length && report.is_sound() => {
                Some(Damage::Pieces(pieces_in(size + 1) - 1..total, Fault::ShorterOriginal))
            }
            _ => (length.is_none() && report.is_sound()).then_some(Damage::TrailingBytes),
        };
        end.into_iter().for_each(|damage| report.add(damage, MOST_LISTED));
        Ok(report)
    }
}

/// `count` different pieces of `total`, by Floyd's method. A seed gives the same ones in every
/// release, so the numbers come from the format's checksum and not from a library's generator.
fn pick(count: u64, total: u64, seed: u64) -> Vec<Range<u64>> {
    if count >= total {
        return vec![Range { start: 0, end: total }];
    }
    let mut picked = BTreeSet::new();
    for top in total - count..total {
        let random = checksum([seed, top].map(u64::to_le_bytes).as_flattened());
        if !picked.insert(random % (top + 1)) {
            picked.insert(top);
        }
    }
    picked.into_iter().map(|piece| piece..piece + 1).collect()
}
