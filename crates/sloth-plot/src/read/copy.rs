//! Decoding, rescuing and extracting: the passes that write.

use std::ops::Range;

use super::group::Group;
use super::pass::{Effort, Pass};
use super::reader::{Reader, WHOLE};
use super::report::{MOST_LISTED, Report};
use crate::damage::Damage;
use crate::error::Result;
use crate::format::bytes_in;
use crate::output::Output;
use crate::storage::sink::{Extent, Part, Sink};

/// What is written of the pieces.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writing {
    Decoded,
    /// Decoded, with zeros for what is lost.
    Rescued,
    Encoded,
}

impl Reader<'_> {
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
}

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
