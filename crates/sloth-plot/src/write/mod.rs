//! Writing a plot: afresh, after an interruption, over damage, or from shards.
//!
//! `feed` moves pieces through an encoder, `framer` lays them out, and `append` writes them with
//! checkpoints. `survey` finds what an existing file lacks, and `mend` fills that in.

mod append;
mod feed;
mod framer;
mod job;
mod join;
mod mend;
mod repair;
mod resume;
mod survey;
mod unfinished;
mod writer;

pub use job::{Job, Progress, Stage};
pub use join::{Joined, join};
pub use repair::{Repair, Repaired};
pub use resume::Recheck;
pub use unfinished::Unfinished;
pub use writer::{Writer, Written};
