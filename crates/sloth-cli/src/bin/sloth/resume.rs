//! Where an encoding run starts, and what it leaves if it does not finish.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::DecimalBytes;
use sloth_cli::{Error, Recheck, Source, Writer};
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use crate::args;
use crate::checkpoint::Checkpoints;
use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::journal::{Job, Record};
use crate::staged::{Paths, Staged};

/// Shares of `--max-loss`. A crash can lose what the running sync covers and what has been
/// done since, and each is at most one interval and one window's latency.
const SYNC_INTERVAL: f64 = 0.2;
pub(crate) const WINDOW_LATENCY: f64 = 0.3;

pub(crate) struct Plan {
    pub(crate) job: Job,
    /// The run that this one continues.
    earlier: Option<(Record, Recheck)>,
}

impl Plan {
    pub(crate) fn new(
        args: &args::Encode,
        inputs: &[&Input],
        staged: Option<&Staged>,
    ) -> Result<Self> {
        let earlier = staged.filter(|_| args.resume).and_then(|staged| staged.earlier.clone());
        let base_iv = match (args.plot.base_iv(), &earlier) {
            (Some(given), _) => given,
            (None, Some(Record { job, .. })) if job.iv_is_random => job.base_iv,
            (None, _) => random_iv()?,
        };
        let job = Job {
            base_iv,
            iv_is_random: args.plot.base_iv().is_none(),
            layers: args.plot.layers.unwrap_or(1),
            first_index: args.plot.first_index.unwrap_or(0),
            raw: args.plot.raw,
            shard: args.shard,
            stamps: inputs.iter().map(|input| input.stamp()).collect(),
        };
        let recheck = earlier.as_ref().map(|earlier| job.continues(&earlier.job)).transpose();
        let recheck = recheck.map_err(|why| refusal(&args.output, &why))?;
        Ok(Self { job, earlier: earlier.zip(recheck) })
    }

    /// The input bytes that the earlier run has done.
    pub(crate) fn skipped(&self) -> u64 {
        self.earlier.as_ref().map_or(0, |(record, _)| record.pieces * PIECE_SIZE as u64)
    }

    /// Writes what is left of the plot, and returns the length of the input.
    pub(crate) fn carry_out(&self, writer: &Writer, staged: Option<&Staged>) -> Result<u64> {
        let Some((staged, (record, recheck))) = staged.zip(self.earlier.as_ref()) else {
            return Ok(writer.encode()?);
        };
        let (name, size) =
            (staged.paths.partial.display().to_string(), staged.file.metadata()?.len());
        let partial = Source::positioned(name, staged.file.try_clone()?, 0..size);
        writer.resume(&partial, record.pieces, *recheck).map_err(|error| match error {
            Error::NotResumable { .. } => refusal(Path::new(&staged.name), &error.to_string()),
            other => other.into(),
        })
    }
}

fn random_iv() -> Result<[u8; IV_SIZE]> {
    let mut iv = [0; IV_SIZE];
    getrandom::fill(&mut iv).map_err(std::io::Error::from)?;
    Ok(iv)
}

fn refusal(output: &Path, why: &str) -> Failure {
    Failure::usage(format!("cannot resume the run that began {}: {why}", output.display()))
        .advise("--force in place of --resume starts over")
}

/// The partial file and journal of a run in progress.
#[derive(Clone)]
pub(crate) struct Unfinished {
    checkpoints: Arc<Checkpoints>,
    paths: Paths,
    output: PathBuf,
}

impl Unfinished {
    pub(crate) fn start(staged: &Staged, plan: &Plan, args: &args::Encode) -> Result<Self> {
        let start = match &plan.earlier {
            Some((record, _)) => record.clone(),
            None => staged.start_over().map(|()| Record { job: plan.job.clone(), pieces: 0 })?,
        };
        let interval = args.max_loss.mul_f64(SYNC_INTERVAL);
        let checkpoints = Checkpoints::start(staged, &start, plan.job.clone(), interval)
            .map_err(Failure::cannot("write", &args.output))?;
        Ok(Self { checkpoints, paths: staged.paths.clone(), output: args.output.clone() })
    }

    pub(crate) fn written(&self, bytes: u64) -> std::result::Result<(), Error> {
        let noted = self.checkpoints.written(bytes / PIECE_SIZE as u64);
        noted.map_err(|cause| Error::Write { name: self.output.display().to_string(), cause })
    }

    /// Fails if any write was lost on its way to the disk.
    pub(crate) fn finish(&self) -> Result<()> {
        self.checkpoints.stop().map_err(Failure::cannot("write", &self.output))
    }

    /// Ends a run that did not finish. If the files are kept, this says how to go on.
    pub(crate) fn abandon(&self, worth_keeping: bool) -> Option<String> {
        let pieces = if worth_keeping { self.checkpoints.save() } else { 0 };
        if pieces == 0 {
            self.paths.discard();
            return None;
        }
        let bytes = DecimalBytes(pieces * PIECE_SIZE as u64);
        Some(format!("the same command with --resume continues after {bytes}"))
    }
}
