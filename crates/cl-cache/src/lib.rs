#![doc = include_str!("../README.md")]

mod attempts;
mod bans;
mod build;
mod cache;
mod crashes;
mod entry;
mod folder;
mod guard;
mod inputs;
mod key;
mod private;
mod score;
mod start;
mod upkeep;

pub use attempts::exiting;
pub use bans::{Ban, Resolution};
pub use build::{Built, Outcome, Rejection, Timings};
pub use cache::Cache;
pub use folder::ItemKind;
pub use guard::SetupGuard;
pub use start::{DriverThread, spawn};
pub use upkeep::Item;
