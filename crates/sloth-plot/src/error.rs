//! What can go wrong. No message names an option of any command.

use std::io;

use crate::damage::Damage;
use crate::format::{HeaderError, MAX_LAYERS};
use crate::shard::Shard;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a plot could not be read or written. `name` is that of a source or an output.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it and its fields")]
#[non_exhaustive]
pub enum Error {
    #[error("cannot open {name}: {cause}")]
    Open { name: String, cause: io::Error },
    #[error("cannot read {name} at byte {offset}: {cause}")]
    Read { name: String, offset: u64, cause: io::Error },
    #[error("cannot write {name}: {cause}")]
    Write { name: String, cause: io::Error },
    #[error("cannot allocate {bytes} bytes: {cause}")]
    Memory { bytes: usize, cause: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("cannot get random bytes: {0}")]
    Random(io::Error),
    #[error("no room for {name}: it needs {needed} bytes, and {available} are available")]
    NoRoom { name: String, needed: u64, available: u64 },
    #[error("{name} needs {needed} bytes, and this process may write files of {limit}")]
    SizeLimit { name: String, needed: u64, limit: u64 },
    #[error("{name} cannot be replaced: {why}")]
    Irreplaceable { name: String, why: &'static str },
    #[error("{name} was deleted, replaced or cut while it was being written")]
    Disturbed { name: String },

    #[error("{name} is a folder, not a file")]
    Folder { name: String },
    #[error("binary data is not written to a terminal: name a file or use a pipe")]
    Terminal,
    #[error("{name} and {input} are the same file")]
    SameFile { name: String, input: String },
    #[error("{name} exists")]
    Exists { name: String },
    #[error("{name} is partly written")]
    Unfinished { name: String },
    #[error("another sloth is writing {name}")]
    Busy { name: String },
    #[error("{name} is in the way")]
    InTheWay { name: String },
    #[error("{purpose} needs a regular file or a disk of known size, and {name} is a stream")]
    Stream { name: String, purpose: &'static str },
    #[error("{name} changed while it was being read")]
    Changed { name: String },
    #[error("cannot resume the run that began {name}: {difference}")]
    OtherJob { name: String, difference: Difference },

    #[error("{0} layers were asked for, and the limit is 1 to {MAX_LAYERS}")]
    Layers(u32),
    #[error("a raw plot stores no IV, so it cannot have a random one")]
    RawWithoutIv,
    #[error("{name} is a plot with headers, not a raw one")]
    NotRaw { name: String },
    #[error("{name} holds {bytes} bytes, and a raw plot needs whole pieces of 4096 bytes")]
    PartialPiece { name: String, bytes: u64 },
    #[error("{name} holds too {} indices: it needs one for each piece",
            if *too_few { "few" } else { "many" })]
    IndexCount { name: String, too_few: bool },
    #[error("{name} is text, and {word:?} in line {line} is no index from 0 to 2^64 - 1")]
    IndexText { name: String, line: u64, word: String },
    #[error("the first index is too large: the last piece's index would pass 2^64 - 1")]
    IndexOverflow,
    #[error("the range passes the end of {name}, which holds pieces 0..{pieces}")]
    Range { name: String, pieces: u64 },
    #[error(
        "piece {piece} of {name} cannot be encoded under this IV: a block of it is too large \
         for the field; use another key or IV"
    )]
    Unencodable { name: String, piece: u64 },
    /// The system refused the encoder memory or a thread.
    #[error("{0}")]
    EncoderRefused(String),
    /// The encoder failed for a reason other than the data.
    #[error("{0}")]
    Encoder(String),

    #[error("{name} {cause}")]
    Header { name: String, cause: HeaderError },
    /// This is the first damage that was met.
    #[error("{name}: {damage}")]
    Damaged { name: String, damage: Damage },
    #[error("{name} is not the plot of {original}: {damage}")]
    OtherOriginal { name: String, original: String, damage: Damage },
    #[error("most of {name} does not match {original}, and no checksum shows that to be damage")]
    MostlyDifferent { name: String, original: String },
    #[error("{name} has more pieces than {original}, and no checksum shows them to be stray")]
    SurplusPieces { name: String, original: String },
    #[error("{original} is itself a plot, not the original of {name}")]
    OriginalIsPlot { name: String, original: String },
    #[error(transparent)]
    Join(#[from] JoinError),
    /// The output was abandoned, or another part of the run has failed.
    #[error("the run was stopped")]
    Stopped,
}

/// How the run that began a plot differs from the one that would resume it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it and its fields")]
#[non_exhaustive]
pub enum Difference {
    #[error("it had a random IV, not a key")]
    RandomIv,
    #[error("it had another key or IV")]
    BaseIv,
    #[error("its layer count was {0}")]
    Layers(u32),
    #[error("its first index was {0}")]
    FirstIndex(u64),
    #[error("it was {}raw", if *.0 { "" } else { "not " })]
    Raw(bool),
    #[error("it was {}", .0.map_or("no shard".into(), |shard| format!("shard {shard}")))]
    Shard(Option<Shard>),
    #[error("it had {} list of indices", if *.0 { "a" } else { "no" })]
    Indices(bool),
    #[error("what it wrote does not match {0}, which has changed or is another file")]
    Input(String),
}

/// Why shards do not make up one plot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it and its fields")]
#[non_exhaustive]
pub enum JoinError {
    #[error("the count of shards is {expected}, but the files number {given}")]
    Count { expected: u64, given: usize },
    #[error("{name} has another key, IV or layer count than {other}")]
    Stranger { name: String, other: String },
    #[error("indices {missing:?} are missing between {before} and {after}")]
    Gap { before: String, after: String, missing: std::ops::Range<u128> },
    #[error("{before} and {after} overlap")]
    Overlap { before: String, after: String },
    #[error("{name} has not the size of shard {shard}: it is from another count or another file")]
    Size { name: String, shard: Shard },
}

impl Error {
    /// For `map_err`.
    pub(crate) fn opening(name: &str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Open { name: name.into(), cause }
    }

    /// For `map_err`.
    pub(crate) fn writing(name: &str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Write { name: name.into(), cause }
    }
}
