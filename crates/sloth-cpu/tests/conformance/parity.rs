//! Seeded comparisons with the reference.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use sloth_cpu::{IV_SIZE, PIECE_SIZE, reference};

use crate::samples::{Sample, carry_heavy_block, p_plus};
use crate::support::{on_each_back_end, round_trip};

#[test]
fn single_pieces_match_the_reference() {
    on_each_back_end(|backend| {
        let piece = prop::collection::vec(any::<u8>(), PIECE_SIZE);
        for_cases(8, (piece, any::<[u8; IV_SIZE]>(), 1..4usize), |(original, iv, layers)| {
            let (mut ours, mut plain) = (original.clone(), original.clone());
            backend.encode(&mut ours, &iv, layers).unwrap();
            reference::encode(&mut plain, &iv, layers).unwrap();
            assert!(ours == plain);
            backend.decode(&mut ours, &iv, layers).unwrap();
            assert!(ours == original);
        });
    });
}

#[test]
fn chosen_encodings_come_back() {
    on_each_back_end(|backend| {
        let layers = prop::sample::select(&[1, 1, 1, 2, 3, 5]);
        for_cases(24, (any::<u64>(), 1..34usize, layers), |(seed, count, layers)| {
            round_trip(backend, &Sample::carry_heavy(seed, count, layers), layers);
        });
    });
}

#[test]
fn any_bytes_decode_as_in_the_reference() {
    on_each_back_end(|backend| {
        for_cases(64, (any::<u64>(), any::<[u8; IV_SIZE]>(), 1..4usize), |(seed, iv, layers)| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut block = |_| match rng.u8(..8) {
                0 => p_plus(rng.u8(..189)),
                _ => carry_heavy_block(&mut rng),
            };
            let mut ours: Vec<u8> = (0..PIECE_SIZE / IV_SIZE).flat_map(&mut block).collect();
            let mut plain = ours.clone();
            backend.decode(&mut ours, &iv, layers).unwrap();
            reference::decode(&mut plain, &iv, layers).unwrap();
            assert!(ours == plain);
        });
    });
}

/// These include the squares below 189, whose sign the incumbent's assembly gets wrong.
#[test]
fn values_near_zero_and_p() {
    on_each_back_end(|backend| {
        round_trip(backend, &Sample::near_zero_and_p(2), 1);
    });
}

fn for_cases<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 64, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}
