#![doc = include_str!("../README.md")]

mod attempts;
mod build;
mod cache;
mod entry;
mod folder;
mod guard;
mod key;
mod score;
mod upkeep;

pub use attempts::exiting;
pub use build::{Built, Outcome, Rejection, Timings};
pub use cache::Cache;
pub use guard::SetupGuard;
pub use upkeep::{Item, ItemKind};
