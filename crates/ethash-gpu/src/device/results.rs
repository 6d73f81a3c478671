//! The result buffer of a search launch, laid out as in `search.cl`. Nothing in it is trusted.

use crate::DeviceError;

pub(super) const WORDS: usize = 1024;
const HIT_COUNT: usize = 0;
const PROBE_HIGH: usize = 1;
const PROBE_LOW: usize = 2;
const HITS: usize = 3;
/// The hits that one launch can list.
pub(super) const CAPACITY: u32 = (WORDS - HITS) as u32;
/// No launch has this offset.
const UNUSED: u32 = u32::MAX;

pub(super) type Words = [u32; WORDS];

pub(super) const BLANK: Words = {
    let mut words = [UNUSED; WORDS];
    words[HIT_COUNT] = 0;
    words
};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Results {
    /// The hits' offsets in rising order, and how the probe's hash begins.
    Listed { hits: Vec<u32>, probe_head: u64 },
    /// This many hits, which are too many to list.
    Overflow(u32),
}

/// Reads what a launch of `count` nonces left.
pub(super) fn parse(words: &Words, count: u32) -> Result<Results, DeviceError> {
    let hit_count = words[HIT_COUNT];
    let (listed, rest) = words[HITS..].split_at(hit_count.min(CAPACITY) as usize);
    let mut hits = listed.to_vec();
    hits.sort_unstable();
    let plausible = hit_count <= count
        && hits.is_sorted_by(|a, b| a < b)
        && hits.last().is_none_or(|&last| last < count)
        && rest.iter().all(|&word| word == UNUSED);
    if !plausible {
        return Err(DeviceError::WrongResult("its list of hits"));
    }
    if hit_count > CAPACITY {
        return Ok(Results::Overflow(hit_count));
    }
    let probe_head = u64::from(words[PROBE_HIGH]) << 32 | u64::from(words[PROBE_LOW]);
    Ok(Results::Listed { hits, probe_head })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(hit_count: u32, hits: &[u32], count: u32) -> Option<Results> {
        let mut words = BLANK;
        words[..HITS].copy_from_slice(&[hit_count, 1, 2]);
        words[HITS..][..hits.len()].copy_from_slice(hits);
        parse(&words, count).ok()
    }

    #[test]
    fn a_full_buffer_is_listed_and_one_more_overflows() {
        let hits: Vec<u32> = (0..CAPACITY).collect();
        let reversed: Vec<u32> = (0..CAPACITY).rev().collect();
        let listed = Results::Listed { hits, probe_head: 1 << 32 | 2 };
        assert_eq!(parsed(CAPACITY, &reversed, 5000), Some(listed));
        assert_eq!(parsed(CAPACITY + 1, &reversed, 5000), Some(Results::Overflow(CAPACITY + 1)));
    }

    #[test]
    fn lists_that_no_launch_can_leave_are_refused() {
        assert!(parsed(2, &[4, 9], 10).is_some());
        assert_eq!(parsed(1, &[4, 9], 10), None, "a count that hides a hit");
        assert_eq!(parsed(3, &[4, 9], 10), None, "a count that is too high");
        assert_eq!(parsed(2, &[4, 4], 10), None, "a repeat");
        assert_eq!(parsed(2, &[4, 10], 10), None, "a hit outside the launch");
        let full: Vec<u32> = (0..CAPACITY).collect();
        assert_eq!(parsed(CAPACITY + 1, &full, CAPACITY), None, "more hits than nonces");
    }
}
