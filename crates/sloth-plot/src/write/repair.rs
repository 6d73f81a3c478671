//! Mending a damaged plot in place, from its original.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;

use super::append::append;
use super::job::{Progress, Work};
use super::mend::{Mend, Mended, framer_after, with_encoded};
use super::resume;
use super::survey::Survey;
use crate::damage::{Damage, Fault};
use crate::encoder::Encoder;
use crate::error::{Error, Result};
use crate::format::{GROUP_BYTES, GROUP_PIECES, bytes_in, first_piece, group_of, pieces_in};
use crate::output::{overlap, staged};
use crate::read::Plot;
use crate::read::pass::Effort;
use crate::storage::disk::DiskFile;
use crate::storage::folder;
use crate::storage::sink::Sink;
use crate::storage::source::Source;
use crate::storage::watch::ChangeWatch;
use crate::threads::Cpu;

/// Makes a damaged plot exactly what it was, writing only what is wrong.
///
/// All is checked before anything is written. Every write puts right bytes in their place, so a
/// repair that is killed leaves no more damage than there was, and can be run again.
pub struct Repair<'a> {
    /// The plot, which must be a file or a disk.
    pub plot: &'a Plot,
    /// What it was encoded from, which must be one too.
    pub original: &'a Source,
    /// For the wrong pieces.
    pub encoder: &'a dyn Encoder,
    /// What checks.
    pub cpu: Cpu,
    /// Go on even if most of the pieces differ, or whole ones are cut off, and no checksum shows
    /// that to be damage. A raw plot under a wrong key or original looks just so.
    pub trust_original: bool,
    /// Called from any thread, and often.
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

/// What a repair wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repaired {
    /// The length of the original.
    pub length: u64,
    /// Pieces that were encoded again.
    pub pieces: u64,
    /// Headers that were written again.
    pub headers: u64,
    /// Bytes that were cut off the end.
    pub trimmed: u64,
}

impl<'a> Repair<'a> {
    /// A repair that checks on every core, and reports no progress.
    pub fn new(plot: &'a Plot, original: &'a Source, encoder: &'a dyn Encoder) -> Self {
        Self {
            plot,
            original,
            encoder,
            cpu: Cpu::default(),
            trust_original: false,
            progress: &|_| {},
        }
    }

    /// Repairs the plot, and makes that durable.
    pub fn run(&self) -> Result<Repaired> {
        let Self { encoder, progress, .. } = *self;
        // A disk goes on after the original, so the plot says where that ends if it can.
        let stated = if self.original.is_device() { self.plot.length()? } else { None };
        let original = &self.original.clone().narrowed(0..stated.unwrap_or(u64::MAX));
        let (name, scheme) = (self.plot.source().name(), self.plot.scheme());
        let work = Work { input: original, scheme, encoder, cpu: &self.cpu, shard: None, progress };
        let length = original.size_for("repairing")?;
        scheme.check_fits(original.name(), length)?;
        let watch = ChangeWatch::start(work.sources())?;
        let disk = self.open_for_writing(&work.sources())?;
        let open = || Source::of_disk(name, Arc::clone(&disk));
        let plot = Plot::assumed(open()?, scheme.clone());

        // A disk goes on after the plot, so only the original says how far to look.
        let end = if disk.is_device() { pieces_in(length) + 1 } else { u64::MAX };
        let mut survey =
            Survey::take(work, &plot, 0..end, Effort::Thorough, &folder::of(disk.path()))?;
        self.check_original(work, &survey, length)?;
        let (total, groups) = (pieces_in(length), length / GROUP_BYTES as u64 + 1);
        if survey.reached < total {
            survey.wrong.insert(survey.reached..total);
        }
        if survey.length.is_none() {
            survey.headers.insert(group_of(survey.reached).min(groups - 1)..groups);
        }

        let size = scheme.plot_size(length);
        let trimmed = if disk.is_device() { 0 } else { plot.source().seen().saturating_sub(size) };
        let sink = Sink::disk(name, Arc::clone(&disk), Some(size))?;
        let (tail, wrong, headers) =
            (lost_tail(&survey.wrong, total), &survey.wrong, &survey.headers);
        let end = tail.map_or(length, bytes_in);
        let mend = Mend {
            work,
            plot: &plot,
            sink: &sink,
            wrong,
            headers,
            end,
            is_complete: tail.is_none(),
        };
        let Mended { mut pieces, mut headers } = mend.run()?;
        if let Some(tail) = tail {
            let framer = framer_after(&Plot::assumed(open()?, scheme.clone()), scheme, tail)?;
            append(work, &*work.open_stream(Some(total - tail), None), framer, &sink, None)?;
            pieces += total - tail;
            headers += if scheme.is_raw() { 0 } else { groups - group_of(tail) };
        }
        sink.finish(size)?;
        watch.settle(|| Ok(resume::verify(work, open()?)?.is_sound()))?;
        Ok(Repaired { length, pieces, headers, trimmed })
    }

    fn open_for_writing(&self, inputs: &[&Source]) -> Result<Arc<DiskFile>> {
        let source = self.plot.source();
        let failed = Error::writing(source.name());
        source.size_for("repairing")?;
        let read_only = source.disk().expect("it has a size");
        overlap::refuse_path(read_only.path(), inputs)?;
        let file =
            File::options().read(true).write(true).open(read_only.path()).map_err(&failed)?;
        if !folder::is_same_file(&file, read_only.file()).map_err(&failed)? {
            return Err(source.changed());
        }
        staged::lock(&file, source.name())?;
        Ok(Arc::new(DiskFile::new(file, read_only.path(), true).map_err(failed)?))
    }

    /// Refuses an original that anything sound in the plot speaks against.
    fn check_original(&self, work: Work, survey: &Survey, length: u64) -> Result<()> {
        let names = || (self.plot.source().name().into(), self.original.name().into());
        let refuse = |damage| {
            let (name, original) = names();
            Err(Error::OtherOriginal { name, original, damage })
        };
        if let Some(damage) = &survey.contradiction {
            return refuse(damage.clone());
        }
        if length < survey.least_length {
            let beyond = pieces_in(length + 1) - 1..pieces_in(survey.least_length);
            return refuse(Damage::Pieces(beyond, Fault::ShorterOriginal));
        }
        if survey.length.is_some_and(|stated| stated < length) {
            return refuse(Damage::LongerOriginal);
        }
        if survey.is_mostly_different() && !self.trust_original {
            let (name, original) = names();
            return Err(Error::MostlyDifferent { name, original });
        }
        // An original that is cut off looks just so, and those pieces may be the only copy.
        let ends_as_a_plot = !self.plot.source().is_device() && self.plot.length()?.is_some();
        if survey.has_surplus && !self.trust_original && ends_as_a_plot {
            let (name, original) = names();
            return Err(Error::SurplusPieces { name, original });
        }
        // The original may differ in just the pieces that are damaged, and their checksums know.
        let stated: RangeSet<u64> =
            survey.stated.iter().map(|&(piece, _)| piece..piece + 1).collect();
        with_encoded(work, stated.into_iter().collect(), |encoded| {
            for &(piece, checksum) in &survey.stated {
                if encoded.next()?.1 != checksum {
                    return refuse(Damage::Pieces(piece..piece + 1, Fault::Mismatch));
                }
            }
            Ok(())
        })
    }
}

/// The start of the groups at the end in which every piece is wrong, if there are several. Those
/// are written as a new plot is, at full speed.
fn lost_tail(wrong: &RangeSet<u64>, total: u64) -> Option<u64> {
    let Range { start, .. } = *wrong.get(&total.checked_sub(1)?)?;
    let start = first_piece(start.div_ceil(GROUP_PIECES as u64));
    (start + (GROUP_PIECES as u64) < total).then_some(start)
}
