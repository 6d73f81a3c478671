//! Counts, threads, alignment and verification.

use sloth_cpu::{IV_SIZE, PIECE_SIZE, VerifyError, iv, reference};

use crate::samples::{Sample, random_bytes};
use crate::support::{on_each_back_end, pool, round_trip};

fn first(sample: &Sample, count: usize) -> Sample {
    Sample {
        originals: sample.originals[..count * PIECE_SIZE].to_vec(),
        ivs: sample.ivs[..count * IV_SIZE].to_vec(),
        encodings: sample.encodings[..count * PIECE_SIZE].to_vec(),
    }
}

#[test]
fn free_functions_follow_the_iv_rule() {
    let (base, indices) = (iv::from_public_key(&[7; 32]), [u64::MAX, 0, 1 << 40, 3]);
    let (originals, ivs) = (random_bytes(1, 4 * PIECE_SIZE), iv::for_pieces(&base, indices));
    let mut pieces = originals.clone();
    sloth_cpu::encode_batch(&mut pieces, &ivs, 2).unwrap();
    sloth_cpu::verify_batch(&pieces, &originals, &ivs, 2).unwrap();
    for (slot, index) in indices.into_iter().enumerate() {
        let (iv, original) = (iv::for_piece(&base, index), &originals.as_chunks().0[slot]);
        let [mut piece, mut plain]: [[u8; PIECE_SIZE]; 2] = [*original; 2];
        sloth_cpu::encode(&mut piece, &iv, 2).unwrap();
        reference::encode(&mut plain, &iv, 2).unwrap();
        assert!(piece == plain && piece == pieces.as_chunks().0[slot]);
        sloth_cpu::decode(&mut piece, &iv, 2).unwrap();
        assert!(piece == *original);
    }
    sloth_cpu::decode_batch(&mut pieces, &ivs, 2).unwrap();
    assert!(pieces == originals);
    assert_eq!(iv::for_pieces(&base, 2..5), iv::for_pieces(&base, [2, 3, 4]));
}

#[test]
fn every_count_works_on_one_thread() {
    on_each_back_end(|backend| {
        let most = 2 * backend.lanes() + 9;
        let sample = Sample::random(2, most, 1);
        for count in 0..=most {
            let Sample { originals, ivs, encodings } = first(&sample, count);
            let mut pieces = originals.clone();
            backend.encode_serial(&mut pieces, &ivs, 1).unwrap();
            assert!(pieces == encodings, "{count} pieces");
            backend.verify_serial(&pieces, &originals, &ivs, 1).unwrap();
            backend.decode_serial(&mut pieces, &ivs, 1).unwrap();
            assert!(pieces == originals, "{count} pieces");
            backend.replace_verified(&encodings, &mut pieces, &ivs, 1).unwrap();
            assert!(pieces == encodings, "{count} pieces");
        }
    });
}

#[test]
fn counts_around_the_shares_of_a_pool() {
    on_each_back_end(|backend| {
        let sample = Sample::random(3, 1100, 1);
        for (threads, counts) in [
            (2, &[0, 1, 2, 3, 4, 5, 15, 16, 17, 47, 48, 49, 63, 64, 65][..]),
            (3, &[6, 7, 23, 25, 71, 73, 129]),
            (16, &[1, 15, 17, 32, 33, 127, 129, 255, 256, 257, 1100]),
        ] {
            let pool = pool(threads);
            for &count in counts {
                pool.install(|| round_trip(backend, &first(&sample, count), 1));
            }
        }
    });
}

#[test]
fn callers_outside_the_pool_share_it() {
    on_each_back_end(|backend| {
        let sample = Sample::random(7, 1100, 1);
        std::thread::scope(|scope| {
            for counts in [[2, 17, 1100], [700, 3, 49], [25, 1099, 256]] {
                let sample = &sample;
                scope.spawn(move || {
                    for count in counts {
                        round_trip(backend, &first(sample, count), 1);
                    }
                });
            }
        });
    });
}

#[test]
fn unaligned_slices() {
    on_each_back_end(|backend| {
        let Sample { originals, ivs, encodings } = Sample::carry_heavy(4, 3, 2);
        for offset in [1, 3, 4, 8, 15, 31, 32, 63] {
            // The margins show any write outside the slice.
            let framed = |bytes: &[u8]| [&vec![0xa5; offset], bytes, &[0xa5; 64]].concat();
            let (mut pieces, framed_originals, framed_ivs) =
                (framed(&originals), framed(&originals), framed(&ivs));
            let (inside, ivs) =
                (offset..offset + originals.len(), &framed_ivs[offset..][..ivs.len()]);
            backend.encode_serial(&mut pieces[inside.clone()], ivs, 2).unwrap();
            assert!(pieces == framed(&encodings));
            backend
                .verify_serial(&pieces[inside.clone()], &framed_originals[inside.clone()], ivs, 2)
                .unwrap();
            backend.decode_serial(&mut pieces[inside], ivs, 2).unwrap();
            assert!(pieces == framed_originals);
        }
    });
}

#[test]
fn any_flipped_bit_fails_verification() {
    on_each_back_end(|backend| {
        for layers in [1, 2] {
            let Sample { originals, ivs, encodings } = Sample::random(5, 1, layers);
            let mut inputs = [encodings, originals, ivs];
            for input in 0..3 {
                // Seven is prime to a block's 256 bits, so every position in a block is reached.
                for bit in (0..inputs[input].len() * 8).step_by(7) {
                    inputs[input][bit / 8] ^= 1 << (bit % 8);
                    let verdict = backend.verify_serial(&inputs[0], &inputs[1], &inputs[2], layers);
                    assert_eq!(
                        verdict,
                        Err(VerifyError::Mismatch { piece: 0 }),
                        "bit {bit} of {input}"
                    );
                    inputs[input][bit / 8] ^= 1 << (bit % 8);
                }
            }
            backend.verify_serial(&inputs[0], &inputs[1], &inputs[2], layers).unwrap();
        }
    });
}

#[test]
fn the_lowest_mismatch_is_named() {
    on_each_back_end(|backend| {
        let Sample { originals, ivs, encodings } = Sample::random(6, 600, 2);
        let pool = pool(8);
        for damaged in [&[0][..], &[599], &[299, 300], &[18, 19, 200, 599], &[74, 75, 151]] {
            let mut encodings = encodings.clone();
            damaged.iter().for_each(|piece| encodings[piece * PIECE_SIZE + 4000] ^= 1);
            let lowest = Err(VerifyError::Mismatch { piece: damaged[0] });
            assert_eq!(
                pool.install(|| backend.verify_batch(&encodings, &originals, &ivs, 2)),
                lowest
            );
            assert_eq!(backend.verify_batch(&encodings, &originals, &ivs, 2), lowest);
            assert_eq!(backend.verify_serial(&encodings, &originals, &ivs, 2), lowest);

            let (mut pieces, good) = (originals.clone(), damaged[0] * PIECE_SIZE);
            assert_eq!(backend.replace_verified(&encodings, &mut pieces, &ivs, 2), lowest);
            assert!(pieces[..good] == encodings[..good] && pieces[good..] == originals[good..]);
        }
    });
}
