//! The `sloth` command as a user runs it, with OpenCL switched off.

mod damage;
#[cfg(unix)]
mod files;
mod format;
mod messages;
mod options;
mod raw;
#[cfg(unix)]
mod resume;
mod round_trip;
#[cfg(target_os = "linux")]
mod signals;
mod support;
#[cfg(unix)]
mod terminal;
