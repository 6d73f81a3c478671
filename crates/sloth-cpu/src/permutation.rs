//! The chaining of blocks into pieces and layers, over any field.
//!
//! Encoding is serial within a piece, so its lanes hold different pieces. Decoding is not, so its
//! lanes hold neighbouring blocks.

use bytemuck::Zeroable;

use crate::field::portable::Portable;
use crate::field::{Blocks, Field, MAX_LANES, Word, first_not_below_p};
use crate::piece::{BLOCKS, Block, IV_SIZE, PIECE_SIZE, Piece};
use crate::root::{Squares, roots};

const CACHE_LINE: usize = 64;

/// Vectors that are decoded together.
const RUN: usize = 4;

/// Encodes 1 to `N * F::LANES` pieces side by side. If any has no encoding, all are left as they
/// were and the error is the lowest such piece.
#[inline(always)]
pub(crate) fn encode<F: Field, const N: usize>(
    pieces: &mut [Piece],
    ivs: &[Block],
    layers: usize,
) -> Result<(), usize> {
    assert!(pieces.len() <= N * F::LANES && pieces.len() == ivs.len());
    let mut staging = [[[0; IV_SIZE]; MAX_LANES]; N];
    let staging = staging.as_flattened_mut();
    staging[..ivs.len()].copy_from_slice(ivs);
    let mut state = [Blocks::read(staging, 0); N];
    for (vector, feedback) in state.iter_mut().enumerate() {
        *feedback = Blocks::read(staging, vector * F::LANES);
    }

    // When a piece fails, those before it carry on, because one of them may fail later.
    let mut live = pieces.len();
    for layer in 0..layers {
        for i in 0..BLOCKS {
            for (block, piece) in staging.iter_mut().zip(&pieces[..live]) {
                *block = piece.as_chunks().0[i];
                F::Word::prefetch(piece.as_ptr().wrapping_add(i * IV_SIZE + CACHE_LINE));
            }
            for (vector, x) in state.iter_mut().enumerate() {
                *x = *x ^ Blocks::read(staging, vector * F::LANES);
                // Borrowing `state` itself would keep it out of the registers.
                let copy = *x;
                if F::unpack(copy).may_reach_p()
                    && let Some(lane) = first_not_below_p(copy.as_slice())
                    && let failed = vector * F::LANES + lane
                    && failed < live
                {
                    undo(&mut pieces[failed..live], &ivs[failed..], layer, i);
                    live = failed;
                }
            }
            if live == 0 {
                return Err(0);
            }
            roots::<F, N>(&mut state);
            for (vector, root) in state.iter().enumerate() {
                root.write(staging, vector * F::LANES);
            }
            for (block, piece) in staging.iter().zip(&mut pieces[..live]) {
                piece.as_chunks_mut().0[i] = *block;
            }
        }
    }
    if live < pieces.len() {
        undo(&mut pieces[..live], ivs, layers, 0);
        return Err(live);
    }
    Ok(())
}

/// Restores pieces that went through some whole layers and then the first blocks of the next.
#[cold]
#[inline(never)]
fn undo(pieces: &mut [Piece], ivs: &[Block], layers: usize, blocks: usize) {
    for (piece, iv) in pieces.iter_mut().zip(ivs) {
        let all = piece.as_chunks_mut().0;
        let mut square = Squares::<Portable, 1>::new();
        for i in (0..blocks).rev() {
            let feedback = if (layers, i) == (0, 0) { *iv } else { all[(i + BLOCKS - 1) % BLOCKS] };
            square.compute(all, i, |_| ());
            (square.get(0) ^ Blocks::read(&[feedback], 0)).write(all, i);
        }
        decode::<Portable>(piece, iv, layers);
    }
}

#[inline(always)]
pub(crate) fn decode<F: Field>(piece: &mut Piece, iv: &Block, layers: usize) {
    let mut squares = Squares::<F, RUN>::new();
    for layer in (0..layers).rev() {
        decode_layer(&mut squares, piece, (layer == 0).then_some(iv));
    }
}

/// Whether encoding `original` gives exactly `encoding`. The piece after `source`, which is the
/// encoding or what it was copied from, is prefetched.
#[inline(always)]
pub(crate) fn verify<F: Field>(
    encoding: &Piece,
    original: &Piece,
    iv: &Block,
    layers: usize,
    source: *const Piece,
) -> bool {
    let mut squares = Squares::<F, RUN>::new();
    let mut copy;
    let first_layer = match layers {
        0 => return encoding == original,
        1 => encoding,
        _ => {
            copy = *encoding;
            for _ in 1..layers {
                decode_layer(&mut squares, &mut copy, None);
            }
            &copy
        }
    };

    let (blocks, expected) = (first_layer.as_chunks().0, original.as_chunks().0);
    let mut feedback = first_feedback::<F>(blocks, iv);
    let mut difference = F::Word::zeroed();
    for_range!(run in 0..BLOCKS / (RUN * F::LANES) => {
        let start = run * RUN * F::LANES;
        squares.compute(blocks, start, #[inline(always)] |vector| {
            prefetch_next_piece::<F>(source, start + vector * F::LANES);
            prefetch_next_piece::<F>(original, start + vector * F::LANES);
        });
        for_range!(vector in 0..RUN => {
            let i = start + vector * F::LANES;
            if i > 0 {
                feedback = Blocks::read(blocks, i - 1);
            }
            let decoded = squares.get(vector) ^ feedback;
            difference = difference | (decoded ^ Blocks::read(expected, i)).any_bits();
        });
    });
    squares.all_below_p && difference.is_zero()
}

/// Undoes the first layer, which has an IV, or a later one.
#[inline(always)]
fn decode_layer<F: Field>(squares: &mut Squares<F, RUN>, piece: &mut Piece, iv: Option<&Block>) {
    let address: *const Piece = piece;
    let blocks = piece.as_chunks_mut().0;
    let mut feedback = first_feedback::<F>(blocks, iv.unwrap_or(&[0; IV_SIZE]));
    for_range!(run in 0..BLOCKS / (RUN * F::LANES) => {
        let start = run * RUN * F::LANES;
        squares.compute(blocks, start, #[inline(always)] |vector| {
            prefetch_next_piece::<F>(address, start + vector * F::LANES);
        });
        for_range!(vector in 0..RUN => {
            let i = start + vector * F::LANES;
            let decoded = squares.get(vector) ^ feedback;
            if i + F::LANES < BLOCKS {
                feedback = Blocks::read(blocks, i + F::LANES - 1);
            }
            decoded.write(blocks, i);
        });
    });
    if iv.is_none() {
        // The first feedback was the last block of the layer below, which is only now known.
        (Blocks::<u64>::read(blocks, 0) ^ Blocks::read(blocks, BLOCKS - 1)).write(blocks, 0);
    }
}

/// What the first vector of blocks was made with: `feedback`, then all but its own last block.
#[inline(always)]
fn first_feedback<F: Field>(blocks: &[Block], feedback: &Block) -> Blocks<F::Word> {
    let mut shifted = [*feedback; MAX_LANES];
    shifted[1..F::LANES].copy_from_slice(&blocks[..F::LANES - 1]);
    Blocks::read(&shifted, 0)
}

/// Fetches the vector at `block` of the next piece: hardware prefetchers stop at a page's end.
#[inline(always)]
fn prefetch_next_piece<F: Field>(piece: *const Piece, block: usize) {
    let next = piece.cast::<u8>().wrapping_add(PIECE_SIZE + block * IV_SIZE);
    for_range!(line in 0..F::LANES * IV_SIZE / CACHE_LINE => {
        F::Word::prefetch(next.wrapping_add(line * CACHE_LINE));
    });
}
