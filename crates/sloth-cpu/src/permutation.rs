//! The chaining of blocks into pieces and layers, over any field.
//!
//! Encoding is serial within a piece, so its lanes hold different pieces. Decoding is not, so its
//! lanes hold neighbouring blocks.

use bytemuck::Zeroable;

use crate::field::portable::Portable;
use crate::field::{Blocks, Field, MAX_LANES, Word, first_not_below_p};
use crate::root::{roots, signed_square};
use crate::{BLOCKS, Block, IV_SIZE, PIECE_SIZE, Piece};

const CACHE_LINE: usize = 64;

/// Encodes up to `N * F::LANES` pieces side by side. If any has no encoding, all are left as they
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
    let mut state = [Blocks::read(staging); N];
    for (vector, feedback) in state.iter_mut().enumerate() {
        *feedback = Blocks::read(&staging[vector * F::LANES..]);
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
                *x = *x ^ Blocks::read(&staging[vector * F::LANES..]);
                if F::unpack(*x).may_reach_p()
                    && let Some(lane) = first_not_below_p({ *x }.as_slice())
                    && let failed = vector * F::LANES + lane
                    && failed < live
                {
                    undo(&mut pieces[failed..live], &ivs[failed..], layer, i);
                    live = failed;
                }
            }
            if live == 0 && !pieces.is_empty() {
                return Err(0);
            }
            roots::<F, N>(&mut state);
            for (vector, root) in state.iter().enumerate() {
                root.write(&mut staging[vector * F::LANES..]);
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
        let feedback = if layers == 0 { *iv } else { all[BLOCKS - 1] };
        if blocks > 0 {
            decode_run::<Portable>(&mut all[..blocks], &feedback);
        }
        decode::<Portable>(piece, iv, layers);
    }
}

#[inline(always)]
pub(crate) fn decode<F: Field>(piece: &mut Piece, iv: &Block, layers: usize) {
    for layer in (0..layers).rev() {
        decode_layer::<F>(piece, (layer == 0).then_some(iv));
    }
}

/// Whether encoding `original` gives exactly `encoding`.
#[inline(always)]
pub(crate) fn verify<F: Field>(
    encoding: &Piece,
    original: &Piece,
    iv: &Block,
    layers: usize,
) -> bool {
    let mut copy;
    let first_layer = match layers {
        0 => return encoding == original,
        1 => encoding,
        _ => {
            copy = *encoding;
            for _ in 1..layers {
                if !decode_layer::<F>(&mut copy, None) {
                    return false;
                }
            }
            &copy
        }
    };

    let (blocks, expected) = (first_layer.as_chunks().0, original.as_chunks().0);
    let mut feedback = first_feedback::<F>(blocks, iv);
    let mut difference = F::Word::zeroed();
    let mut below_p = true;
    for step in 0..BLOCKS / F::LANES {
        let i = step * F::LANES;
        prefetch_next_piece::<F>(&encoding.as_chunks().0[i]);
        prefetch_next_piece::<F>(&expected[i]);
        if i > 0 {
            feedback = Blocks::read(&blocks[i - 1..]);
        }
        let squares = checked_squares::<F>(&blocks[i..], &mut below_p);
        difference = difference | (squares ^ feedback ^ Blocks::read(&expected[i..])).any_bits();
    }
    below_p && difference.is_zero()
}

/// Undoes the first layer, which has an IV, or a later one. Returns whether all its blocks were
/// below p.
#[inline(always)]
fn decode_layer<F: Field>(piece: &mut Piece, iv: Option<&Block>) -> bool {
    let blocks = piece.as_chunks_mut().0;
    let below_p = decode_run::<F>(blocks, iv.unwrap_or(&[0; IV_SIZE]));
    if iv.is_none() {
        // The feedback was the last block of the layer below, which is only now known.
        (Blocks::<u64>::read(blocks) ^ Blocks::read(&blocks[BLOCKS - 1..])).write(blocks);
    }
    below_p
}

/// Undoes a whole number of vectors of blocks, the first of which was made with `feedback`.
#[inline(always)]
fn decode_run<F: Field>(blocks: &mut [Block], feedback: &Block) -> bool {
    let mut feedback = first_feedback::<F>(blocks, feedback);
    let mut below_p = true;
    for step in 0..blocks.len() / F::LANES {
        let i = step * F::LANES;
        prefetch_next_piece::<F>(&blocks[i]);
        let decoded = checked_squares::<F>(&blocks[i..], &mut below_p) ^ feedback;
        if i + F::LANES < blocks.len() {
            feedback = Blocks::read(&blocks[i + F::LANES - 1..]);
        }
        decoded.write(&mut blocks[i..]);
    }
    below_p
}

/// What the first vector of blocks was made with: `feedback`, then all but its own last block.
#[inline(always)]
fn first_feedback<F: Field>(blocks: &[Block], feedback: &Block) -> Blocks<F::Word> {
    let mut shifted = [*feedback; MAX_LANES];
    shifted[1..F::LANES].copy_from_slice(&blocks[..F::LANES - 1]);
    Blocks::read(&shifted)
}

/// The signed squares of the first vector of blocks. Clears `below_p` if one of those is not.
#[inline(always)]
fn checked_squares<F: Field>(blocks: &[Block], below_p: &mut bool) -> Blocks<F::Word> {
    let y = F::unpack(Blocks::read(blocks));
    if y.may_reach_p() {
        *below_p &= first_not_below_p(&blocks[..F::LANES]).is_none();
    }
    signed_square(y)
}

/// Fetches the same vector of blocks one piece on: hardware prefetchers stop at a page's end.
#[inline(always)]
fn prefetch_next_piece<F: Field>(block: &Block) {
    for line in 0..F::LANES * IV_SIZE / CACHE_LINE {
        F::Word::prefetch(block.as_ptr().wrapping_add(PIECE_SIZE + line * CACHE_LINE));
    }
}
