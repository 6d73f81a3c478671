//! `sloth-cpu` against answers from elsewhere: the incumbent's plain C, and the known answers.

use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE, reference};
use sloth256_189::cpu as incumbent;
use workspace_tests::samples::Sample;

#[test]
fn the_reference_gives_the_known_answers() {
    known_answers::check_reference();
}

#[test]
fn the_reference_matches_the_incumbent() {
    let check = |sample: Sample, layers| {
        for (original, iv) in sample.originals.chunks(PIECE_SIZE).zip(sample.ivs.chunks(IV_SIZE)) {
            let (mut ours, mut theirs) = (original.to_vec(), original.to_vec());
            reference::encode(&mut ours, iv, layers).unwrap();
            incumbent::encode(&mut theirs, iv, layers).unwrap();
            assert!(ours == theirs);
            reference::decode(&mut ours, iv, layers).unwrap();
            incumbent::decode(&mut theirs, iv, layers).unwrap();
            assert!(ours == original && theirs == original);
        }
    };
    check(Sample::near_zero_and_p(1), 1);
    for layers in 1..4 {
        check(Sample::carry_heavy(layers as u64, 3, layers), layers);
    }
}

#[test]
fn the_back_ends_that_this_cpu_can_run_match_the_incumbent() {
    for layers in 1..4 {
        let Sample { originals, ivs, .. } = Sample::random(layers as u64, 9, layers);
        let mut theirs = originals.clone();
        for (piece, iv) in theirs.chunks_mut(PIECE_SIZE).zip(ivs.chunks(IV_SIZE)) {
            incumbent::encode(piece, iv, layers).unwrap();
        }
        for backend in Backend::available() {
            let mut ours = originals.clone();
            backend.encode_serial(&mut ours, &ivs, layers).unwrap();
            assert!(ours == theirs, "{backend}, {layers} layers");
        }
    }
}
