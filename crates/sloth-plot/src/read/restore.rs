//! What can still be known from a header that is damaged by more than one bit.

use sloth_cpu::PIECE_SIZE;

use super::pages::{Offset, Pages};
use crate::format::{
    GROUP_BYTES, GROUP_PIECES, Header, Parameters, has_ruined_end, header_checksum,
};

/// What the rest of the plot says about one group's header.
pub(super) struct Expected {
    pub(super) parameters: Parameters,
    pub(super) number: u64,
    /// The checksum of the header before it.
    pub(super) previous: Option<u64>,
    /// Its own checksum, as the next header repeats it.
    pub(super) checksum: Option<u64>,
    /// Where its group ends, going by the `follower`.
    pub(super) end: Offset,
    pub(super) follower: Follower,
}

/// The nearest sound thing after a group.
#[derive(Clone, Copy)]
pub(super) enum Follower {
    NextHeader,
    LaterHeader,
    EndOfFile,
}

/// Rebuilds a header from what is left of its page and from its pieces, which lie in one of
/// `places`. The result is exact, because it must have the checksum that its page ends with or
/// that the next header repeats.
pub(super) fn restore(expected: &Expected, places: &[&Pages]) -> Option<Header> {
    let pages = places.iter().filter_map(|place| place.header_page());
    let mut proofs: Vec<u64> =
        pages.clone().map(header_checksum).chain(expected.checksum).collect();
    proofs.retain(|&proof| proof != 0);
    if proofs.is_empty() {
        return None;
    }
    for stated in pages.map(Header::unchecked) {
        for place in places {
            for mut header in candidates(expected, &stated, place) {
                let count = header.piece_checksums.len();
                let lengths = if count == place.slots_present() && count < GROUP_PIECES {
                    // The file ends here, so this may be the last piece, of any length.
                    (count * PIECE_SIZE).saturating_sub(PIECE_SIZE - 1)..=count * PIECE_SIZE
                } else {
                    header.length..=header.length
                };
                for length in lengths {
                    header.length = length;
                    if proofs.contains(&header.checksum()) {
                        return Header::parse(&header.to_page()).ok();
                    }
                }
            }
        }
    }
    None
}

fn candidates(expected: &Expected, stated: &Header, place: &Pages) -> Vec<Header> {
    let actual: Vec<u64> =
        (0..GROUP_PIECES).map(|slot| place.checksum(slot).unwrap_or(0)).collect();
    // For a header with a zeroed sector above a piece that is damaged too.
    let filled_in = stated.piece_checksums.iter().zip(&actual);
    let filled_in = filled_in.map(|(&stated, &actual)| if stated == 0 { actual } else { stated });
    let tables = [stated.piece_checksums.clone(), filled_in.collect(), actual];

    let mut lengths = vec![GROUP_BYTES, stated.length.min(GROUP_BYTES)];
    lengths.push(place.slots_present() * PIECE_SIZE);
    lengths.dedup();
    let previous = expected.previous.filter(|&previous| previous != stated.previous);
    let mut candidates = Vec::new();
    for previous in previous.into_iter().chain([stated.previous]) {
        for table in &tables {
            for &length in &lengths {
                let piece_checksums = table[..length.div_ceil(PIECE_SIZE)].to_vec();
                let Expected { parameters, number, .. } = *expected;
                candidates.push(Header { parameters, number, previous, length, piece_checksums });
            }
        }
    }
    candidates
}

/// What the header page of `place` states, if it can be shown to be the expected header's
/// remains. Another group's would match that group's pieces just as well.
pub(super) fn identify(expected: &Expected, place: &Pages) -> Option<Header> {
    let page = place.header_page()?;
    let stated = Header::unchecked(page);
    let names_itself = stated.parameters == expected.parameters && stated.number == expected.number;
    let is_linked_back = match expected.previous {
        // Group 0 has no header before it, and any zeroed page would pass for that.
        Some(0) => names_itself && stated.previous == 0,
        Some(previous) => stated.previous == previous,
        None => names_itself,
    };
    // Losing a whole number of groups can join the start of this header to the rest of another,
    // with its pieces. The group would then not end where it should, nor even near there.
    let size = PIECE_SIZE + stated.length.min(GROUP_BYTES).next_multiple_of(PIECE_SIZE);
    let error = (expected.end - place.offset - size as Offset).unsigned_abs();
    let is_one_header = match expected.follower {
        Follower::NextHeader => error < GROUP_BYTES as u128 / 2,
        // The headers between may have been exchanged too, which would leave this one unharmed.
        Follower::LaterHeader => error == 0 && has_ruined_end(page),
        Follower::EndOfFile => error == 0,
    };
    (is_linked_back && is_one_header || expected.checksum == Some(header_checksum(page)))
        .then_some(stated)
}
