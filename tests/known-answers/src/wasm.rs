//! The entry point as a WebAssembly module. Linking it proves that `sloth-cpu` stands alone: `std`
//! would bring a second panic handler, and `alloc` would lack its allocator.

/// Returns if every answer is right, and traps otherwise.
#[allow(unsafe_code)]
// SAFETY: the module exports no other symbol of this name.
#[unsafe(no_mangle)]
extern "C" fn check_known_answers() {
    crate::check_backend(sloth_cpu::Backend::best());
    crate::check_rare_carries(sloth_cpu::Backend::best());
    crate::check_ivs();
}

#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
