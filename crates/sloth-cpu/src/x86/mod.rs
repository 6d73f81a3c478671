//! The x86-64 back ends, and what makes their instructions safe to run.
//!
//! The registers' types are private to this module. Code over them is reached only through the
//! entry points of a `back_end!`, which are handed out only on a CPU with their features.
#![allow(unsafe_code)]

#[macro_use]
mod register;
mod ifma;
mod ymm;
mod zmm;

use self::ifma::Ifma;
use self::ymm::Ymm;
use self::zmm::Zmm;
use crate::field::Field;
use crate::field::limb29::Limb29;
use crate::permutation;
use crate::piece::{Block, Piece};
use crate::routines::{Encoder, Routines};

/// Defines a function that returns the permutation compiled with the features, if this CPU has
/// them. The figures are described at [`Routines`].
macro_rules! back_end {
    (
        name: $name:ident,
        features: [$($feature:tt),*],
        field: $field:ty,
        lanes: $lanes:expr,
        microseconds_for_vectors: [$($vectors:literal => $microseconds:literal),*],
        decode_nanoseconds: $decode_nanoseconds:expr,
    ) => {
        pub(crate) fn $name() -> Option<&'static Routines> {
            $(#[target_feature(enable = $feature)])*
            fn encode<const N: usize>(
                pieces: &mut [Piece],
                ivs: &[Block],
                layers: usize,
            ) -> Result<(), usize> {
                permutation::encode::<$field, N>(pieces, ivs, layers)
            }

            $(#[target_feature(enable = $feature)])*
            fn decode(piece: &mut Piece, iv: &Block, layers: usize) {
                permutation::decode::<$field>(piece, iv, layers);
            }

            $(#[target_feature(enable = $feature)])*
            fn verify(
                encoding: &Piece,
                original: &Piece,
                iv: &Block,
                layers: usize,
                source: *const Piece,
            ) -> bool {
                permutation::verify::<$field>(encoding, original, iv, layers, source)
            }

            static ROUTINES: Routines = Routines {
                width: <$field>::LANES,
                lanes: $lanes,
                encoders: &[
                    $(Encoder { encode: encode::<$vectors>, microseconds: $microseconds }),*
                ],
                decode,
                verify,
                decode_nanoseconds: $decode_nanoseconds,
                #[cfg(test)]
                check_field: crate::field::conformance::check_field::<$field>,
            };
            cpufeatures::new!(cpu, $($feature),*);
            cpu::get().then_some(&ROUTINES)
        }
    };
}

back_end! {
    name: avx2,
    features: ["avx2"],
    field: Limb29<Ymm>,
    lanes: 8,
    microseconds_for_vectors: [1 => 555, 2 => 720, 3 => 1065],
    decode_nanoseconds: 530,
}

back_end! {
    name: avx512,
    features: ["avx512f"],
    field: Limb29<Zmm>,
    lanes: 16,
    microseconds_for_vectors: [1 => 500, 2 => 705, 3 => 1050],
    decode_nanoseconds: 270,
}

back_end! {
    name: ifma,
    features: ["avx512f", "avx512ifma", "avx512vbmi2"],
    field: Ifma,
    lanes: 24,
    microseconds_for_vectors: [1 => 345, 2 => 380, 3 => 525],
    decode_nanoseconds: 165,
}
