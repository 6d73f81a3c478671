//! Picks an interrupted plot up again.

use sloth_cpu::PIECE_SIZE;

use super::framer::Framer;
use super::{Writer, window};
use crate::format::{self, GROUP_PIECES};
use crate::scheme::header_offset;
use crate::{Error, Reader, Source};

/// How much of an interrupted plot to check against the input before going on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recheck {
    /// The last group or two, for an input that is known not to have changed.
    Tail,
    /// Every piece.
    All,
}

/// Checks that `partial` starts with `pieces` pieces of this plot, and returns the state after them.
pub(super) fn restore(
    writer: &Writer,
    partial: &Source,
    pieces: u64,
    recheck: Recheck,
) -> Result<Framer, Error> {
    let Writer { input, scheme, threads, backend, .. } = *writer;
    let changed = || Error::NotResumable { name: input.name().into() };
    let groups = pieces / GROUP_PIECES as u64;
    let closed = groups * GROUP_PIECES as u64;
    let from = match recheck {
        Recheck::Tail => closed.saturating_sub(GROUP_PIECES as u64),
        Recheck::All => 0,
    };
    let reader =
        Reader { pieces: Some(from..closed), threads, backend, ..Reader::new(partial, scheme) };
    match reader.verify(Some(input)) {
        Ok(outcome) if outcome.damage.is_empty() => {}
        Ok(_) | Err(Error::Range { .. }) => return Err(changed()),
        Err(error) => return Err(error),
    }

    // These pieces have no header yet, so the input alone can vouch for them.
    let size = (pieces - closed) as usize * PIECE_SIZE;
    let (mut open, mut plain) = (vec![0; size], vec![0; size]);
    let layers = scheme.parameters().layers as usize;
    if partial.read_at(scheme.piece_offset(closed), &mut open)? < size
        || input.read_at(closed * PIECE_SIZE as u64, &mut plain)? < size
        || backend.verify_batch(&open, &plain, &scheme.ivs(closed..pieces)?, layers).is_err()
    {
        return Err(changed());
    }

    let mut framer = Framer { bytes: pieces * PIECE_SIZE as u64, ..Framer::default() };
    if !scheme.is_raw() {
        let checksums = window::checksums(&open);
        framer.open = (open, checksums);
        if let Some(last) = groups.checked_sub(1) {
            let mut page = [0; PIECE_SIZE];
            partial.read_at(header_offset(last), &mut page)?;
            framer.previous = format::header_checksum(&page);
        }
    }
    Ok(framer)
}
