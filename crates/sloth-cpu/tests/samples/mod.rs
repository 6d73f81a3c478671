//! Seeded Sloth inputs. Every piece has its own bytes and IV, so that indexing faults show.
//!
//! Random data never reaches the rare carries. The samples that aim at them choose the encoded
//! blocks and decode those with the reference.

use sloth_cpu::{IV_SIZE, PIECE_SIZE, reference};

/// A little-endian 256-bit integer.
pub type Block = [u8; IV_SIZE];

const BLOCKS: usize = PIECE_SIZE / IV_SIZE;

/// Pieces with their IVs and their expected encodings.
#[derive(Clone)]
pub struct Sample {
    /// What goes into the encoder.
    pub originals: Vec<u8>,
    /// One for each piece.
    pub ivs: Vec<u8>,
    /// What must come out.
    pub encodings: Vec<u8>,
}

impl Sample {
    /// Pieces whose encodings are uniformly random.
    pub fn random(seed: u64, count: usize, layers: usize) -> Self {
        Self::decoding(seed, count, layers, |rng| std::array::from_fn(|_| rng.u8(..)))
    }

    /// Pieces whose encodings are made of [`carry_heavy_block`]s.
    pub fn carry_heavy(seed: u64, count: usize, layers: usize) -> Self {
        Self::decoding(seed, count, layers, carry_heavy_block)
    }

    /// One layer in which every value below 400, and every one from p - 400 to p - 1, is both the
    /// argument and the result of a root.
    pub fn near_zero_and_p(seed: u64) -> Self {
        let values = || (0..400).flat_map(|n| [small(n), below_p(n + 1)]);
        let roots = values().map(|x| reference::root(&x).expect("the values are below p"));
        let blocks: Vec<_> = values().chain(roots).collect();
        let mut endless = blocks.iter().cycle();
        Self::decoding(seed, blocks.len().div_ceil(BLOCKS), 1, |_| *endless.next().unwrap())
    }

    fn decoding(
        seed: u64,
        count: usize,
        layers: usize,
        mut draw: impl FnMut(&mut fastrand::Rng) -> Block,
    ) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let ivs = random_bytes(rng.u64(..), count * IV_SIZE);
        let (mut originals, mut encodings) = (Vec::new(), Vec::new());
        for iv in ivs.chunks(IV_SIZE) {
            let mut blocks: Vec<_> = (0..BLOCKS).map(|_| draw(&mut rng)).collect();
            while let Some(unreachable) = first_inner_block_not_below_p(&blocks, layers) {
                blocks[unreachable] = draw(&mut rng);
            }
            encodings.extend(blocks.as_flattened());
            reference::decode(blocks.as_flattened_mut(), iv, layers).unwrap();
            originals.extend(blocks.as_flattened());
        }
        Self { originals, ivs, encodings }
    }
}

/// Uniformly random bytes.
pub fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A value below p: near 0, near p, or runs of ones, zeros and noise that end on or beside the
/// limb boundaries of some field.
pub fn carry_heavy_block(rng: &mut fastrand::Rng) -> Block {
    let block = match rng.u8(..8) {
        0 => small(rng.u16(..400)),
        1 => below_p(rng.u16(1..=400)),
        _ => {
            let limb_bits = rng.choice([29, 32, 43, 52, 64, 128]).unwrap();
            let (mut block, mut bit) = ([0; IV_SIZE], 0);
            for boundary in (limb_bits..256).step_by(limb_bits).chain([257]) {
                let beside = rng.choice([-1, 0, 0, 0, 0, 1]).unwrap();
                let end = usize::wrapping_add_signed(boundary, beside).min(256);
                let run = rng.choice([0, 0, u64::MAX, u64::MAX, 1, rng.clone().u64(..)]).unwrap();
                for offset in 0..end.saturating_sub(bit) {
                    block[bit / 8] |= ((run >> (offset % 64)) as u8 & 1) << (bit % 8);
                    bit += 1;
                }
            }
            block
        }
    };
    if is_below_p(&block) { block } else { carry_heavy_block(rng) }
}

/// Rewrites a piece so that its encoding first fails at `block` of `layer`, both counted from 0,
/// where the root's argument is p + `excess`. After the first layer, `block` must be below 127.
pub fn make_unencodable(piece: &mut [u8], iv: &[u8], layer: usize, block: usize, excess: u8) {
    assert!(layer == 0 || block < BLOCKS - 1, "the last block is also the layer's first feedback");
    sloth_cpu::encode(piece, iv, layer).unwrap();
    let mut feedbacks = if layer == 0 { iv } else { &piece[PIECE_SIZE - IV_SIZE..] }.to_vec();
    let mut next_layer = piece.to_vec();
    sloth_cpu::encode(&mut next_layer, &feedbacks, 1).unwrap();
    feedbacks.extend(next_layer);
    piece.as_chunks_mut().0[block] = xor(&feedbacks.as_chunks().0[block], &p_plus(excess));
    reference::decode(piece, iv, layer).unwrap();
}

/// The integer `n`.
pub fn small(n: u16) -> Block {
    let mut block = [0; IV_SIZE];
    block[..2].copy_from_slice(&n.to_le_bytes());
    block
}

/// p - `n`.
pub fn below_p(n: u16) -> Block {
    small(188 + n).map(|byte| !byte)
}

/// p + `n`, for `n` up to 188.
pub fn p_plus(n: u8) -> Block {
    small(188 - u16::from(n)).map(|byte| !byte)
}

/// `a` XOR `b`.
pub fn xor(a: &Block, b: &Block) -> Block {
    std::array::from_fn(|i| a[i] ^ b[i])
}

fn is_below_p(block: &Block) -> bool {
    block[IV_SIZE - 1] != 0xff || block.iter().rev().lt(p_plus(0).iter().rev())
}

/// No encoder gives a piece that holds such a block in one of its earlier layers.
fn first_inner_block_not_below_p(blocks: &[Block], layers: usize) -> Option<usize> {
    let mut blocks = blocks.to_vec();
    (1..layers).find_map(|_| {
        reference::decode(blocks.as_flattened_mut(), &[0; IV_SIZE], 1).unwrap();
        blocks[0] = xor(&blocks[0], &blocks[BLOCKS - 1]);
        blocks.iter().position(|block| !is_below_p(block))
    })
}
