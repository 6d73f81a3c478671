//! Bytes in files, disks and pipes. Nothing here knows the plot format.

pub(crate) mod disk;
pub(crate) mod folder;
pub(crate) mod memory;
#[cfg(test)]
pub(crate) mod probe;
mod pump;
pub(crate) mod sink;
pub(crate) mod source;
pub(crate) mod stamp;
mod stream;
pub(crate) mod sys;
pub(crate) mod watch;
