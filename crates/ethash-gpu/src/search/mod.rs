//! The search over a set of devices. Each has a thread, which pulls spans of nonces from the job.

mod host;
mod job;
mod ledger;
mod request;
mod searcher;

pub(crate) use host::Hashers;
pub(crate) use job::{Shift, Task};
pub(crate) use ledger::Span;
pub use request::{DatasetReport, DeviceReport, Goal, Nonces, Outcome, Partial, Progress, Search};
pub use searcher::{Searcher, SearcherBuilder};

/// A device or the host, living on its own thread.
pub(crate) trait Worker {
    /// Works on one job until it is over for this worker.
    fn work(&mut self, shift: &Shift);
}
