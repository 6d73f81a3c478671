//! The `sloth` command as a user runs it, with OpenCL switched off.

mod across;
mod audit;
mod damage;
#[cfg(unix)]
mod files;
mod format;
mod join;
mod messages;
mod options;
#[cfg(unix)]
mod pipes;
mod raw;
mod rekey;
mod repair;
#[cfg(unix)]
mod resume;
mod round_trip;
#[cfg(target_os = "linux")]
mod signals;
mod support;
#[cfg(unix)]
mod terminal;
#[cfg(windows)]
mod windows;
