//! Verifying, and what all passes that report have in common.

use std::ops::Range;

use rangemap::RangeSet;

use super::group::Group;
use super::pass::{Effort, Pass};
use super::plot::Plot;
use super::report::{MOST_LISTED, Report, damage_within};
use crate::damage::Damage;
use crate::error::{Error, Result};
use crate::format::{bytes_in, pieces_in};
use crate::storage::sink::Extent;
use crate::storage::source::Source;
use crate::storage::watch::ChangeWatch;
use crate::threads::Cpu;

pub(crate) const WHOLE: &[Range<u64>] = &[Range { start: 0, end: u64::MAX }];

/// Reads a plot from its medium, in 2 MiB a thread, whatever the file claims.
pub struct Reader<'a> {
    /// The plot.
    pub plot: &'a Plot,
    /// Read only these pieces; an end of `u64::MAX` is the end of the plot. They are written in
    /// the order given, which for a stream must be rising. With `None` the whole file is read, and
    /// nothing may follow the plot.
    pub pieces: Option<&'a [Range<u64>]>,
    /// What computes.
    pub cpu: Cpu,
    /// Told how many input bytes have been dealt with so far.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl<'a> Reader<'a> {
    /// A reader of the whole plot, on every core.
    pub fn new(plot: &'a Plot) -> Self {
        Self { plot, pieces: None, cpu: Cpu::default(), progress: &|_| {} }
    }

    /// Checks every checksum and, given the `original`, that each piece is its encoding.
    /// Damage is no error: the report lists it.
    pub fn verify(&self, original: Option<&Source>) -> Result<Report> {
        let ranges = match (self.pieces, self.raw_length_on_device(original)) {
            (Some(ranges), _) => merged(ranges),
            (None, Some(length)) => merged(&[Range { start: 0, end: pieces_in(length) }]),
            (None, None) => WHOLE.into(),
        };
        self.check(&ranges, Effort::Thorough, original)
    }

    /// Only the original tells where a raw plot ends on a device.
    pub(super) fn raw_length_on_device(&self, original: Option<&Source>) -> Option<u64> {
        let is_raw_device = self.plot.scheme().is_raw() && self.plot.source().is_device();
        original.and_then(Source::size).filter(|_| is_raw_device)
    }

    /// How many bytes of input the pieces hold, if that is quick to tell. Refuses a range that
    /// passes the end.
    pub fn size(&self) -> Result<Option<u64>> {
        let Some(length) = self.plot.length_if_quick()? else { return Ok(None) };
        let ranges = self.pieces.unwrap_or(WHOLE);
        ranges.iter().try_for_each(|range| self.check_range(range, length))?;
        let size = |range: &Range<u64>| {
            bytes_in(range.end).min(length).saturating_sub(bytes_in(range.start))
        };
        Ok(Some(ranges.iter().map(size).fold(0, u64::saturating_add)))
    }

    fn check_range(&self, range: &Range<u64>, length: u64) -> Result<()> {
        let (name, pieces) = (self.plot.source().name(), pieces_in(length));
        match self.pieces {
            None => self.plot.scheme().check_fits(name, length),
            Some(_) if range.start >= pieces || range.end > pieces && range.end != u64::MAX => {
                Err(Error::Range { name: name.into(), pieces })
            }
            Some(_) => Ok(()),
        }
    }

    pub(super) fn check(
        &self,
        ranges: &[Range<u64>],
        effort: Effort,
        original: Option<&Source>,
    ) -> Result<Report> {
        self.size()?;
        let pass = Pass { original, ..Pass::new(self.plot, ranges, effort, &self.cpu) };
        self.until_settled(original, true, || {
            self.run(&pass, MOST_LISTED, &mut |_, _, _| Ok(Vec::new()))
        })
    }

    /// Does `work` over while the files show signs of change, if it `is_repeatable`.
    pub(super) fn until_settled(
        &self,
        original: Option<&Source>,
        is_repeatable: bool,
        mut work: impl FnMut() -> Result<Report>,
    ) -> Result<Report> {
        let sources = [Some(self.plot.source()), original, self.plot.scheme().index_source()];
        let watch = ChangeWatch::start(sources.into_iter().flatten())?;
        let mut report = work()?;
        watch.settle(|| {
            if is_repeatable {
                report = work()?;
            }
            Ok(is_repeatable)
        })?;
        Ok(report)
    }

    /// Runs `pass`, and tallies what it finds.
    pub(super) fn run(&self, pass: &Pass, most_listed: usize, write: Write) -> Result<Report> {
        let (mut report, mut end_offset) = (Report::default(), None);
        pass.run(&mut |group, range| {
            let (finding, damage) = (&group.finding, damage_within(group, range));
            if let Some(length) = finding.length {
                self.check_range(range, length)?;
                (report.length, end_offset) = (finding.length, finding.end_offset);
            }
            let extents = write(group, range, &damage)?;
            damage.into_iter().for_each(|damage| report.add(damage, most_listed));
            report.bytes += finding.bytes as u64;
            (self.progress)(report.bytes);
            Ok(extents)
        })?;
        // A device goes on after whatever was written to it.
        let exceeds = |source: Option<&Source>, size: Option<u64>| match source.zip(size) {
            Some((source, size)) if self.pieces.is_none() && !source.is_device() => {
                source.exceeds(size)
            }
            _ => Ok(false),
        };
        if exceeds(Some(self.plot.source()), end_offset)? {
            report.add(Damage::TrailingBytes, usize::MAX);
        }
        if exceeds(pass.original, report.length)? {
            report.add(Damage::LongerOriginal, usize::MAX);
        }
        Ok(report)
    }
}

/// Says what to write of a group, given its range and its damage.
type Write<'a> = &'a mut (
            dyn for<'g> FnMut(&'g Group, &Range<u64>, &[Damage]) -> Result<Vec<Extent<'g>>> + Send
        );

/// The same pieces in rising order, each once.
pub(super) fn merged(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let set: RangeSet<u64> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    set.into_iter().collect()
}
