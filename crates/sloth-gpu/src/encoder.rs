//! The public face of the pipeline.

use std::ops::ControlFlow;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::ledger::Failure;
use crate::threads::Pipeline;
use crate::{EncoderBuilder, OpenCLEncodeError, Progress, Report, Stream};

/// Drivers take a good part of a second to start, so they are left alone until the CPU has been
/// given this many seconds of work.
const WORTH_A_DRIVER: f64 = 0.2;

/// The batches to expect: a hint to start devices and allocate ahead. Any other size works too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenClBatch {
    /// Bytes of pieces in a batch, a multiple of 4096.
    pub size: usize,
    /// Layers of each piece. Memory does not depend on it.
    pub layers: usize,
}

/// Encodes batches on every GPU and the CPU at once.
///
/// `Ok` means that every piece is right, and `Err` that the buffer is unchanged. Calls from
/// several threads, and streams, share one pipeline and its launches.
#[derive(Debug)]
pub struct OpenClEncoder {
    pub(crate) pipeline: Pipeline,
    /// The options to search with, if the search for devices was put off.
    deferred: Option<EncoderBuilder>,
    search: Once,
    /// Layers of pieces that it has been given.
    work: AtomicU64,
}

impl OpenClEncoder {
    /// An encoder on every real GPU and the CPU; on the CPU alone if there is no GPU or no OpenCL.
    pub fn new(batch: Option<OpenClBatch>) -> Result<Self, OpenCLEncodeError> {
        batch.into_iter().fold(Self::builder(), EncoderBuilder::batch).build()
    }

    /// The options, at their defaults.
    pub fn builder() -> EncoderBuilder {
        EncoderBuilder::default()
    }

    pub(crate) fn assemble(pipeline: Pipeline, deferred: Option<EncoderBuilder>) -> Self {
        Self { pipeline, deferred, search: Once::new(), work: AtomicU64::new(0) }
    }

    /// Encodes any number of 4096-byte pieces in place, each under its own 32 bytes of `ivs`.
    pub fn encode(
        &self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
    ) -> Result<(), OpenCLEncodeError> {
        self.encode_with(pieces, ivs, layers, |_| ControlFlow::Continue(()))
    }

    /// Like [`encode`](Self::encode), with a callback that runs on the calling thread, often, and
    /// a last time when all is done. If it breaks or panics, finished pieces are decoded again.
    pub fn encode_with(
        &self,
        pieces: &mut [u8],
        ivs: &[u8],
        layers: usize,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<(), OpenCLEncodeError> {
        let total = sloth_cpu::piece_count(pieces, ivs)?;
        let result = if total == 0 || layers == 0 {
            let answer = progress(Progress { done: total, total });
            answer.continue_value().ok_or(Failure::Cancelled)
        } else {
            self.add_work(total as f64 * layers as f64);
            self.pipeline.encode(pieces, ivs, total, layers, &mut progress)
        };
        result.map_err(|failure| self.error(failure))
    }

    /// Opens a stream of pieces with so many layers. It keeps the devices busy from one thread,
    /// and what is read into its buffers goes to a GPU without a copy.
    pub fn stream(&self, layers: usize) -> Stream<'_> {
        Stream::new(self, layers)
    }

    pub(crate) fn error(&self, failure: Failure) -> OpenCLEncodeError {
        match failure {
            Failure::Unencodable { piece } => OpenCLEncodeError::DataBiggerThanPrime { piece },
            Failure::Cancelled => OpenCLEncodeError::Cancelled,
            Failure::NoDevice => {
                let workers = self.report().workers.into_iter();
                let reasons = workers.filter_map(|w| Some(format!("{}: {}", w.name, w.dropped?)));
                OpenCLEncodeError::DevicesFailed(reasons.collect())
            }
        }
    }

    /// Counts so many layers of pieces towards starting the drivers.
    pub(crate) fn add_work(&self, work: f64) {
        self.work.fetch_add(work as u64, Relaxed);
        self.expect_work(0.0);
    }

    /// Starts the drivers if they are worth it for the work so far and so much more.
    pub(crate) fn expect_work(&self, work: f64) {
        if self.deferred.is_some() && !self.search.is_completed() {
            let rate = self.pipeline.lock().schedule.policy.host.rate();
            if self.work.load(Relaxed) as f64 + work >= WORTH_A_DRIVER * rate {
                self.start_devices();
            }
        }
    }

    pub(crate) fn start_devices(&self) {
        if let Some(options) = &self.deferred {
            self.search.call_once(|| options.clone().search(&self.pipeline));
        }
    }

    /// Starts the devices now, and waits until each is ready or has been dropped. Encoding does
    /// not need this; a [`report`](Self::report) after it says which devices there are.
    pub fn wait_for_devices(&self) {
        self.start_devices();
        self.pipeline.wait_for_devices();
    }

    /// Who has encoded how much and how fast, what was retried, and why a device was dropped.
    pub fn report(&self) -> Report {
        self.pipeline.report()
    }

    /// Releases threads and devices, as dropping does; it cannot fail.
    ///
    /// It waits up to two seconds for drivers that are still starting or working, and not at all
    /// for one that has been found late or hung.
    pub fn destroy(self) -> Result<(), OpenCLEncodeError> {
        Ok(())
    }
}
