//! Which nonces are searched, lent out or still to do. It counts in offsets from the start of the
//! range, which never wrap.

use std::ops::Range;

use crate::{Goal, Nonces, Seal};

/// Offsets that one worker searches in one go.
pub(crate) type Span = Range<u64>;

pub(super) struct Ledger {
    nonces: Nonces,
    goal: Goal,
    /// Nothing from here on matters. [`Goal::First`] brings it down to just past a solution.
    end: u64,
    /// Never empty spans, apart from the one that an empty range starts with.
    waiting: Vec<Span>,
    lent: Vec<(usize, Span)>,
    solutions: Vec<Seal>,
}

impl Ledger {
    pub(super) fn new(nonces: Nonces, goal: Goal) -> Self {
        let (end, everything) = (nonces.count, 0..nonces.count);
        Self { nonces, goal, end, waiting: vec![everything], lent: vec![], solutions: vec![] }
    }

    /// Lends the lowest offsets that are waiting, at most `most` of them.
    pub(super) fn lend(&mut self, worker: usize, most: u64) -> Option<Span> {
        let lowest = self.waiting.iter_mut().min_by_key(|span| span.start)?;
        let span = lowest.start..lowest.start.saturating_add(most).min(lowest.end).min(self.end);
        if span.is_empty() {
            return None;
        }
        lowest.start = span.end;
        self.waiting.retain(|span| !span.is_empty());
        self.lent.push((worker, span.clone()));
        Some(span)
    }

    /// Takes back, unsearched, the spans of `worker` that `which` picks.
    pub(super) fn recall(&mut self, worker: usize, which: impl Fn(&Span) -> bool) {
        let recalled = self.lent.extract_if(.., |(holder, span)| *holder == worker && which(span));
        self.waiting.extend(recalled.map(|(_, span)| span));
    }

    /// Records a span as searched, unless it has been recalled.
    pub(super) fn settle(&mut self, worker: usize, span: Span, solutions: Vec<Seal>) -> bool {
        let loan = (worker, span);
        let Some(position) = self.lent.iter().position(|lent| *lent == loan) else { return false };
        self.lent.swap_remove(position);
        if self.goal == Goal::First {
            let ends = solutions.iter().map(|seal| offset(self.nonces, seal) + 1);
            self.end = ends.fold(self.end, u64::min);
        }
        self.solutions.extend(solutions);
        true
    }

    /// The first offset that has not been searched, or the end.
    pub(super) fn searched(&self) -> u64 {
        let open = self.waiting.iter().chain(self.lent.iter().map(|(_, span)| span));
        open.map(|span| span.start).fold(self.end, u64::min)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.searched() == self.end
    }

    /// Hands over, in order, the solutions before the first gap. No earlier one can still turn up.
    pub(super) fn take_final_solutions(&mut self) -> Vec<Seal> {
        let (nonces, searched) = (self.nonces, self.searched());
        let is_final = |seal: &mut Seal| offset(nonces, seal) < searched;
        let mut solutions: Vec<_> = self.solutions.extract_if(.., is_final).collect();
        solutions.sort_by_key(|seal| offset(nonces, seal));
        solutions
    }

    /// The range from the first gap on.
    pub(super) fn remaining(&self) -> Nonces {
        let searched = self.searched();
        Nonces { start: self.nonces.at(searched), count: self.nonces.count - searched }
    }
}

fn offset(nonces: Nonces, seal: &Seal) -> u64 {
    seal.nonce.wrapping_sub(nonces.start)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn seals(nonces: Nonces, span: Span) -> Vec<Seal> {
        let solving = span.map(|offset| nonces.at(offset)).filter(|nonce| nonce % 17 == 0);
        solving.map(|nonce| Seal { nonce, mix_digest: [0; 32], hash: [0; 32] }).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(8),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_order_of_events_gives_each_solution_once(
            before_wrap in 0..200u64,
            count in 0..200u64,
            goal in prop_oneof![Just(Goal::First), Just(Goal::All)],
            events in prop::collection::vec((0..5, 0..3usize, 1..30u64), 0..150),
        ) {
            let nonces = Nonces { start: before_wrap.wrapping_neg(), count };
            let mut ledger = Ledger::new(nonces, goal);
            let mut held: [Vec<Span>; 3] = Default::default();
            let mut times_searched = vec![0; count as usize];
            let mut solutions = Vec::new();
            for (event, worker, size) in events {
                match event {
                    0 | 1 => held[worker].extend(ledger.lend(worker, size)),
                    // The worker keeps its spans and reports them late.
                    2 => ledger.recall(worker, |_| true),
                    _ => if let Some(span) = held[worker].pop()
                        && ledger.settle(worker, span.clone(), seals(nonces, span.clone()))
                    {
                        span.for_each(|offset| times_searched[offset as usize] += 1);
                    },
                }
                solutions.extend(ledger.take_final_solutions());
            }
            let complete = ledger.is_complete();
            let remaining = ledger.remaining();
            let searched = count - remaining.count;
            prop_assert_eq!(remaining.start, nonces.at(searched));
            prop_assert!(times_searched.iter().all(|&times| times <= 1));
            prop_assert!(times_searched[..searched as usize].iter().all(|&times| times == 1));
            prop_assert_eq!(&solutions, &seals(nonces, 0..searched));
            prop_assert!(goal == Goal::All || solutions.len() <= 1);
            let found_first = goal == Goal::First && !solutions.is_empty();
            prop_assert_eq!(complete, searched == count || found_first);
        }
    }

    #[test]
    fn the_longest_range_does_not_overflow() {
        let mut ledger = Ledger::new(Nonces { start: 5, count: u64::MAX }, Goal::All);
        assert_eq!(ledger.lend(0, 10), Some(0..10));
        assert_eq!(ledger.lend(1, u64::MAX), Some(10..u64::MAX));
        assert_eq!(ledger.lend(0, 10), None);
    }
}
