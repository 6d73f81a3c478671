//! The definition, written to be read. It shares no arithmetic with the fast code, which is tested
//! against it.
//!
//! Blocks are little-endian 256-bit integers, and p is 2^256 - 189.

use crate::error::{DecodeError, EncodeError};
use crate::piece::{BLOCKS, IV_SIZE, Piece};

/// Little-endian digits in base 2^32.
type Number = [u32; 8];

const ZERO: Number = [0; 8];
const ONE: Number = [1, 0, 0, 0, 0, 0, 0, 0];
const P: Number = [0xffff_ff43, !0, !0, !0, !0, !0, !0, !0];
/// (p + 1) / 4
const EXPONENT: Number = [0xffff_ffd1, !0, !0, !0, !0, !0, !0, 0x3fff_ffff];

/// Replaces each block by the [`root`] of itself XOR the previous result, starting from the IV and
/// going round the piece once for each layer.
///
/// # Errors
/// As [`crate::encode`].
pub fn encode(piece: &mut [u8], iv: &[u8], layers: usize) -> Result<(), EncodeError> {
    let mut copy = Piece::try_from(&*piece).map_err(|_| EncodeError::InvalidPiece(piece.len()))?;
    let mut feedback = iv.try_into().map_err(|_| EncodeError::InvalidIV(iv.len()))?;
    for _ in 0..layers {
        for block in copy.as_chunks_mut().0 {
            *block = root(&xor(*block, feedback)).ok_or(EncodeError::DataBiggerThanPrime)?;
            feedback = *block;
        }
    }
    piece.copy_from_slice(&copy);
    Ok(())
}

/// Undoes the steps of [`encode`], last first, with [`square`].
///
/// # Errors
/// As [`crate::decode`].
pub fn decode(piece: &mut [u8], iv: &[u8], layers: usize) -> Result<(), DecodeError> {
    let wrong_length = DecodeError::InvalidPiece(piece.len());
    let blocks = <&mut Piece>::try_from(piece).map_err(|_| wrong_length)?.as_chunks_mut().0;
    let iv = iv.try_into().map_err(|_| DecodeError::InvalidIV(iv.len()))?;
    for layer in (0..layers).rev() {
        for i in (0..BLOCKS).rev() {
            let feedback =
                if (layer, i) == (0, 0) { iv } else { blocks[(i + BLOCKS - 1) % BLOCKS] };
            blocks[i] = xor(square(&blocks[i]), feedback);
        }
    }
    Ok(())
}

/// The even square root of `x` mod p if it has one, else the odd square root of `-x`. `None` if
/// `x` is not below p.
pub fn root(x: &[u8; IV_SIZE]) -> Option<[u8; IV_SIZE]> {
    let x = from_bytes(x);
    if !is_below_p(x) {
        return None;
    }
    let mut r = ONE;
    for bit in (0..256).rev() {
        r = multiply(r, r);
        if EXPONENT[bit / 32] >> (bit % 32) & 1 == 1 {
            r = multiply(r, x);
        }
    }
    let (even, odd) = if is_odd(r) { (negate(r), r) } else { (r, negate(r)) };
    Some(to_bytes(if multiply(r, r) == x { even } else { odd }))
}

/// `y * y` mod p, negated if `y` is odd. It undoes [`root`], and takes any `y`.
pub fn square(y: &[u8; IV_SIZE]) -> [u8; IV_SIZE] {
    let y = from_bytes(y);
    let square = multiply(y, y);
    to_bytes(if is_odd(y) { negate(square) } else { square })
}

fn multiply(a: Number, b: Number) -> Number {
    let mut columns = [0u128; 8];
    for (i, a) in a.into_iter().enumerate() {
        for (j, b) in b.into_iter().enumerate() {
            // 2^256 is 189 mod p.
            let weight = if i + j < 8 { 1 } else { 189 };
            columns[(i + j) % 8] += u128::from(a) * u128::from(b) * weight;
        }
    }
    loop {
        let mut carry = 0;
        for column in &mut columns {
            carry += *column;
            *column = carry % (1 << 32);
            carry >>= 32;
        }
        if carry == 0 {
            break;
        }
        columns[0] += carry * 189;
    }
    let product = columns.map(|column| column as u32);
    if is_below_p(product) { product } else { subtract(product, P) }
}

fn negate(a: Number) -> Number {
    if a == ZERO { ZERO } else { subtract(P, a) }
}

fn subtract(a: Number, b: Number) -> Number {
    let mut carry = 0;
    core::array::from_fn(|i| {
        let digit = i64::from(a[i]) - i64::from(b[i]) + carry;
        carry = digit >> 32;
        digit as u32
    })
}

fn is_below_p(a: Number) -> bool {
    a.iter().rev().lt(P.iter().rev())
}

fn is_odd(a: Number) -> bool {
    a[0] % 2 == 1
}

fn xor(a: [u8; IV_SIZE], b: [u8; IV_SIZE]) -> [u8; IV_SIZE] {
    core::array::from_fn(|i| a[i] ^ b[i])
}

fn from_bytes(bytes: &[u8; IV_SIZE]) -> Number {
    core::array::from_fn(|i| u32::from_le_bytes(bytes.as_chunks().0[i]))
}

fn to_bytes(a: Number) -> [u8; IV_SIZE] {
    core::array::from_fn(|i| a[i / 4].to_le_bytes()[i % 4])
}
