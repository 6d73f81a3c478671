//! Signs that a file has changed.

use std::fs::Metadata;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::sys;

/// What a write to a regular file changes. So does much else, and only the bytes can tell which.
///
/// The fields are those of the record of an unfinished plot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// The size, and the modification time in nanoseconds.
    pub(crate) content: (u64, Option<u128>),
    /// The inode and the status-change time, which no program can put back.
    pub(crate) identity: Option<(u64, i64, i64)>,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok();
        let modified = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let content = (metadata.len(), modified.map(|time| time.as_nanos()));
        Self { content, identity: sys::identity(metadata) }
    }

    pub(crate) fn size(&self) -> u64 {
        self.content.0
    }
}
