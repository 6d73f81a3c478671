//! Wraps vector registers and their intrinsics.

/// Calls intrinsics that the enclosing back end's features cover.
macro_rules! simd {
    ($call:expr) => {
        // SAFETY: reached only under the back end's entry points; see the `x86` module.
        unsafe { $call }
    };
}

/// Wraps a vector of 64-bit lanes, given its intrinsics for `+`, `&`, `|` and `^`.
macro_rules! register {
    ($name:ident($vector:ty): $add:ident, $and:ident, $or:ident, $xor:ident) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name(pub(super) $vector);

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

/// Defines `vpmuludq`, the products of the lanes' low 32 bits, for one size of vector.
///
/// LLVM models its intrinsic as a masked 64-bit product. Across a loop it drops masks that it can
/// prove needless, and then pays for the wide product with three multiplications.
macro_rules! vpmuludq {
    ($vector:ty, $class:ident, $feature:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn vpmuludq(a: $vector, b: $vector) -> $vector {
            let product;
            // SAFETY: the feature has this instruction, which touches only its operands.
            unsafe {
                core::arch::asm!(
                    "vpmuludq {}, {}, {}",
                    lateout($class) product,
                    in($class) a,
                    in($class) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            product
        }
    };
}
