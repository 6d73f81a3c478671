//! The search over a set of workers. Each has a thread, which pulls spans of nonces from the job.

pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod ledger;
mod report;
mod request;
mod searcher;
mod threads;

pub use report::{DatasetReport, DeviceReport, Nonces, Outcome, Partial, Progress};
pub use request::{Goal, Search};
pub use searcher::{Searcher, SearcherBuilder};
