//! The Ethash kernels against the published crate `ethash`, on PoCL or on `TEST_DEVICES`.

mod ethash_support;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::process::ExitCode;

use ethash_gpu::{Goal, Outcome, Search, Target, U256};
use ethash_support::{Sample, builder, search};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use workspace_tests::harness::{self, Setup, Test};

/// The rows in a buffer, so that DAGs of up to 320 rows take one to eight buffers.
const BUFFER_ROWS: u64 = 40;

fn main() -> ExitCode {
    let parity = |name, body: fn()| Test::isolated(name, Setup::test_devices().warm(), body);
    let small_groups = Setup::pocl().warm().env("POCL_MAX_WORK_GROUP_SIZE", "20");
    harness::run([
        parity("random_searches_match_on_whole_and_split_dags", random_searches),
        parity("every_hit_survives_an_overflow", overflow),
        parity("the_cpu_decides_ties_in_the_top_64_bits", ties),
        parity("a_stopped_search_can_be_continued", stop_and_continue),
        parity("the_read_limit_is_measured", read_limit),
        Test::isolated("small_work_groups_give_the_same", small_groups, || split_search(300)),
        Test::isolated("no_race_or_stray_access", Setup::oclgrind(), || split_search(9)),
    ])
}

/// One searcher takes every case, so each is also a change of epoch, up or down.
fn random_searches() {
    let searcher = RefCell::new(builder().buffer_limit(BUFFER_ROWS * 128).build().unwrap());
    let rows = prop_oneof![
        1..=8 * BUFFER_ROWS,
        prop::sample::select(vec![1, 40, 41, 80, 81, 160, 161, 320]),
    ];
    let start = prop_oneof![
        Just(0),
        any::<u64>(),
        (0..100u64).prop_map(u64::wrapping_neg),
        (0..100u64).prop_map(|before| (1 << 32) - before),
    ];
    let count = prop_oneof![0..10u64, 60..70u64, 0..700u64];
    let goal = prop_oneof![1 => Just(Goal::First), 3 => Just(Goal::All)];
    let epoch = (any::<u8>(), 1..200u64, rows);
    let cases = (epoch, any::<[u8; 32]>(), 1..40u64, start, count, goal);

    let (rng_seed, failure_persistence) = (RngSeed::Fixed(8), None);
    let config = ProptestConfig { cases: 100, rng_seed, failure_persistence, ..<_>::default() };
    let check = |((seed, items, rows), header, difficulty, start, count, goal)| {
        let (sample, mut searcher) = (Sample::new(seed, items, rows), searcher.borrow_mut());
        sample.check(&mut searcher, &Search { header, goal, ..search(difficulty, start, count) });
        searcher.prepare(&sample.cache).unwrap();
        let buffers = u64::div_ceil(rows, BUFFER_ROWS).next_power_of_two() as usize;
        for report in searcher.reports() {
            prop_assert_eq!(report.dataset.map(|dataset| dataset.buffers), Some(buffers));
        }
        Ok(())
    };
    TestRunner::new(config).run(&cases, check).unwrap();
}

fn overflow() {
    let (sample, mut searcher) = (Sample::new(1, 31, 2003), builder().build().unwrap());
    // The first search brings launches to their full size, far past the result buffer's 1021.
    assert_eq!(
        searcher.search(&sample.cache, &search(u64::MAX, 0, 100_000)).unwrap(),
        Outcome::Exhausted
    );
    for (difficulty, count) in [(1, 1021), (1, 1022), (1, 3000), (3, 6000)] {
        sample.check(&mut searcher, &search(difficulty, u64::MAX - 500, count));
        assert_eq!(searcher.reports().iter().map(|report| report.hashes).sum::<u64>(), count);
    }
    sample.check(&mut searcher, &Search { goal: Goal::First, ..search(2, 0, 1 << 40) });
}

fn ties() {
    let (sample, mut searcher) = (Sample::new(2, 31, 101), builder().build().unwrap());
    let base = search(1, 0, 200);
    let best = sample.solutions(&base).into_iter().min_by_key(|seal| seal.hash).unwrap();
    let one_less = (U256::from_be_bytes(best.hash) - 1).to_be_bytes();
    for goal in [Goal::All, Goal::First] {
        for (target, outcome) in
            [(best.hash, Outcome::Found(vec![best])), (one_less, Outcome::Exhausted)]
        {
            let search = Search { target: Target::from_be_bytes(target), goal, ..base };
            assert_eq!(searcher.search(&sample.cache, &search).unwrap(), outcome);
        }
    }
}

fn stop_and_continue() {
    let (sample, mut searcher) = (Sample::new(3, 31, 101), builder().build().unwrap());
    let whole = search(5, u64::MAX - 50, 1 << 40);
    let stopped = searcher.search_with(&sample.cache, &whole, |progress| {
        let has_rate = progress.devices.iter().any(|device| device.hashes_per_second() > 0.0);
        assert!(has_rate || progress.searched == 0);
        if progress.searched > 100 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let Ok(Outcome::Stopped(partial)) = stopped else { panic!("{stopped:?}") };
    let searched = whole.nonces.count - partial.remaining.count;
    assert_eq!(partial.solutions, sample.solutions(&search(5, whole.nonces.start, searched)));
    assert_eq!(partial.remaining.start, whole.nonces.start.wrapping_add(searched));

    // The launches that were in flight must leak neither into another header nor another epoch.
    let next = Search { header: [1; 32], ..search(5, partial.remaining.start, 300) };
    sample.check(&mut searcher, &next);
    let _ = searcher.search_with(&sample.cache, &whole, |_| ControlFlow::Break(())).unwrap();
    Sample::new(4, 31, 101).check(&mut searcher, &search(5, whole.nonces.start, 300));
}

fn read_limit() {
    let mut searcher = builder().buffer_limit(BUFFER_ROWS * 128).build().unwrap();
    searcher.measure_read_limits(&Sample::new(5, 31, 101).cache).unwrap();
    for report in searcher.reports() {
        assert!(report.read_limit.is_some_and(f64::is_normal), "{report:?}");
    }
}

/// Buffers of unequal size, and a last work-group that is not full.
fn split_search(count: u64) {
    let mut searcher = builder().buffer_limit(3 * 128).build().unwrap();
    Sample::new(6, 5, 5).check(&mut searcher, &search(2, u64::MAX - 4, count));
}
