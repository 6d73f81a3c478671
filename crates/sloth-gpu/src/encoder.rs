//! The public face of the pipeline.

use std::ops::ControlFlow;

use crate::ledger::Failure;
use crate::threads::Pipeline;
use crate::{OpenCLEncodeError, Progress, Report, Stream};

/// Encodes batches on every GPU and the CPU at once.
///
/// `Ok` means that every piece is right, and `Err` that the buffer is unchanged. Calls from
/// several threads, and streams, share one pipeline and its launches.
#[derive(Debug)]
pub struct OpenClEncoder {
    pub(crate) pipeline: Pipeline,
}

impl OpenClEncoder {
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
            self.pipeline.add_work(total as f64 * layers as f64);
            self.pipeline.encode(pieces, ivs, total, layers, &mut progress)
        };
        result.map_err(|failure| self.pipeline.error(failure))
    }

    /// Opens a stream of pieces with so many layers. It keeps the devices busy from one thread,
    /// and what is read into its buffers goes to a GPU without a copy.
    pub fn stream(&self, layers: usize) -> Stream<'_> {
        Stream::new(&self.pipeline, layers)
    }

    /// Starts the devices now, and waits until each is ready or has been dropped. Encoding does
    /// not need this; a [`report`](Self::report) after it says which devices there are.
    pub fn wait_for_devices(&self) {
        self.pipeline.start_search();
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
