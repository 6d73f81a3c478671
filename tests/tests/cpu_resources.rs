//! What `sloth-cpu` takes from its process. The allocator and rayon's global pool belong to the
//! whole process, so this file holds one test.

use std::alloc::System;

use libtest_mimic::{Arguments, Trial};
use sloth_cpu::Backend;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use workspace_tests::samples::Sample;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() {
    let trial = Trial::test("batches_use_the_callers_pool_and_no_memory_of_their_own", || {
        batches_use_the_callers_pool_and_no_memory_of_their_own();
        Ok(())
    });
    // A harness thread beside the test would add its own allocations to the count.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, vec![trial]).exit();
}

fn batches_use_the_callers_pool_and_no_memory_of_their_own() {
    let Sample { originals, ivs, encodings } = Sample::random(1, 1000, 1);
    let (backend, mut pieces) = (Backend::best(), originals.clone());

    let serial = Region::new(ALLOCATOR);
    backend.encode_serial(&mut pieces, &ivs, 1).unwrap();
    backend.verify_serial(&pieces, &originals, &ivs, 1).unwrap();
    backend.decode_serial(&mut pieces, &ivs, 1).unwrap();
    backend.replace_verified(&encodings, &mut pieces, &ivs, 1).unwrap();
    assert_eq!(serial.change().bytes_allocated, 0);

    // With one thread, rayon's own start-up is over by the time that the closure runs.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(|| {
        let pooled = Region::new(ALLOCATOR);
        sloth_cpu::decode_batch(&mut pieces, &ivs, 1).unwrap();
        sloth_cpu::encode_batch(&mut pieces, &ivs, 1).unwrap();
        sloth_cpu::verify_batch(&pieces, &originals, &ivs, 1).unwrap();
        assert_eq!(pooled.change().bytes_allocated, 0);
    });

    let global_pool = rayon::ThreadPoolBuilder::new().num_threads(1).build_global();
    assert!(global_pool.is_ok(), "a call started the global pool");
}
