//! Checks `sloth-cpu` against `tests/vectors/sloth.json`, and panics at a wrong answer.
//!
//! It uses neither `std` nor an allocator, so the same checks run in WebAssembly.
#![no_std]

#[cfg(target_arch = "wasm32")]
mod wasm;

use serde::Deserialize;
use serde_json_core::heapless::Vec;
use sha2::{Digest, Sha256};
use sloth_cpu::{Backend, BatchError, IV_SIZE, PIECE_SIZE, VerifyError, iv, reference};

#[derive(Deserialize)]
struct Vectors<'a> {
    #[serde(borrow)]
    roots: Vec<Root<'a>, 64>,
    encode: Vec<Piece<'a>, 16>,
    decode_of_blocks_not_below_p: Vec<Piece<'a>, 16>,
    iv: Iv<'a>,
}

#[derive(Deserialize)]
struct Root<'a> {
    x: &'a str,
    root: &'a str,
}

#[derive(Deserialize)]
struct Piece<'a> {
    /// A constant, or `(start + step * i) mod modulus`.
    byte_i: &'a str,
    iv: &'a str,
    layers: usize,
    first_block: Option<&'a str>,
    sha256: &'a str,
}

#[derive(Deserialize)]
struct Iv<'a> {
    public_key: &'a str,
    index: &'a str,
    base: &'a str,
    iv: &'a str,
}

/// Checks one back end.
pub fn check_backend(backend: Backend) {
    check_permutation(
        |piece, iv, layers| backend.encode(piece, iv, layers).unwrap(),
        |piece, iv, layers| backend.decode(piece, iv, layers).unwrap(),
    );
    for case in vectors().encode {
        // One or two pieces would not reach the vector code.
        const COPIES: usize = 3;
        let (originals, ivs) = ([case.input(); COPIES], [bytes(case.iv); COPIES]);
        let (originals, ivs) = (originals.as_flattened(), ivs.as_flattened());
        let mut pieces = [case.input(); COPIES];
        backend.encode_batch(pieces.as_flattened_mut(), ivs, case.layers).unwrap();
        pieces.iter().for_each(|piece| case.check_output(piece));
        backend.verify_batch(pieces.as_flattened(), originals, ivs, case.layers).unwrap();
    }
    for case in vectors().decode_of_blocks_not_below_p {
        let (encoding, mut decoded, iv) = (case.input(), case.input(), bytes(case.iv));
        backend.decode_batch(&mut decoded, &iv, case.layers).unwrap();
        let verdict = backend.verify_batch(&encoding, &decoded, &iv, case.layers);
        assert_eq!(verdict, Err(VerifyError::Mismatch { piece: 0 }));
    }
}

/// Compares a back end with the reference where the known answers do not reach: on blocks that are
/// one run of ones, which carry through every limb, and on a piece that has no encoding.
pub fn check_rare_carries(backend: Backend) {
    let iv = [0x5a; IV_SIZE];
    for lowest_bit in [0, 7, 29, 58, 64, 128] {
        let mut encoding = [0; PIECE_SIZE];
        for (i, block) in encoding.as_chunks_mut::<IV_SIZE>().0.iter_mut().enumerate() {
            // The highest bit is 254 at most, so the block is below p.
            for bit in lowest_bit..128 + i {
                block[bit / 8] |= 1 << (bit % 8);
            }
        }
        let (mut original, mut piece) = (encoding, encoding);
        reference::decode(&mut original, &iv, 1).unwrap();
        backend.decode(&mut piece, &iv, 1).unwrap();
        assert!(piece == original);
        backend.encode(&mut piece, &iv, 1).unwrap();
        assert!(piece == encoding);

        // Block 100 XOR its feedback becomes all ones.
        let mut pieces = [original; 3];
        let feedback = encoding.as_chunks::<IV_SIZE>().0[99];
        pieces[2].as_chunks_mut().0[100] = feedback.map(|byte| !byte);
        let before = pieces;
        let result = backend.encode_batch(pieces.as_flattened_mut(), [iv; 3].as_flattened(), 1);
        assert_eq!(result, Err(BatchError::DataBiggerThanPrime { piece: 2 }));
        assert!(pieces == before);
    }
}

/// Checks the reference.
pub fn check_reference() {
    check_permutation(
        |piece, iv, layers| reference::encode(piece, iv, layers).unwrap(),
        |piece, iv, layers| reference::decode(piece, iv, layers).unwrap(),
    );
}

/// Checks the IV rule.
pub fn check_ivs() {
    let case = vectors().iv;
    let index = u64::from_str_radix(case.index.trim_start_matches("0x"), 16).unwrap();
    assert_eq!(iv::from_public_key(&bytes(case.public_key)), bytes(case.base));
    assert_eq!(iv::for_piece(&bytes(case.base), index), bytes(case.iv));
}

fn check_permutation(
    encode: impl Fn(&mut [u8], &[u8], usize),
    decode: impl Fn(&mut [u8], &[u8], usize),
) {
    let vectors = vectors();
    for case in vectors.roots {
        // The first block of an empty piece becomes the root of the IV.
        let mut piece = [0; PIECE_SIZE];
        encode(&mut piece, &integer(case.x), 1);
        assert_eq!(piece[..IV_SIZE], integer(case.root), "the root of {}", case.x);
    }
    for case in vectors.encode {
        let mut piece = case.input();
        encode(&mut piece, &bytes(case.iv), case.layers);
        case.check_output(&piece);
        decode(&mut piece, &bytes(case.iv), case.layers);
        assert!(piece == case.input(), "decoding {}", case.sha256);
    }
    for case in vectors.decode_of_blocks_not_below_p {
        let mut piece = case.input();
        decode(&mut piece, &bytes(case.iv), case.layers);
        case.check_output(&piece);
    }
}

impl Piece<'_> {
    fn input(&self) -> [u8; PIECE_SIZE] {
        let words = self.byte_i.split(|c: char| !c.is_ascii_digit());
        let mut numbers = words.filter_map(|word| word.parse::<usize>().ok());
        let [start, step, modulus] = [0, 0, 256].map(|default| numbers.next().unwrap_or(default));
        core::array::from_fn(|i| ((start + step * i) % modulus) as u8)
    }

    fn check_output(&self, piece: &[u8]) {
        if let Some(first_block) = self.first_block {
            assert_eq!(piece[..IV_SIZE], bytes(first_block));
        }
        assert_eq!(Sha256::digest(piece)[..], bytes(self.sha256));
    }
}

fn vectors() -> Vectors<'static> {
    serde_json_core::from_str(include_str!("../../vectors/sloth.json")).unwrap().0
}

fn bytes(hex: &str) -> [u8; 32] {
    let mut bytes = [0; 32];
    hex::decode_to_slice(hex, &mut bytes).unwrap();
    bytes
}

fn integer(big_endian_hex: &str) -> [u8; 32] {
    let mut block = bytes(big_endian_hex);
    block.reverse();
    block
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_back_ends_that_this_cpu_can_run() {
        for backend in sloth_cpu::Backend::available() {
            super::check_backend(backend);
            super::check_rare_carries(backend);
        }
    }

    #[test]
    fn iv_rule() {
        super::check_ivs();
    }
}
