//! What the schedule promises, on simulated rigs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::simulation::{Card, ENCODE_COST, Rig, THREADS};
use super::*;

const H100: Card = Card {
    rate: 4.8e6,
    latency: 0.0052,
    concurrency: 8,
    rate_error: 1.0,
    latency_error: 1.0,
    unreliability: 0.0,
    has_quick_kernel: false,
    largest_launch: usize::MAX,
    pinning: 0.0,
    timer_tick: 1e-4,
    driver_delay: 0.0,
    has_clock: true,
};

/// Speeds up to 100 times apart, and first guesses up to four times off.
fn card() -> impl Strategy<Value = Card> {
    (0.0..=2.0, 0.003..0.03, -2.0..=2.0).prop_map(|(slowness, latency, error)| {
        let rate = H100.rate / 10_f64.powf(slowness);
        Card { rate, latency, rate_error: 2_f64.powf(error), ..H100 }
    })
}

pub(crate) fn config(cases: u32) -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(189), None);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence,
        max_shrink_iters: 20,
        ..Default::default()
    }
}

/// The part of the card's rate that a long call gets.
fn efficiency(rig: &mut Rig) -> f64 {
    1e6 / rig.cards[0].rate / rig.time(1_000_000, 1)
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn a_large_batch_ends_within_a_twentieth_of_the_ideal(
        others in prop::collection::vec(card(), 0..=14),
        host_encodes: bool,
    ) {
        let cards = [&[H100, Card { rate: H100.rate / 100.0, ..H100 }], &others[..]].concat();
        let on_host = if host_encodes { THREADS as f64 / ENCODE_COST } else { 0.0 };
        let rate = on_host + cards.iter().map(|card| card.rate).sum::<f64>();
        // One second of work, from a cold start.
        let seconds = Rig::new(&cards, host_encodes, 0).time(rate as usize, 1);
        prop_assert!(seconds < 1.05, "{seconds} s");
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn a_slow_device_does_not_slow_a_call(slow in card(), pieces in 1..200_000_usize) {
        let slow = Card { rate: slow.rate / 100.0, latency: slow.latency * 10.0, ..slow };
        let [alone, together] =
            [&[H100][..], &[H100, slow]].map(|cards| Rig::new(cards, true, 0).time(pieces, 1));
        prop_assert!(together < alone * 1.05, "{together} s against {alone} s");
    }

    #[test]
    fn devices_that_are_always_late_do_not_pass_pieces_back_and_forth(
        cards in prop::collection::vec((card(), 1.0..1.5), 2..12),
        delay in 0.03..0.3,
        (pieces, layers) in (1..5000_usize, 1..40_usize),
        (host_encodes, has_clock) in any::<(bool, bool)>(),
    ) {
        let late = |(card, factor): (Card, f64)| Card { driver_delay: delay * factor, has_clock, ..card };
        let cards: Vec<_> = cards.into_iter().map(late).collect();
        let alone = cards.iter().map(|&card| Rig::new(&[card], false, 0).time(pieces, layers));
        let slowest = alone.fold(0.0, f64::max);
        let mut rig = Rig::new(&cards, host_encodes, 0);
        for _ in 0..4 {
            let job = rig.submit(pieces, layers);
            rig.run_for(5.0 * slowest);
            prop_assert!(rig.finished.contains_key(&job), "{:?}", rig.schedule.reports());
        }
    }

    #[test]
    fn every_piece_is_encoded_at_most_once_and_by_one_task_at_a_time(
        cards in prop::collection::vec((card(), 0.0..0.3), 1..5),
        jobs in prop::collection::vec((1..20_000_usize, 1..6_usize, any::<bool>()), 1..6),
        host_encodes: bool,
        seed: u64,
    ) {
        let (has_quick_kernel, concurrency) = (seed.is_multiple_of(2), [1, 4, 8][seed as usize % 3]);
        let cards = cards.into_iter().map(|(card, unreliability)| Card { unreliability, has_quick_kernel, concurrency, ..card });
        let mut rig = Rig::new(&cards.collect::<Vec<_>>(), host_encodes, seed);
        let mut calls = Vec::new();
        for (pieces, layers, cancel) in jobs {
            let job = rig.submit(pieces, layers);
            rig.run_for(0.004);
            let cancel = cancel && !rig.finished.contains_key(&job);
            if cancel {
                rig.schedule.ledger.fail(job, Failure::Cancelled);
            }
            calls.push((job, cancel));
        }
        for (job, is_cancelled) in calls {
            match rig.finish(job) {
                Err(Failure::NoDevice) => {
                    prop_assert!(!host_encodes && rig.schedule.reports().iter().all(|r| r.dropped.is_some()));
                }
                result => prop_assert_eq!(result.err(), is_cancelled.then_some(Failure::Cancelled)),
            }
        }
    }
}

#[test]
fn launches_fill_the_device_however_many_the_driver_runs_at_once() {
    for concurrency in [1, 4, 8] {
        let mut rig = Rig::new(&[Card { concurrency, ..H100 }], false, 0);
        let (learning, learnt) = (efficiency(&mut rig), efficiency(&mut rig));
        assert!(learning > 0.7 && learnt > 0.95, "{concurrency}: {learning}, then {learnt}");
        assert!(rig.time(4096, 1) < 1.1 * H100.latency, "{concurrency}");
    }
}

#[test]
fn many_callers_get_the_rate_of_one_large_call() {
    let shapes =
        [(2, 4096), (8, 4096), (12, 4096), (3, 30_000), (8, 700), (16, 1024), (64, 64), (200, 1)];
    for ((callers, pieces), layers) in shapes.into_iter().flat_map(|shape| [(shape, 1), (shape, 8)])
    {
        let mut rig = Rig::new(&[Card { has_quick_kernel: true, ..H100 }], true, 0);
        rig.copy_cost = 0.8e-6;
        rig.time(100_000, 1);
        let alone = rig.time(callers * pieces, layers);
        let together = rig.time_callers(callers, 20, pieces, layers) / 20.0;
        assert!(
            alone > 0.85 * together,
            "{callers} of {pieces} x {layers}: {together} s against {alone} s"
        );
    }
}

#[test]
fn a_small_batch_stays_on_the_cpu_and_a_large_one_does_not() {
    let mut rig = Rig::new(&[H100], true, 0);
    rig.time(256, 1);
    assert_eq!(rig.schedule.reports()[1].pieces, 0);
    rig.time(100_000, 1);
    assert!((80_000..100_000).contains(&rig.schedule.reports()[1].pieces));
}

#[test]
fn the_host_encodes_its_share_only_once_the_launches_have_started() {
    let mut rig = Rig::new(&[Card { rate: H100.rate / 6.0, ..H100 }], true, 0);
    rig.time(100_000, 1);
    rig.run_for(0.1);
    rig.submit(4000, 1);
    let schedule = &mut rig.schedule;
    while let Some(task) = schedule.next_task(None) {
        assert!(matches!(task, Task::Fill(_)), "{task:?}");
        schedule.finish_task(task, TaskResult::Done, 0.0);
    }
    assert!(std::iter::from_fn(|| schedule.next_order(0)).count() > 0);
    assert!(matches!(schedule.next_task(None), Some(Task::Encode { .. })));
}

#[test]
fn a_small_call_does_not_wait_behind_huge_ones() {
    for host_encodes in [false, true] {
        let mut rig = Rig::new(&[H100], host_encodes, 0);
        let huge = [128, 100, 90].map(|layers| {
            let job = rig.submit(500_000, layers);
            rig.run_for(0.5);
            job
        });
        assert!(rig.time(16, 1) < 0.2);
        assert!(huge.iter().all(|job| !rig.finished.contains_key(job)));
    }
}

#[test]
fn no_launch_comes_near_a_display_watchdog() {
    let integrated = Card { rate: 20_000.0, latency: 0.05, rate_error: 3.0, ..H100 };
    let mut rig = Rig::new(&[integrated], false, 0);
    rig.time(20_000, 128);
    assert!(rig.longest_layer < 0.5, "{} s", rig.longest_layer);
}

#[test]
fn a_hung_device_costs_little_more_than_doing_its_pieces_again() {
    let mut rig = Rig::new(&[H100, H100], false, 0);
    rig.time(100_000, 1);
    rig.cards[1].rate = 1e-9;
    assert!(rig.time(100_000, 1) < 0.1);
    assert!(rig.schedule.reports()[1].late > 0);
    rig.run_for(20.0);
    assert!(
        matches!(&rig.schedule.reports()[..], [a, b] if a.dropped.is_none() && b.dropped.is_some())
    );
}

#[test]
fn calls_do_not_wait_for_the_one_device_that_is_always_late() {
    let mut rig = Rig::new(&[Card { driver_delay: 1.0, ..H100 }, H100], true, 0);
    for _ in 0..5 {
        assert!(rig.time(20_000, 1) < 0.1);
        rig.run_for(2.0);
    }
    assert!(rig.schedule.reports()[1].late > 0);
}

#[test]
fn a_coarse_timer_makes_no_device_late() {
    // The steps of the quicker card are due within one tick.
    for latency in [H100.latency, H100.latency / 10.0] {
        let card = Card { latency, timer_tick: 0.0156, has_quick_kernel: true, ..H100 };
        let mut rig = Rig::new(&[card; 2], true, 0);
        for pieces in [1500, 4096, 20_000, 300_000].repeat(5) {
            rig.time(pieces, 1);
        }
        assert!(rig.schedule.reports().iter().all(|worker| worker.late == 0 && worker.pieces > 0));
    }
}

#[test]
fn a_latency_is_corrected_in_both_directions() {
    // The CPU takes 4 ms over the smaller batch and 11 ms over the larger.
    for (latency_error, pieces, suits_the_card) in [(0.3, 900, false), (4.0, 2800, true)] {
        let mut rig = Rig::new(&[Card { latency_error, ..H100 }], true, 0);
        (0..5).for_each(|_| _ = rig.time(20_000, 1));
        let before = rig.schedule.reports()[1].pieces;
        rig.time(pieces, 1);
        assert_eq!(rig.schedule.reports()[1].pieces > before, suits_the_card);
    }
}

#[test]
fn launches_shrink_while_memory_is_short_and_then_grow_again() {
    let mut rig = Rig::new(&[Card { largest_launch: 100, ..H100 }], false, 0);
    rig.time(20_000, 1);
    rig.cards[0].largest_launch = usize::MAX;
    rig.run_for(30.0);
    rig.time(1_000_000, 1);
    assert!(efficiency(&mut rig) > 0.95);
}

#[test]
fn a_device_that_is_out_of_memory_for_ever_is_dropped() {
    let mut rig = Rig::new(&[Card { largest_launch: 0, ..H100 }], false, 0);
    let job = rig.submit(100_000, 1);
    assert_eq!(rig.finish(job), Err(Failure::NoDevice));
}

#[test]
fn varying_batches_stop_allocating() {
    let mut rig = Rig::new(&[H100], true, 0);
    let memory = |rig: &Rig| rig.schedule.reports()[1].memory;
    rig.time(4096, 1);
    let small = memory(&rig);
    rig.time(500_000, 1);
    let large = memory(&rig);
    assert!(small * 2 < large);
    for pieces in [300, 77_777, 5000, 400_000] {
        rig.time(pieces, 1);
        assert_eq!(memory(&rig), large);
    }
}

#[test]
fn small_batches_take_the_quick_kernel_and_large_ones_never_do() {
    let mut rig = Rig::new(&[Card { has_quick_kernel: true, ..H100 }], false, 0);
    rig.time(262_144, 1);
    assert_eq!(rig.steps[1], 0);
    assert!(rig.time(1000, 1) < H100.latency);
}

#[test]
fn a_device_that_hangs_in_an_allocation_does_not_hold_up_a_slower_one() {
    let cards =
        [Card { pinning: 1e9, ..H100 }, Card { rate: H100.rate / 10.0, latency: 0.02, ..H100 }];
    assert!(Rig::new(&cards, false, 0).time(5000, 1) < 0.1);
}

#[test]
fn a_silent_device_is_dropped_but_not_for_a_stopped_process() {
    let mut rig =
        Rig::new(&[Card { latency: 1e9, latency_error: 1e-12, rate: 1e-6, ..H100 }], false, 0);
    let job = rig.submit(10, 1);
    rig.run_for(1.0);
    rig.now += 1000.0;
    rig.schedule.set_time(rig.now);
    rig.run_for(1.0);
    assert!(!rig.finished.contains_key(&job));
    assert_eq!(rig.finish(job), Err(Failure::NoDevice));
}

#[test]
fn pieces_that_were_being_copied_for_a_dropped_device_go_to_another() {
    let mut rig = Rig::new(&[H100, H100], false, 0);
    rig.time(100_000, 1);
    let job = rig.submit(1, 1);
    let task = rig.schedule.next_task(None).unwrap();
    let Task::Fill(part) = &task else { panic!("{task:?}") };
    rig.schedule.drop_device(part.device(), "lost".to_owned());
    rig.schedule.advance();
    rig.schedule.finish_task(task, TaskResult::Done, 0.0);
    assert_eq!(rig.finish(job), Ok(()));
}

#[test]
fn a_driver_whose_clock_stands_still_keeps_its_rate() {
    let mut rig = Rig::new(&[Card { has_clock: false, ..H100 }], false, 0);
    rig.time_callers(1, 3000, 100, 1);
    assert!(efficiency(&mut rig) > 0.95);
}

#[test]
fn a_device_that_ran_out_of_memory_gets_modest_calls_again() {
    let mut rig = Rig::new(&[Card { largest_launch: 1, ..H100 }], true, 0);
    rig.time(100_000, 1);
    rig.cards[0].largest_launch = usize::MAX;
    rig.run_for(30.0);
    rig.time_callers(1, 10, 4096, 1);
    let seconds = rig.time(4096, 1);
    assert!(seconds < 1.1 * H100.latency, "{seconds} s");
}

#[test]
fn a_device_outlasts_a_few_seconds_without_any_memory() {
    for host_encodes in [false, true] {
        let mut rig = Rig::new(&[Card { largest_launch: 0, ..H100 }], host_encodes, 0);
        let job = rig.submit(2_000_000, 1);
        rig.run_for(3.0);
        assert!(rig.steps[0] < 500, "{} attempts", rig.steps[0]);
        rig.cards[0].largest_launch = usize::MAX;
        assert_eq!(rig.finish(job), Ok(()));
        assert!(efficiency(&mut rig) > 0.95);
    }
}

#[test]
fn buffers_of_failed_launches_count_as_pinned_until_they_are_replaced() {
    let mut rig = Rig::new(&[Card { largest_launch: 5000, ..H100 }], false, 0);
    let caller = rig.schedule.ledger.add_caller();
    let stream =
        OpenStream { layers: 1, max_delay: None, remaining: usize::MAX, largest_request: 4096 };
    rig.schedule.streams_mut().insert(caller, stream);
    rig.run_for(0.1);

    let buffers: Vec<_> = std::iter::from_fn(|| rig.schedule.lend_slot(4096)).collect();
    let jobs: Vec<_> = buffers.iter().map(|slot| rig.submit_from(Some(slot), 4096, 1)).collect();
    assert!(jobs.into_iter().all(|job| rig.finish(job).is_ok()));
    rig.run_for(1.0);
    let WorkerReport { memory, retried, .. } = rig.schedule.reports()[0];
    assert_eq!(memory, rig.pinned.values().sum::<usize>() * STAGED_PIECE_SIZE);
    assert!(retried > 0 && memory <= 1 << 30);

    let count = buffers.len();
    buffers.into_iter().for_each(|slot| rig.schedule.ledger.return_slot(slot));
    rig.run_for(1.0);
    assert_eq!(std::iter::from_fn(|| rig.schedule.lend_slot(4096)).count(), count);
    assert_eq!(rig.schedule.reports()[0].memory, memory);
}
