//! Noticing that a file has changed while it was read.

use super::source::Source;
use super::stamp::Stamp;
use crate::error::Result;

/// How often work is done over for a file that keeps showing signs of change.
const MOST_REPEATS: usize = 3;

/// Watches sources for signs of change during some work.
pub(crate) struct ChangeWatch<'a> {
    sources: Vec<&'a Source>,
    stamps: Vec<Option<Stamp>>,
}

impl<'a> ChangeWatch<'a> {
    /// To be called before the work reads anything.
    pub(crate) fn start(sources: impl IntoIterator<Item = &'a Source>) -> Result<Self> {
        let sources: Vec<_> = sources.into_iter().collect();
        let stamps = sources.iter().map(|source| source.present_stamp()).collect::<Result<_>>()?;
        Ok(Self { sources, stamps })
    }

    /// Calls `look_again` for as long as there are new signs. That must read the bytes again, and
    /// say whether the result of the work now holds.
    pub(crate) fn settle(mut self, mut look_again: impl FnMut() -> Result<bool>) -> Result<()> {
        let is_repeatable = !self.sources.iter().any(|source| source.is_stream());
        let mut repeats = 0..MOST_REPEATS;
        loop {
            let now = Self::start(self.sources.clone())?;
            let mut pairs = now.stamps.iter().zip(&self.stamps);
            let Some(changed) = pairs.position(|(now, then)| now != then) else { return Ok(()) };
            if !is_repeatable || repeats.next().is_none() || !look_again()? {
                return Err(self.sources[changed].changed());
            }
            self = now;
        }
    }
}
