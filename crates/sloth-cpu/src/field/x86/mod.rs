//! The x86-64 fields, and what makes their instructions safe to run.
//!
//! A field's types are private to its module. Code over them is reached only through that
//! module's `back_end!` entry points, which `detect` hands out only on a CPU with their features.
#![allow(unsafe_code)]

/// Defines `detect`, and the permutation compiled with the features. See `Routines` for the rest.
macro_rules! back_end {
    (
        features: [$($feature:tt),*],
        field: $field:ty,
        vectors: [$($vectors:literal),*],
        lanes: $lanes:expr,
    ) => {
        pub(crate) fn detect() -> Option<&'static $crate::backend::Routines> {
            use $crate::{Block, Piece, permutation};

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

            static ROUTINES: $crate::backend::Routines = $crate::backend::Routines {
                width: <$field>::LANES,
                lanes: $lanes,
                encode: &[$(encode::<$vectors>),*],
                decode,
                verify,
            };
            cpufeatures::new!(cpu, $($feature),*);
            cpu::get().then_some(&ROUTINES)
        }
    };
}

/// Calls intrinsics that the enclosing back end's features cover.
macro_rules! simd {
    ($call:expr) => {
        // SAFETY: reached only under the back end's entry points; see the module's description.
        unsafe { $call }
    };
}

/// Wraps a vector of 64-bit lanes, given its intrinsics for `+`, `&`, `|` and `^`.
macro_rules! register {
    ($name:ident($vector:ty): $add:ident, $and:ident, $or:ident, $xor:ident) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($vector);

        // SAFETY: a vector of integers has no padding, and any bits are valid.
        unsafe impl bytemuck::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $name {}

        register!($name, Add::add, $add);
        register!($name, BitAnd::bitand, $and);
        register!($name, BitOr::bitor, $or);
        register!($name, BitXor::bitxor, $xor);
    };
    ($name:ident, $operator:ident::$method:ident, $intrinsic:ident) => {
        impl core::ops::$operator for $name {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(simd!($intrinsic(self.0, other.0)))
            }
        }
    };
}

pub(crate) mod avx2;
pub(crate) mod ifma;
