//! Turning an input into a plot, or into a shard on each of many disks.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use sloth_cpu::IV_SIZE;

use super::append::{Appended, Durability, append};
use super::framer::Framer;
use super::job::{Job, Progress, Work};
use super::resume::{self, Recheck, Start};
use crate::encoder::Encoder;
use crate::error::{Error, Result};
use crate::format::{bytes_in, pieces_in};
use crate::output::record::{Record, RecordedJob};
use crate::output::{Earlier, Output, overlap};
use crate::scheme::Scheme;
use crate::shard::Shard;
use crate::storage::sink::Sink;
use crate::storage::source::Source;
use crate::storage::watch::ChangeWatch;
use crate::threads::Cpu;

/// Turns an input into a plot.
#[derive(Clone)]
pub struct Writer<'a> {
    /// What to encode.
    pub input: &'a Source,
    /// Into what.
    pub job: Job,
    /// On what.
    pub encoder: &'a dyn Encoder,
    /// What checks pieces that are on the disk already.
    pub cpu: Cpu,
    /// The most work that a crash may lose, even if that slows the encoder down. With `None` it is
    /// five seconds or the pieces in flight, whichever is more.
    pub max_loss: Option<Duration>,
    /// What is checked when the output is resumed.
    pub recheck: Recheck,
    /// Called from any thread, and often.
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

/// What a writer did.
#[derive(Clone)]
#[non_exhaustive]
pub struct Written {
    /// Of the plot, with the IV that it got.
    pub scheme: Scheme,
    /// The input bytes in it.
    pub length: u64,
    /// Those of them that an earlier run had done.
    pub resumed: u64,
    /// Pieces among those that were found wrong, and encoded again.
    pub mended: u64,
    /// Whether the plot was there already, so that nothing was written.
    pub was_finished: bool,
}

impl<'a> Writer<'a> {
    /// A writer that checks on every core, and reports no progress.
    pub fn new(input: &'a Source, job: Job, encoder: &'a dyn Encoder) -> Self {
        let (cpu, recheck) = Default::default();
        Self { input, job, encoder, cpu, max_loss: None, recheck, progress: &|_| {} }
    }

    /// Writes the plot and makes it durable. [`Output::commit`] then gives it its name. After an
    /// error, [`Output::abandon`] saves what can be resumed.
    pub fn write(&self, output: &Output) -> Result<Written> {
        let new_iv = self.new_iv()?;
        self.write_under(self.earlier_iv(output).unwrap_or(new_iv), new_iv, output)
    }

    /// Writes shard K of N to the Kth of N `outputs`, all at once and under one base IV, and
    /// commits each. A `None` is passed over. Each shard goes at its own disk's pace, and fails
    /// alone. `done` is called as each one ends.
    pub fn write_across(
        &self,
        outputs: &[Option<Output>],
        done: &(dyn Fn(Shard, Result<Written>) + Sync),
    ) -> Result<()> {
        self.input.size_for("a shard")?;
        // A finished file may be an older plot that is to be replaced, so unfinished work counts first.
        let mut open: Vec<_> = outputs.iter().flatten().collect();
        open.sort_by_key(|output| matches!(output.earlier(), Some(Earlier::Finished(_))));
        let earlier_iv = open.into_iter().find_map(|output| self.earlier_iv(output));
        let base_iv = earlier_iv.map_or_else(|| self.new_iv(), Ok)?;
        self.job.apply(base_iv, self.input)?;
        thread::scope(|scope| {
            for (shard, output) in Shard::all(outputs.len() as u64).zip(outputs) {
                let Some(output) = output else { continue };
                let write = move || {
                    let writer = Writer {
                        job: Job { shard: Some(shard), ..self.job.clone() },
                        ..self.clone()
                    };
                    let written = writer.write_under(base_iv, base_iv, output);
                    done(shard, written.and_then(|written| output.commit().map(|()| written)));
                };
                if let Err(refusal) = thread::Builder::new().spawn_scoped(scope, write) {
                    done(shard, Err(Error::Thread(refusal)));
                }
            }
        });
        Ok(())
    }

    fn new_iv(&self) -> Result<[u8; IV_SIZE]> {
        let mut random = [0; IV_SIZE];
        getrandom::fill(&mut random).map_err(|error| Error::Random(error.into()))?;
        Ok(self.job.base_iv.unwrap_or(random))
    }

    /// The random IV to go on with.
    fn earlier_iv(&self, output: &Output) -> Option<[u8; IV_SIZE]> {
        match output.earlier().filter(|_| self.job.base_iv.is_none())? {
            // A plot that is to be given a new IV in place is not finished for having its old one.
            Earlier::Finished(path) if overlap::refuse_path(&path, &[self.input]).is_err() => None,
            earlier => resume::random_iv_of(&earlier),
        }
    }

    /// Resumes under `earlier_iv`, or starts under `new_iv`.
    fn write_under(
        &self,
        earlier_iv: [u8; IV_SIZE],
        new_iv: [u8; IV_SIZE],
        output: &Output,
    ) -> Result<Written> {
        let earlier = output.earlier();
        // A stream is read only once, so it cannot be checked first and then encoded.
        let is_finished = matches!(earlier, Some(Earlier::Finished(_)));
        if is_finished && output.may_replace() && self.input.is_stream() {
            return self.attempt(new_iv, None, output);
        }
        // A finished file or a disk may hold anything. An unfinished file is work.
        let is_work = matches!(&earlier, Some(Earlier::Unfinished(disk, _)) if !disk.is_device());
        let may_start_over =
            earlier.is_some() && !is_work && output.may_replace() && !self.input.is_stream();
        match self.attempt(earlier_iv, earlier, output) {
            Err(Error::OtherJob { .. } | Error::Exists { .. } | Error::Damaged { .. })
                if may_start_over =>
            {
                self.attempt(new_iv, None, output)
            }
            written => written,
        }
    }

    fn attempt(
        &self,
        base_iv: [u8; IV_SIZE],
        earlier: Option<Earlier>,
        output: &Output,
    ) -> Result<Written> {
        let (scheme, input) = &self.job.apply(base_iv, self.input)?;
        let Self { encoder, cpu, progress, .. } = self;
        let work = Work {
            input,
            scheme,
            encoder: *encoder,
            cpu,
            shard: self.job.shard,
            progress: *progress,
        };
        let job = self.job.recorded(scheme, self.input);
        let written = |length, resumed, mended, was_finished| Written {
            scheme: scheme.clone(),
            length,
            resumed,
            mended,
            was_finished,
        };
        let unfinished = match earlier {
            Some(Earlier::Finished(path)) => {
                let length = resume::check_finished(work, output, &path)?;
                output.keep_finished();
                return Ok(written(length, length, 0, true));
            }
            Some(Earlier::Unfinished(disk, record)) => Some((disk, record)),
            None => None,
        };

        // Opened first, so that the encoder starts while the files are made ready.
        let durability = Durability::new(self.max_loss);
        let recorded = unfinished.as_ref().and_then(|(_, record)| record.as_ref());
        let done = bytes_in(recorded.map_or(0, |record| record.pieces));
        let expected = input.size().map(|size| pieces_in(size.saturating_sub(done)));
        let stream = work.open_stream(expected, durability.max_delay);

        let watch = ChangeWatch::start(work.sources())?;
        let Start { sink, framer, mended } = match unfinished {
            Some(unfinished) => resume::take_over(work, job, output, unfinished, self.recheck)?,
            None => start_afresh(work, job, output)?,
        };
        let resumed = framer.length();
        let checkpoints = output.has_record().then_some((output, durability));
        let appended = append(work, &*stream, framer, &sink, checkpoints).inspect_err(|error| {
            if resumed == 0 && is_fault_of_input(error) {
                output.discard();
            }
        })?;
        drop(stream);
        output.finish(&sink, scheme.plot_size(appended.length))?;
        watch.settle(|| still_matches(work, &sink, &appended))?;
        Ok(written(appended.length, resumed, mended, false))
    }
}

fn start_afresh<'a>(work: Work<'a>, job: RecordedJob, output: &Output) -> Result<Start<'a>> {
    let size = work.input.size().map(|size| work.scheme.plot_size(size));
    let sink = output.start(size, Record { job: Some(job), pieces: 0 })?;
    Ok(Start { framer: Framer::new(work.scheme, sink.is_stream()), sink, mended: 0 })
}

/// Whether running again would only meet the same error.
fn is_fault_of_input(error: &Error) -> bool {
    matches!(
        error,
        Error::Unencodable { .. }
            | Error::PartialPiece { .. }
            | Error::IndexCount { .. }
            | Error::IndexText { .. }
            | Error::IndexOverflow
            | Error::Damaged { .. }
    )
}

/// Whether what was written is the plot of the input as it is now.
fn still_matches(work: Work, sink: &Sink, appended: &Appended) -> Result<bool> {
    if let Some(disk) = sink.file() {
        let name = disk.path().display().to_string();
        return Ok(resume::verify(work, Source::of_disk(&name, Arc::clone(disk))?)?.is_sound());
    }
    // A stream cannot be read back, so the input is encoded again for its checksums.
    let nowhere = Output::stream("nothing", io::sink()).start_once(None)?;
    let stream = work.open_stream(work.input.size().map(pieces_in), None);
    let again = append(work, &*stream, Framer::new(work.scheme, true), &nowhere, None)?;
    Ok(again.digest == appended.digest)
}
