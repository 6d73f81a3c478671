//! Checking extracted pieces without their plot.

use std::ops::Range;

use sloth_cpu::PIECE_SIZE;

use super::report::{MOST_LISTED, Report};
use crate::damage::{Damage, Fault};
use crate::error::{Error, Result};
use crate::format::{bytes_in, pieces_in};
use crate::scheme::Scheme;
use crate::storage::disk::Via;
use crate::storage::source::Source;
use crate::storage::watch::ChangeWatch;
use crate::threads::Cpu;

/// Checks that `answer` is just these `pieces` of the plot of `original`, encoded and end to end,
/// as [`Reader::extract`](super::Reader::extract) writes them.
pub fn verify_extracted(
    answer: &Source,
    pieces: &[Range<u64>],
    scheme: &Scheme,
    original: &Source,
    cpu: &Cpu,
) -> Result<Report> {
    let total = pieces_in(original.size_for("checking extracted pieces")?);
    if pieces.iter().any(|range| range.start >= total || range.end > total && range.end != u64::MAX)
    {
        return Err(Error::Range { name: original.name().into(), pieces: total });
    }
    let check = || -> Result<Report> {
        let mut report = Report::default();
        for piece in pieces.iter().flat_map(|range| range.start..range.end.min(total)) {
            let (mut encoded, mut plain) = ([0; PIECE_SIZE], [0; PIECE_SIZE]);
            if answer.read_at(report.bytes, &mut encoded, Via::Cache)? < PIECE_SIZE {
                report.add(Damage::Cut(piece), usize::MAX);
                return Ok(report);
            }
            original.read_at(bytes_in(piece), &mut plain, Via::Cache)?;
            let iv = scheme.ivs(piece..piece + 1)?;
            if cpu.backend().verify_serial(&encoded, &plain, &iv, scheme.layers()).is_err() {
                report.add(Damage::Pieces(piece..piece + 1, Fault::Mismatch), MOST_LISTED);
            }
            report.bytes += PIECE_SIZE as u64;
        }
        if answer.exceeds(report.bytes)? {
            report.add(Damage::TrailingBytes, usize::MAX);
        }
        Ok(report)
    };
    let watch = ChangeWatch::start([answer, original])?;
    let mut report = check()?;
    watch.settle(|| {
        report = check()?;
        Ok(true)
    })?;
    Ok(report)
}
