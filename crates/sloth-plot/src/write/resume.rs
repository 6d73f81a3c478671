//! Taking over what an earlier run left.

use std::path::Path;
use std::sync::Arc;

use sloth_cpu::IV_SIZE;

use super::framer::Framer;
use super::job::{Stage, Work};
use super::mend::{Mend, framer_after};
use super::survey::Survey;
use crate::damage::{Damage, Fault};
use crate::error::{Difference, Error, Result};
use crate::format::{bytes_in, first_piece, group_of, pieces_in};
use crate::output::record::{Record, RecordedJob};
use crate::output::{Earlier, Output};
use crate::read::pass::Effort;
use crate::read::{Plot, Reader, Report};
use crate::storage::disk::DiskFile;
use crate::storage::folder;
use crate::storage::sink::Sink;
use crate::storage::source::Source;

/// How much of an unfinished plot is held against the input before a run goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Recheck {
    /// Every piece.
    #[default]
    All,
    /// Only the last two groups, unless the input shows any sign of change. Damage before them
    /// stays in the plot.
    End,
}

/// The state from which a run goes on.
pub(super) struct Start<'a> {
    pub(super) sink: Sink,
    pub(super) framer: Framer<'a>,
    /// Pieces before the framer's position that had to be encoded again.
    pub(super) mended: u64,
}

/// The base IV of what is there to resume, unless it is known to come from a key.
pub(super) fn random_iv_of(earlier: &Earlier) -> Option<[u8; IV_SIZE]> {
    let source = match earlier {
        Earlier::Unfinished(_, Some(Record { job, .. })) => {
            return job.as_ref().filter(|job| job.iv_is_random).map(|job| job.base_iv);
        }
        Earlier::Unfinished(disk, None) => Source::of_disk("", Arc::clone(disk)),
        Earlier::Finished(path) => Source::open(path),
    };
    // What cannot be read here fails again, with its name, when it is resumed.
    Some(source.and_then(Plot::open).ok()?.scheme().parameters().base_iv)
}

fn refusal(output: &Output, difference: Difference) -> Error {
    Error::OtherJob { name: output.name().into(), difference }
}

/// Refuses a file whose headers are those of another job. Returns whether it has any.
fn check_headers(work: Work, output: &Output, source: &Source) -> Result<bool> {
    let found = match Plot::open(source.clone()) {
        Err(Error::Header { .. }) => return Ok(false),
        plot => *plot?.scheme().parameters(),
    };
    let wanted = work.scheme.parameters();
    let difference = if work.scheme.is_raw() {
        Difference::Raw(false)
    } else if found.base_iv != wanted.base_iv {
        Difference::BaseIv
    } else if found.layers != wanted.layers {
        Difference::Layers(found.layers)
    } else if found.first_index != wanted.first_index {
        Difference::FirstIndex(found.first_index)
    } else {
        return Ok(true);
    };
    Err(refusal(output, difference))
}

/// Checks all of `plot` against the input.
pub(super) fn verify(work: Work, plot: Source) -> Result<Report> {
    let plot = Plot::assumed(plot, work.scheme.clone());
    let progress = |done| work.report(Stage::Checking, done, work.input.size());
    Reader { cpu: work.cpu.clone(), progress: &progress, ..Reader::new(&plot) }
        .verify(Some(work.input))
}

/// Requires the file at `path` to be just the plot that is wanted. Returns the input's length.
pub(super) fn check_finished(work: Work, output: &Output, path: &Path) -> Result<u64> {
    let source = Source::open(path)?;
    if !check_headers(work, output, &source)? && !work.scheme.is_raw() {
        return Err(Error::Exists { name: output.name().into() });
    }
    let report = verify(work, source)?;
    let is_of_the_input = |damage: &Damage| {
        matches!(
            damage,
            Damage::LongerOriginal | Damage::Pieces(_, Fault::Mismatch | Fault::ShorterOriginal)
        )
    };
    match report.damage.first() {
        None => Ok(report.bytes),
        Some(_) if report.damage.iter().any(is_of_the_input) => {
            Err(refusal(output, Difference::Input(work.input.name().into())))
        }
        Some(damage) => Err(Error::Damaged { name: output.name().into(), damage: damage.clone() }),
    }
}

/// Checks what `disk` holds, encodes again what is wrong in it, and takes it over for `job`.
/// A refusal changes nothing.
pub(super) fn take_over<'a>(
    work: Work<'a>,
    job: RecordedJob,
    output: &Output,
    (disk, record): (Arc<DiskFile>, Option<Record>),
    recheck: Recheck,
) -> Result<Start<'a>> {
    let name = disk.path().display().to_string();
    let open = || {
        Ok::<_, Error>(Plot::assumed(
            Source::of_disk(&name, Arc::clone(&disk))?,
            work.scheme.clone(),
        ))
    };
    let plot = open()?;
    let (end, is_same_input) = match record.and_then(|record| Some((record.job?, record.pieces))) {
        Some((earlier, pieces)) => match job.difference_from(&earlier) {
            Some(difference) => return Err(refusal(output, difference)),
            None => (pieces, job.has_the_inputs_of(&earlier)),
        },
        None => {
            check_headers(work, output, plot.source())?;
            match disk.is_device() {
                // One piece more shows a longer plot, which this one would cut off.
                true => (pieces_in(work.input.size_for("resuming on a disk")?) + 1, false),
                false => (plot.pieces_by_size(), false),
            }
        }
    };
    let sink = Sink::disk(
        output.name(),
        Arc::clone(&disk),
        work.input.size().map(|size| work.scheme.plot_size(size)),
    )?;

    let start = match recheck {
        Recheck::End if is_same_input => {
            first_piece(group_of(end.min(plot.pieces_by_size())).saturating_sub(1))
        }
        _ => 0,
    };
    let survey = Survey::take(work, &plot, start..end, Effort::InPlace, &folder::of(disk.path()))?;
    if survey.contradiction.is_some() || survey.is_mostly_different() && !is_same_input {
        return Err(refusal(output, Difference::Input(work.input.name().into())));
    }
    let (wrong, headers, kept) = (&survey.wrong, &survey.headers, survey.right_end);
    let mend = Mend {
        work,
        plot: &plot,
        sink: &sink,
        wrong,
        headers,
        end: bytes_in(kept),
        is_complete: false,
    };
    let mended = mend.run()?.pieces;
    let framer = framer_after(&open()?, work.scheme, kept)?;
    disk.sync().map_err(Error::writing(output.name()))?;
    output.resume(Record { job: Some(job), pieces: kept })?;
    Ok(Start { sink, framer, mended })
}
