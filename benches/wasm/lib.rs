//! Both encoders as one WebAssembly module, without their `std` features, as a chain's runtime has
//! them. `cargo xtask bench` builds it outside the workspace, because the baseline needs clang.

use std::cell::RefCell;

use sloth_cpu::{IV_SIZE, PIECE_SIZE};

thread_local! {
    /// The pieces, and then their IVs.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Makes the buffer, and returns its address.
#[unsafe(no_mangle)]
extern "C" fn allocate(bytes: usize) -> *mut u8 {
    BUFFER.set(vec![0; bytes]);
    BUFFER.with_borrow_mut(Vec::as_mut_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn our_encode() {
    for_each_piece(|piece, iv| sloth_cpu::encode(piece, iv, 1).unwrap());
}

#[unsafe(no_mangle)]
extern "C" fn our_decode() {
    for_each_piece(|piece, iv| sloth_cpu::decode(piece, iv, 1).unwrap());
}

#[unsafe(no_mangle)]
extern "C" fn their_encode() {
    for_each_piece(|piece, iv| sloth256_189::cpu::encode(piece, iv, 1).unwrap());
}

#[unsafe(no_mangle)]
extern "C" fn their_decode() {
    for_each_piece(|piece, iv| sloth256_189::cpu::decode(piece, iv, 1).unwrap());
}

fn for_each_piece(call: impl Fn(&mut [u8], &[u8])) {
    BUFFER.with_borrow_mut(|buffer| {
        let count = buffer.len() / (PIECE_SIZE + IV_SIZE);
        let (pieces, ivs) = buffer.split_at_mut(count * PIECE_SIZE);
        for (piece, iv) in pieces.chunks_mut(PIECE_SIZE).zip(ivs.chunks(IV_SIZE)) {
            call(piece, iv);
        }
    });
}
