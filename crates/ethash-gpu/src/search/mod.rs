//! The search over a set of workers. Each has a thread, which pulls spans of nonces from the job.

pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod ledger;
mod request;
mod searcher;
mod threads;

pub use request::{DatasetReport, DeviceReport, Goal, Nonces, Outcome, Partial, Progress, Search};
pub use searcher::{Searcher, SearcherBuilder};
