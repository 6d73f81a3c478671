//! Verifying, decoding, rescuing and extracting.

use std::collections::BTreeSet;
use std::ops::Range;

use rangemap::RangeSet;

use super::group::Group;
use super::pass::{Effort, Pass};
use super::plot::Plot;
use super::report::{MOST_LISTED, Report, damage_within};
use crate::damage::{Damage, Fault};
use crate::error::{Error, Result};
use crate::format::{bytes_in, checksum, pieces_in};
use crate::output::Output;
use crate::storage::sink::{Extent, Part, Sink};
use crate::storage::source::{ChangeWatch, Source};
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

/// What is written of the pieces.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writing {
    Decoded,
    /// Decoded, with zeros for what is lost.
    Rescued,
    Encoded,
}

impl<'a> Reader<'a> {
    /// A reader of the whole plot, on every core.
    pub fn new(plot: &'a Plot) -> Self {
        Self { plot, pieces: None, cpu: Cpu::default(), progress: &|_| {} }
    }

    /// Checks every checksum and, given the `original`, that each piece is its encoding.
    /// Damage is no error: the report lists it.
    pub fn verify(&self, original: Option<&Source>) -> Result<Report> {
        let is_raw_device = self.plot.scheme().is_raw() && self.plot.source().is_device();
        let ranges = match (self.pieces, original.and_then(Source::size)) {
            (Some(ranges), _) => merged(ranges),
            // Nothing else tells where a raw plot ends on a device.
            (None, Some(size)) if is_raw_device => {
                merged(&[Range { start: 0, end: pieces_in(size) }])
            }
            (None, _) => WHOLE.into(),
        };
        self.check(&ranges, Effort::Thorough, original)
    }

    /// [`verify`](Self::verify) for `count` different pieces, which `seed` picks from the whole
    /// plot. Each costs two reads of the plot, and nothing is searched for.
    pub fn sample(&self, count: u64, seed: u64, original: Option<&Source>) -> Result<Report> {
        self.plot.source().size_for("sampling")?;
        let length = self.plot.length()?;
        let total = length.map_or_else(|| self.plot.pieces_by_size(), pieces_in);
        let mut ranges = pick(count, total, seed);
        if length.is_none() {
            // This shows what is wrong with the end.
            ranges.push(total.saturating_sub(1)..u64::MAX);
        }
        let ranges = merged(&ranges);
        let mut report = Reader { pieces: Some(&[]), cpu: self.cpu.clone(), ..*self }.check(
            &ranges,
            Effort::InPlace,
            original,
        )?;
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

    /// Decodes into `output`. The first loss is an error, and so are bytes after the plot. A
    /// stream is given nothing from that group on. The report lists damage that cost nothing.
    pub fn decode(&self, output: &Output) -> Result<Report> {
        self.write(Writing::Decoded, output)
    }

    /// Decodes all that can be had, each piece at its own offset. Lost pieces become zeros, and
    /// the report lists every one. After a cut, the output may be shorter than the input was.
    pub fn rescue(&self, output: &Output) -> Result<Report> {
        self.write(Writing::Rescued, output)
    }

    /// Writes the encoded pieces end to end, after checking them as [`decode`](Self::decode) does.
    pub fn extract(&self, output: &Output) -> Result<Report> {
        self.write(Writing::Encoded, output)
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
            // A sample's ranges are the reader's own.
            Some([]) => Ok(()),
            Some(_) if range.start >= pieces || range.end > pieces && range.end != u64::MAX => {
                Err(Error::Range { name: name.into(), pieces })
            }
            Some(_) => Ok(()),
        }
    }

    fn check(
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
    fn until_settled(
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

    fn write(&self, writing: Writing, output: &Output) -> Result<Report> {
        let ranges = self.pieces.unwrap_or(WHOLE);
        if ranges.windows(2).any(|pair| pair[1].start < pair[0].end) {
            self.plot.source().size_for("a list of pieces that does not rise")?;
        }
        let size = self.size()?;
        let is_whole_file = self.pieces.is_none() && !self.plot.source().is_device();
        let by_size = self
            .plot
            .source()
            .size()
            .filter(|_| is_whole_file)
            .map(|_| bytes_in(self.plot.pieces_by_size()));
        let sink = output.start_once(size.or(by_size))?;
        let effort = if writing == Writing::Rescued { Effort::Thorough } else { Effort::Prompt };
        let pass = Pass {
            decode: writing != Writing::Encoded,
            sink: Some(&sink),
            ..Pass::new(self.plot, ranges, effort, &self.cpu)
        };
        let work = || self.copy(&pass, writing, &sink);
        // Checksums and their chain show a mixture of two plots. A raw plot has neither.
        let report = match self.plot.scheme().is_raw() {
            true => self.until_settled(None, !sink.is_stream(), work)?,
            false => work()?,
        };
        if writing != Writing::Rescued && report.damage.contains(&Damage::TrailingBytes) {
            return Err(self.plot.damaged(Damage::TrailingBytes));
        }
        output.finish(&sink, report.bytes).map(|()| report)
    }

    fn copy(&self, pass: &Pass, writing: Writing, sink: &Sink) -> Result<Report> {
        // The output is `written` so far, and then lost for a `hole`.
        let (mut written, mut hole) = (0_u64, 0_u64);
        let most_listed = if writing == Writing::Rescued { usize::MAX } else { MOST_LISTED };
        let mut report = self.run(pass, most_listed, &mut |group, range, damage| {
            let finding = &group.finding;
            if let Some(loss) = damage.iter().find(|damage| damage.is_loss())
                && writing != Writing::Rescued
            {
                return Err(self.plot.damaged(loss.clone()));
            }
            let bytes = if writing == Writing::Encoded {
                group.contents()
            } else {
                &group.contents()[..finding.bytes]
            };
            let mut extents = Vec::new();
            if !bytes.is_empty() {
                sink.write_zeros(written..written + hole)?;
                extents.push(Extent { offset: written + hole, parts: vec![Part::Borrowed(bytes)] });
                (written, hole) = (written + hole + bytes.len() as u64, 0);
            }
            hole = hole.saturating_add(hole_after(group, range)).min(i64::MAX as u64);
            if finding.length.is_some() && hole > 0 {
                // Zeros may only follow what a stream has been given.
                if sink.is_stream() {
                    sink.write(&std::mem::take(&mut extents))?;
                }
                sink.write_zeros(written..written + hole)?;
                (written, hole) = (written + hole, 0);
            }
            Ok(extents)
        })?;
        report.bytes = written;
        Ok(report)
    }

    /// Runs `pass`, and tallies what it finds.
    fn run(&self, pass: &Pass, most_listed: usize, write: Write) -> Result<Report> {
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

type Write<'a> = &'a mut (
            dyn for<'g> FnMut(&'g Group, &Range<u64>, &[Damage]) -> Result<Vec<Extent<'g>>> + Send
        );

/// The bytes of `range` that are lost right after the pieces in the buffer of `group`.
fn hole_after(group: &Group, range: &Range<u64>) -> u64 {
    let finding = &group.finding;
    let end = match (finding.cut, finding.length) {
        (Some(_), Some(length)) => bytes_in(range.end).min(length),
        (Some(_), None) if range.end != u64::MAX => bytes_in(range.end),
        _ => bytes_in(
            finding.faults.last_range_value().map_or(0, |(lost, _)| lost.end).min(range.end),
        ),
    };
    end.saturating_sub(bytes_in(finding.pieces.end))
}

/// The same pieces in rising order, each once.
fn merged(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let set: RangeSet<u64> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    set.into_iter().collect()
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
