//! What the calls take from their process. Rayon's global pool belongs to the whole process, so
//! this file holds one test.

pub mod samples;

use std::sync::{Arc, Barrier};

use allocation_counter::measure;
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE};

use crate::samples::Sample;

#[test]
fn calls_need_neither_memory_nor_the_global_pool() {
    let sample = Sample::random(1, 1000, 1);
    serial_and_small_calls_allocate_nothing(&sample);
    calls_inside_a_pool_allocate_nothing(&sample);
    let global_pool = rayon::ThreadPoolBuilder::new().num_threads(3).build_global();
    assert!(global_pool.is_ok(), "a call started the global pool");
    calls_neither_wait_for_a_busy_pool_nor_fill_its_queue(&sample);
}

fn serial_and_small_calls_allocate_nothing(Sample { originals, ivs, encodings }: &Sample) {
    let (backend, mut pieces) = (Backend::best(), originals.clone());
    let allocations = measure(|| {
        backend.encode_serial(&mut pieces, ivs, 1).unwrap();
        backend.verify_serial(&pieces, originals, ivs, 1).unwrap();
        backend.decode_serial(&mut pieces, ivs, 1).unwrap();
        backend.replace_verified(encodings, &mut pieces, ivs, 1).unwrap();

        let (few, ivs) = (&mut pieces[..100 * PIECE_SIZE], &ivs[..100 * IV_SIZE]);
        backend.verify_batch(few, &originals[..few.len()], ivs, 1).unwrap();
        backend.decode_batch(few, ivs, 1).unwrap();
        backend.encode_batch(&mut few[..PIECE_SIZE], &ivs[..IV_SIZE], 1).unwrap();
    });
    assert_eq!(allocations.count_total, 0);
}

fn calls_inside_a_pool_allocate_nothing(sample: &Sample) {
    let mut pieces = sample.originals.clone();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let allocations = pool.install(|| measure(|| round_trip(sample, &mut pieces)));
    assert_eq!(allocations.count_total, 0);
}

/// A call that waited for the pool would never return.
fn calls_neither_wait_for_a_busy_pool_nor_fill_its_queue(sample: &Sample) {
    let barrier = Arc::new(Barrier::new(rayon::current_num_threads() + 1));
    let for_pool = Arc::clone(&barrier);
    rayon::spawn_broadcast(move |_| {
        for_pool.wait();
        for_pool.wait();
    });
    barrier.wait();
    let mut pieces = sample.originals.clone();
    let first = measure(|| round_trip(sample, &mut pieces));
    let second = measure(|| round_trip(sample, &mut pieces));
    barrier.wait();
    assert!((1..PIECE_SIZE as u64).contains(&first.bytes_total), "{first:?}");
    assert_eq!(second.bytes_current, 0);
}

fn round_trip(Sample { originals, ivs, encodings }: &Sample, pieces: &mut [u8]) {
    sloth_cpu::encode_batch(pieces, ivs, 1).unwrap();
    assert!(pieces == encodings);
    sloth_cpu::verify_batch(pieces, originals, ivs, 1).unwrap();
    sloth_cpu::decode_batch(pieces, ivs, 1).unwrap();
    assert!(pieces == originals);
}
