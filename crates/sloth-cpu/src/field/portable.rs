//! The field that needs no particular instructions.

/// WebAssembly has neither a 128-bit product nor a carry flag, and 29-bit limbs need neither.
#[cfg(target_family = "wasm")]
pub(crate) type Portable = super::limb29::Limb29<u64>;

#[cfg(not(target_family = "wasm"))]
pub(crate) type Portable = super::limb64::Limb64;
