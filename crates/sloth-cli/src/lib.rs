#![doc = include_str!("../README.md")]

mod error;
pub mod format;
#[cfg(target_os = "linux")]
mod mapped;
mod positioned;
mod read;
mod scheme;
mod sink;
mod source;
mod write;

pub use error::Error;
pub use read::{Damage, Fault, Outcome, Reader};
pub use scheme::Scheme;
pub use sink::Sink;
pub use source::Source;
pub use write::{EncodeError, Recheck, Writer};
