//! Input that cannot be encoded, was never encoded, or has the wrong shape.

use sloth_cpu::{
    BatchError, DecodeError, EncodeError, IV_SIZE, PIECE_SIZE, VerifyError, piece_count, reference,
};

use crate::samples::{Sample, below_p, make_unencodable, p_plus, random_bytes, xor};
use crate::support::{on_each_back_end, pool};

/// A piece, and the layer and block at which its encoding fails.
type Fault = (usize, usize, usize);

fn batch_with(count: usize, faults: &[Fault], excess: u8) -> (Vec<u8>, Vec<u8>) {
    let (mut pieces, ivs) = (random_bytes(1, count * PIECE_SIZE), random_bytes(2, count * IV_SIZE));
    for &(piece, layer, block) in faults {
        let iv = &ivs[piece * IV_SIZE..][..IV_SIZE];
        make_unencodable(&mut pieces[piece * PIECE_SIZE..][..PIECE_SIZE], iv, layer, block, excess);
    }
    (pieces, ivs)
}

#[test]
fn reference_refuses_bad_input() {
    assert!(reference::root(&below_p(1)).is_some());
    assert_eq!([0, 1, 188].map(|excess| reference::root(&p_plus(excess))), [None; 3]);
    let (original, iv) = batch_with(1, &[(0, 1, 5)], 0);
    let mut piece = original.clone();
    assert_eq!(reference::encode(&mut piece, &iv, 2), Err(EncodeError::DataBiggerThanPrime));
    assert_eq!(reference::encode(&mut piece[1..], &iv, 1), Err(EncodeError::InvalidPiece(4095)));
    assert_eq!(reference::encode(&mut piece, &iv[1..], 1), Err(EncodeError::InvalidIV(31)));
    assert_eq!(reference::decode(&mut piece[1..], &iv, 1), Err(DecodeError::InvalidPiece(4095)));
    assert_eq!(reference::decode(&mut piece, &iv[1..], 1), Err(DecodeError::InvalidIV(31)));
    assert!(piece == original);
}

#[test]
fn roots_of_p_or_more_are_refused_in_any_layer() {
    on_each_back_end(|backend| {
        let places = [(0, 0), (0, 1), (0, 64), (0, 127), (1, 0), (1, 1), (1, 126), (2, 9)];
        for (lane, (layer, block)) in places.into_iter().enumerate() {
            for excess in [0, 1, 188] {
                let (original, iv) = batch_with(1, &[(0, layer, block)], excess);
                let mut piece = original.clone();
                assert_eq!(
                    backend.encode(&mut piece, &iv, 3),
                    Err(EncodeError::DataBiggerThanPrime)
                );
                assert!(piece == original, "layer {layer}, block {block}");
                backend.encode(&mut piece, &iv, layer).unwrap();

                let (originals, ivs) = batch_with(9, &[(lane, layer, block)], excess);
                let mut pieces = originals.clone();
                let result = backend.encode_serial(&mut pieces, &ivs, 3);
                assert_eq!(result, Err(BatchError::DataBiggerThanPrime { piece: lane }));
                assert!(pieces == originals, "layer {layer}, block {block}");
            }
        }
    });
}

#[test]
fn the_lowest_failing_piece_is_named() {
    on_each_back_end(|backend| {
        let everything: Vec<_> = (0..70).map(|piece| (piece, 0, 127 - piece)).collect();
        let cases: [&[Fault]; 7] = [
            &[(69, 1, 126)],
            &[(0, 1, 126), (69, 0, 0)],
            // Neighbours share a vector, and the later one fails first.
            &[(32, 1, 100), (33, 0, 3)],
            &[(32, 0, 3), (33, 1, 100)],
            &[(10, 0, 7), (11, 0, 7), (20, 0, 7)],
            &[(3, 1, 0), (12, 0, 90), (23, 0, 2), (50, 0, 0)],
            &everything,
        ];
        let pools = [1, 3, 16, 64].map(pool);
        for faults in cases {
            let (originals, ivs) = batch_with(70, faults, 0);
            let check = || {
                let mut pieces = originals.clone();
                let result = backend.encode_batch(&mut pieces, &ivs, 2);
                assert_eq!(result, Err(BatchError::DataBiggerThanPrime { piece: faults[0].0 }));
                assert!(pieces == originals, "{faults:?}");
            };
            check();
            for pool in &pools {
                pool.install(check);
            }
        }
    });
}

#[test]
fn zero_layers_change_nothing() {
    on_each_back_end(|backend| {
        // Even bytes that no layer could encode.
        let (originals, ivs) = ([0xff; 3 * PIECE_SIZE], [0; 3 * IV_SIZE]);
        let mut pieces = originals;
        backend.encode(&mut pieces[..PIECE_SIZE], &ivs[..IV_SIZE], 0).unwrap();
        backend.encode_batch(&mut pieces, &ivs, 0).unwrap();
        assert!(pieces == originals);
        backend.decode(&mut pieces[..PIECE_SIZE], &ivs[..IV_SIZE], 0).unwrap();
        backend.decode_batch(&mut pieces, &ivs, 0).unwrap();
        assert!(pieces == originals);
        backend.verify_batch(&pieces, &originals, &ivs, 0).unwrap();
        pieces[2 * PIECE_SIZE - 1] = 0;
        let verdict = backend.verify_batch(&pieces, &originals, &ivs, 0);
        assert_eq!(verdict, Err(VerifyError::Mismatch { piece: 1 }));
    });
}

#[test]
fn blocks_of_p_or_more_decode_but_do_not_verify() {
    on_each_back_end(|backend| {
        let iv = random_bytes(3, IV_SIZE);
        // Only the value of one block decides, so p - 1 in the same place must pass.
        let values =
            [(below_p(1), true), (p_plus(0), false), (p_plus(1), false), (p_plus(188), false)];
        for (block, (value, valid)) in (0..128).flat_map(|block| values.map(|value| (block, value)))
        {
            for (layers, depth) in [(1, 0), (2, 0), (2, 1), (3, 1)] {
                let mut blocks = random_bytes(4, PIECE_SIZE).as_chunks().0.to_vec();
                if depth == 0 {
                    blocks[block] = value;
                } else if block > 0 {
                    // Undoing the last layer then puts the value in this block.
                    blocks[block - 1] = xor(&reference::square(&blocks[block]), &value);
                } else {
                    continue;
                }
                let encoding = blocks.as_flattened();
                let (mut decoded, mut plain) = (encoding.to_vec(), encoding.to_vec());
                backend.decode(&mut decoded, &iv, layers).unwrap();
                reference::decode(&mut plain, &iv, layers).unwrap();
                assert!(decoded == plain);

                let expected = if valid { Ok(()) } else { Err(VerifyError::Mismatch { piece: 0 }) };
                let context = format!("block {block}, {depth} below the last of {layers} layers");
                assert_eq!(
                    backend.verify_batch(encoding, &decoded, &iv, layers),
                    expected,
                    "{context}"
                );
                assert_eq!(backend.replace_verified(encoding, &mut decoded, &iv, layers), expected);
            }
        }
    });
}

#[test]
fn wrong_lengths_are_refused() {
    on_each_back_end(|backend| {
        let Sample { originals, ivs, encodings } = Sample::random(5, 3, 1);
        let mut pieces = originals.clone();
        for length in [0, PIECE_SIZE - 1, PIECE_SIZE + 1, 2 * PIECE_SIZE] {
            let (piece, iv) = (&mut pieces[..length], &ivs[..IV_SIZE]);
            assert_eq!(backend.encode(piece, iv, 1), Err(EncodeError::InvalidPiece(length)));
            assert_eq!(backend.decode(piece, iv, 1), Err(DecodeError::InvalidPiece(length)));
        }
        for length in [0, IV_SIZE - 1, IV_SIZE + 1, 2 * IV_SIZE] {
            let (piece, iv) = (&mut pieces[..PIECE_SIZE], &ivs[..length]);
            assert_eq!(backend.encode(piece, iv, 1), Err(EncodeError::InvalidIV(length)));
            assert_eq!(backend.decode(piece, iv, 1), Err(DecodeError::InvalidIV(length)));
        }
        for (piece_bytes, iv_bytes, error) in [
            (4097, 32, BatchError::InvalidPieces(4097)),
            (4096, 33, BatchError::InvalidIVs(33)),
            (8192, 96, BatchError::InvalidPiecesIVs(2, 3)),
            (8192, 0, BatchError::InvalidPiecesIVs(2, 0)),
            (0, 32, BatchError::InvalidPiecesIVs(0, 1)),
        ] {
            let (pieces, ivs) = (&mut pieces[..piece_bytes], &ivs[..iv_bytes]);
            let encodings = &encodings[..piece_bytes];
            assert_eq!(piece_count(pieces, ivs), Err(error));
            for layers in [0, 1] {
                assert_eq!(backend.encode_batch(pieces, ivs, layers), Err(error));
                assert_eq!(backend.encode_serial(pieces, ivs, layers), Err(error));
                assert_eq!(backend.decode_batch(pieces, ivs, layers), Err(error));
                assert_eq!(backend.decode_serial(pieces, ivs, layers), Err(error));
                assert_eq!(backend.verify_batch(encodings, pieces, ivs, layers), Err(error.into()));
                assert_eq!(
                    backend.replace_verified(encodings, pieces, ivs, layers),
                    Err(error.into())
                );
            }
        }
        let short = Err(VerifyError::InvalidOriginals { encodings: 12288, originals: 8192 });
        assert_eq!(backend.verify_batch(&encodings, &pieces[..8192], &ivs, 1), short);
        assert_eq!(backend.replace_verified(&encodings, &mut pieces[..8192], &ivs, 1), short);
        assert!(pieces == originals);
    });
}
