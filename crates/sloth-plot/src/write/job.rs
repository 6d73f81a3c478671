//! What plot is wanted, and the means of making it.

use std::time::Duration;

use sloth_cpu::IV_SIZE;

use crate::encoder::{Encoder, Stream, StreamOptions};
use crate::error::{Error, Result};
use crate::format::{Parameters, checksum, pieces_in};
use crate::output::record::RecordedJob;
use crate::scheme::{Layout, Scheme};
use crate::shard::Shard;
use crate::storage::source::Source;
use crate::threads::Cpu;

/// What, with the input, fixes the bytes of a plot.
#[derive(Clone)]
pub struct Job {
    /// `None` for a random one, which a resumed run takes over.
    pub base_iv: Option<[u8; IV_SIZE]>,
    /// From 1 to [`MAX_LAYERS`](crate::format::MAX_LAYERS).
    pub layers: u32,
    /// The index of the first piece of the whole input.
    pub first_index: u64,
    /// With headers, or raw.
    pub layout: Layout,
    /// Encode only this share of the input.
    pub shard: Option<Shard>,
}

impl Default for Job {
    /// One layer with headers, under a random IV.
    fn default() -> Self {
        Self { base_iv: None, layers: 1, first_index: 0, layout: Layout::Headers, shard: None }
    }
}

impl Job {
    /// The scheme of this job under `base_iv`, and the part of `whole` that it covers.
    pub fn apply(&self, base_iv: [u8; IV_SIZE], whole: &Source) -> Result<(Scheme, Source)> {
        let parameters = Parameters { layers: self.layers, base_iv, first_index: self.first_index };
        let scheme = Scheme::new(parameters, self.layout.clone())?;
        if scheme.is_raw() && self.base_iv.is_none() {
            return Err(Error::RawWithoutIv);
        }
        // For the whole, so that every shard fails and not only the last.
        whole.size().map_or(Ok(()), |size| scheme.check_fits(whole.name(), size))?;
        let Some(shard) = self.shard else { return Ok((scheme, whole.clone())) };
        let total = pieces_in(whole.size_for("a shard")?);
        let pieces = shard.of(total);
        Ok((scheme.part(pieces.start, total)?, whole.part(pieces)?))
    }

    /// This job as the record of an unfinished plot holds it.
    pub(super) fn recorded(&self, scheme: &Scheme, whole: &Source) -> RecordedJob {
        let mut stamps: Vec<_> =
            [whole].into_iter().chain(scheme.index_source()).map(Source::stamp).collect();
        if let Some((stamp, size)) = stamps[0].as_mut().zip(whole.size()) {
            // The input need not be all of its file.
            stamp.content.0 = size;
        }
        RecordedJob {
            base_iv: scheme.parameters().base_iv,
            iv_is_random: self.base_iv.is_none(),
            layers: self.layers,
            first_index: self.first_index,
            raw: scheme.is_raw(),
            shard: self.shard,
            stamps,
        }
    }
}

/// How far a run has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// Input bytes that this stage is done with, including any that were kept.
    pub done: u64,
    /// All that the stage has to do, if that is known.
    pub total: Option<u64>,
    /// Which share of the input this is about.
    pub shard: Option<Shard>,
}

/// A part of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Holding what is on the disk against the input.
    Checking,
    /// Encoding and writing.
    Encoding,
}

/// All that the steps of making one plot share.
#[derive(Clone, Copy)]
pub(super) struct Work<'a> {
    pub(super) input: &'a Source,
    pub(super) scheme: &'a Scheme,
    pub(super) encoder: &'a dyn Encoder,
    pub(super) cpu: &'a Cpu,
    pub(super) shard: Option<Shard>,
    pub(super) progress: &'a (dyn Fn(Progress) + Sync),
}

impl<'a> Work<'a> {
    /// The only place where a stream is opened, and so the one that sets its layers.
    pub(super) fn open_stream(
        &self,
        expected_pieces: Option<u64>,
        max_delay: Option<Duration>,
    ) -> Box<dyn Stream + 'a> {
        let layers = self.scheme.layers();
        self.encoder.open(StreamOptions { layers, checksum, expected_pieces, max_delay })
    }

    pub(super) fn report(&self, stage: Stage, done: u64, total: Option<u64>) {
        (self.progress)(Progress { stage, done, total, shard: self.shard });
    }

    /// The input, and the indices if there are any.
    pub(super) fn sources(&self) -> Vec<&'a Source> {
        [self.input].into_iter().chain(self.scheme.index_source()).collect()
    }
}
