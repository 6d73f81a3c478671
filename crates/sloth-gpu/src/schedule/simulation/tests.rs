//! What the schedule promises, on simulated rigs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Speeds up to 100 times apart, and first guesses up to four times off.
fn card() -> impl Strategy<Value = Card> {
    (0.0..=2.0, 0.003..0.03, -2.0..=2.0).prop_map(|(slowness, latency, boast)| Card {
        rate: FASTEST / 10_f64.powf(slowness),
        latency,
        boast: 2_f64.powf(boast),
        ..H100
    })
}

const H100: Card = Card {
    rate: FASTEST,
    latency: 0.005,
    boast: 1.0,
    unreliability: 0.0,
    has_quick_kernel: false,
    pinning: 0.0,
    delay: 0.0,
};

fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(189);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn a_large_batch_ends_within_a_twentieth_of_the_ideal(
        others in prop::collection::vec(card(), 0..=14),
        host_encodes: bool,
    ) {
        let cards = [&[H100, Card { rate: FASTEST / 100.0, ..H100 }], &others[..]].concat();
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
    fn every_piece_is_committed_once_or_not_at_all(
        cards in prop::collection::vec((card(), 0.0..0.3), 1..5),
        jobs in prop::collection::vec((1..20_000_usize, 1..6_usize, any::<bool>()), 1..4),
        host_encodes: bool,
        seed: u64,
    ) {
        let unreliable = |&(card, unreliability)| Card { unreliability, has_quick_kernel: seed.is_multiple_of(2), ..card };
        let mut rig = Rig::new(&cards.iter().map(unreliable).collect::<Vec<_>>(), host_encodes, seed);
        let mut calls = Vec::new();
        for (pieces, layers, cancel) in jobs {
            let job = rig.submit(pieces, layers);
            rig.run_for(0.01);
            let cancel = cancel && !rig.finished.contains_key(&job);
            if cancel {
                rig.schedule.cancel(job);
            }
            calls.push((job, cancel));
        }
        for (job, is_cancelled) in calls {
            match rig.finish(job) {
                Err(Failure::NoDevice) => {
                    prop_assert!(!host_encodes && rig.schedule.devices.iter().all(Device::is_retired));
                }
                result => prop_assert_eq!(result.err(), is_cancelled.then_some(Failure::Cancelled)),
            }
        }
    }
}

#[test]
fn a_small_batch_stays_on_the_cpu_and_a_large_one_does_not() {
    let mut rig = Rig::new(&[H100], true, 0);
    rig.time(256, 1);
    assert_eq!(rig.schedule.devices[0].report.pieces, 0);
    rig.time(100_000, 1);
    assert!((80_000..100_000).contains(&rig.schedule.devices[0].report.pieces));
}

#[test]
fn a_small_call_does_not_wait_behind_huge_ones() {
    for host_encodes in [false, true] {
        let mut rig = Rig::new(&[H100], host_encodes, 0);
        let huge = [(); 2].map(|()| {
            let job = rig.submit(500_000, 128);
            rig.run_for(0.5);
            job
        });
        assert!(rig.time(16, 1) < 0.2);
        assert!(huge.iter().all(|job| !rig.finished.contains_key(job)));
    }
}

#[test]
fn no_launch_comes_near_a_display_watchdog() {
    let integrated = Card { rate: 20_000.0, latency: 0.05, ..H100 };
    let mut rig = Rig::new(&[integrated], false, 0);
    rig.time(20_000, 128);
    assert!(rig.longest_step < 0.5, "{} s", rig.longest_step);
}

#[test]
fn a_hung_device_costs_little_more_than_doing_its_pieces_again() {
    let mut rig = Rig::new(&[H100, H100], false, 0);
    rig.time(100_000, 1);
    rig.cards[1].rate = 1e-9;
    assert!(rig.time(100_000, 1) < 3.0 * 100_000.0 / FASTEST);
    assert!(rig.schedule.devices[1].report.late > 0);
    rig.run_for(20.0);
    assert!(rig.schedule.is_retired(1) && !rig.schedule.is_retired(0));
}

#[test]
fn varying_batches_stop_allocating() {
    let mut rig = Rig::new(&[H100], true, 0);
    let memory = |rig: &Rig| rig.schedule.reports()[1].memory;
    rig.time(4096, 1);
    let small = memory(&rig);
    rig.time(500_000, 1);
    let large = memory(&rig);
    assert!(small * 10 < large);
    for pieces in [300, 77_777, 5000, 400_000] {
        rig.time(pieces, 1);
        assert_eq!(memory(&rig), large);
    }
}

#[test]
fn small_batches_take_the_quick_kernel_and_one_pause_does_not_send_large_ones_to_it() {
    let mut rig = Rig::new(&[Card { has_quick_kernel: true, ..H100 }], false, 0);
    rig.time(16_384, 1);
    assert!(rig.time(1000, 1) < H100.latency);
    rig.cards[0].delay = 0.05;
    (0..5).for_each(|_| _ = rig.time(16_384, 1));
    rig.cards[0].delay = 0.0;
    rig.time(262_144, 1);
    assert!(rig.time(262_144, 1) < 1.2 * 262_144.0 / FASTEST);
}

#[test]
fn a_device_that_hangs_in_an_allocation_does_not_hold_up_a_slower_one() {
    let mut rig = Rig::new(&[H100, Card { rate: FASTEST / 10.0, latency: 0.02, ..H100 }], false, 0);
    rig.run_for(0.01);
    rig.cards[0].pinning = 1e9;
    assert!(rig.time(5000, 1) < 0.5);
}

#[test]
fn a_zero_timeout_drops_a_silent_device() {
    let mut rig = Rig::new(&[Card { delay: 1e9, ..H100 }], false, 0);
    rig.schedule.timeout = 0.0;
    let job = rig.submit(10, 1);
    assert_eq!(rig.finish(job), Err(Failure::NoDevice));
}
