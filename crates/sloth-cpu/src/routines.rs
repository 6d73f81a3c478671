//! The permutation as compiled for one field.

use crate::field::portable::Portable;
use crate::permutation::{decode, encode, verify};
use crate::piece::{Block, Piece};

type Encode = unsafe fn(&mut [Piece], &[Block], usize) -> Result<(), usize>;

/// The functions are unsafe on a CPU that lacks their instructions, so routines are handed out only
/// after those were detected.
///
/// Times are for one layer on Zen 5. They guide how a batch is divided, and need only be roughly
/// right for other CPUs.
pub(crate) struct Routines {
    /// Pieces in a vector.
    pub(crate) width: usize,
    /// The fewest pieces that one thread encodes at about its full rate.
    pub(crate) lanes: usize,
    /// For one vector, two side by side, and so on.
    pub(crate) encoders: &'static [Encoder],
    pub(crate) decode: unsafe fn(&mut Piece, &Block, usize),
    pub(crate) verify: unsafe fn(&Piece, &Piece, &Block, usize, *const Piece) -> bool,
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    pub(crate) decode_nanoseconds: usize,
    #[cfg(test)]
    pub(crate) check_field: fn(),
}

/// [`encode`] for one field and number of vectors.
pub(crate) struct Encoder {
    pub(crate) encode: Encode,
    pub(crate) microseconds: u64,
}

const PORTABLE_ENCODERS: &[Encoder] = &[
    Encoder { encode: encode::<Portable, 1>, microseconds: 215 },
    // Two elements of nine limbs overflow the registers, and are slower than one at a time.
    #[cfg(not(target_family = "wasm"))]
    Encoder { encode: encode::<Portable, 2>, microseconds: 300 },
];

pub(crate) static PORTABLE: Routines = Routines {
    width: 1,
    lanes: PORTABLE_ENCODERS.len(),
    encoders: PORTABLE_ENCODERS,
    decode: decode::<Portable>,
    verify: verify::<Portable>,
    decode_nanoseconds: 840,
    #[cfg(test)]
    check_field: crate::field::conformance::check_field::<Portable>,
};
