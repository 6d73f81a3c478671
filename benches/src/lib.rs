//! Benchmarks beside the published crate sloth256-189.
