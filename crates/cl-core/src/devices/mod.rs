//! Finding, describing and choosing devices.

pub(crate) mod device;
pub(crate) mod discovery;
mod duplicates;
mod foreign;
pub(crate) mod identity;
pub(crate) mod inventory;
mod probe;
pub(crate) mod rules;
pub(crate) mod selection;
mod term;
