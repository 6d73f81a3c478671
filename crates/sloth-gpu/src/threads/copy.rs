//! A copy that bypasses the cache.
#![allow(unsafe_code)]

/// Copies bytes that only a device will read. Its transfer is quicker from memory than from lines
/// that many cores hold, and the stores need not fetch what they overwrite.
#[cfg(target_arch = "x86_64")]
pub(super) fn past_cache(to: &mut [u8], from: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    // SAFETY: any bytes are a vector.
    let (head, vectors, tail) = unsafe { to.align_to_mut::<__m128i>() };
    let (from_head, from) = from.split_at(head.len());
    let (from, from_tail) = from.split_at(size_of_val(vectors));
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    // SAFETY: every x86-64 has SSE2. Each store is aligned, each load is of 16 valid bytes, and the
    // fence orders the stores before any other use of the memory.
    unsafe {
        for (to, from) in vectors.iter_mut().zip(from.as_chunks::<16>().0) {
            _mm_stream_si128(to, _mm_loadu_si128(from.as_ptr().cast()));
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn past_cache(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    #[test]
    fn copies_at_any_alignment() {
        let from: Vec<u8> = (1..=100).collect();
        for (start, len) in (0..20).flat_map(|start| (0..80).map(move |len| (start, len))) {
            let (mut to, mut expected) = (vec![0; 100], vec![0; 100]);
            super::past_cache(&mut to[start..][..len], &from[3..][..len]);
            expected[start..][..len].copy_from_slice(&from[3..][..len]);
            assert_eq!(to, expected);
        }
    }
}
