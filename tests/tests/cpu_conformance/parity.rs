//! Seeded comparisons with the reference, and with the incumbent's plain C.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE, reference};
use sloth256_189::cpu as incumbent;
use workspace_tests::samples::{Sample, carry_heavy_block, p_plus};

pub(crate) fn reference_matches_the_incumbent() {
    let check = |sample: Sample, layers| {
        for (original, iv) in sample.originals.chunks(PIECE_SIZE).zip(sample.ivs.chunks(IV_SIZE)) {
            let (mut ours, mut theirs) = (original.to_vec(), original.to_vec());
            reference::encode(&mut ours, iv, layers).unwrap();
            incumbent::encode(&mut theirs, iv, layers).unwrap();
            assert!(ours == theirs);
            reference::decode(&mut ours, iv, layers).unwrap();
            assert!(ours == original);
        }
    };
    check(Sample::near_zero_and_p(1), 1);
    for_cases(8, (any::<u64>(), 1..4usize), |(seed, layers)| {
        check(Sample::carry_heavy(seed, 1, layers), layers);
    });
}

pub(crate) fn single_pieces_match_the_reference_and_the_incumbent(backend: Backend) {
    let piece = prop::collection::vec(any::<u8>(), PIECE_SIZE);
    for_cases(8, (piece, any::<[u8; IV_SIZE]>(), 1..4usize), |(original, iv, layers)| {
        let [mut ours, mut plain, mut theirs] = [(); 3].map(|()| original.clone());
        backend.encode(&mut ours, &iv, layers).unwrap();
        reference::encode(&mut plain, &iv, layers).unwrap();
        incumbent::encode(&mut theirs, &iv, layers).unwrap();
        assert!(ours == plain && ours == theirs);
        backend.decode(&mut ours, &iv, layers).unwrap();
        incumbent::decode(&mut theirs, &iv, layers).unwrap();
        assert!(ours == original && theirs == original);
    });
}

pub(crate) fn chosen_encodings_come_back(backend: Backend) {
    let layers = prop::sample::select(&[1, 1, 1, 2, 3, 5]);
    for_cases(24, (any::<u64>(), 1..34usize, layers), |(seed, count, layers)| {
        round_trip(backend, &Sample::carry_heavy(seed, count, layers), layers);
    });
}

pub(crate) fn any_bytes_decode_as_in_the_reference(backend: Backend) {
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
}

/// These include the squares below 189, whose sign the incumbent's assembly gets wrong.
pub(crate) fn values_near_zero_and_p(backend: Backend) {
    round_trip(backend, &Sample::near_zero_and_p(2), 1);
}

/// Requires the sample's bytes from encoding and from decoding, on the current pool.
pub(crate) fn round_trip(backend: Backend, sample: &Sample, layers: usize) {
    let Sample { originals, ivs, encodings } = sample;
    let context = format!("{} pieces, {layers} layers", ivs.len() / IV_SIZE);
    let mut pieces = originals.clone();
    backend.encode_batch(&mut pieces, ivs, layers).unwrap();
    assert!(pieces == *encodings, "encoding {context}");
    backend.verify_batch(&pieces, originals, ivs, layers).unwrap();
    backend.decode_batch(&mut pieces, ivs, layers).unwrap();
    assert!(pieces == *originals, "decoding {context}");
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
