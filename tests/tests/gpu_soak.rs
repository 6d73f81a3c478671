//! Calls and streams of random sizes and layers from several threads, for as many gigabytes as
//! `SOAK_GB` says. Run it in a release build, with `TEST_DEVICES=auto`.

mod gpu_support;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use sloth_cpu::{Backend, PIECE_SIZE};
use sloth_gpu::OpenClEncoder;
use workspace_tests::harness::{self, Setup, Test};
use workspace_tests::samples::random_bytes;

const THREADS: u64 = 4;
const LARGEST_CALL: usize = 1 << 16;

fn main() -> ExitCode {
    let gigabytes = std::env::var("SOAK_GB").ok();
    let setup = Setup::test_devices().env("SOAK_GB", gigabytes.clone().unwrap_or_default());
    let setup = setup.timeout(Duration::from_secs(24 * 3600));
    harness::run([Test::isolated("no_piece_is_wrong_and_memory_stays_flat", setup, soak)
        .only_if(gigabytes.is_some(), "set SOAK_GB to run it")])
}

fn soak() {
    let gigabytes: u64 = std::env::var("SOAK_GB").unwrap().parse().expect("a whole number");
    let encoder = OpenClEncoder::builder().devices(harness::selection()).build().unwrap();
    encoder.wait_for_devices();
    let originals = random_bytes(1, LARGEST_CALL * PIECE_SIZE);
    let mut buffers = vec![originals.clone(); THREADS as usize];
    let (bytes, calls) = (AtomicU64::new(0), AtomicU64::new(0));

    let start = Instant::now();
    let resident: Vec<u64> = (1..=5)
        .map(|fifths| {
            std::thread::scope(|scope| {
                for buffer in &mut buffers {
                    scope.spawn(|| {
                        while bytes.load(Relaxed) < fifths * gigabytes * 200_000_000 {
                            let seed = calls.fetch_add(1, Relaxed);
                            bytes.fetch_add(call(&encoder, &originals, buffer, seed), Relaxed);
                        }
                    });
                }
            });
            let resident = resident_mebibytes();
            println!(
                "{:.1?}: {bytes:?} bytes in {calls:?} calls and streams; {resident} MiB resident",
                start.elapsed()
            );
            resident
        })
        .collect();

    let report = encoder.report();
    println!("{report:#?}");
    for worker in report.workers {
        assert!(worker.dropped.is_none() && worker.pieces > 0);
        assert!(worker.last_fault.is_none());
    }
    assert!(resident[4] < resident[1] + 64);
}

/// Makes one call or stream, checks it apart from the encoder, and returns its bytes.
fn call(encoder: &OpenClEncoder, originals: &[u8], buffer: &mut [u8], seed: u64) -> u64 {
    use rayon::prelude::*;
    let mut rng = fastrand::Rng::with_seed(seed);
    let largest = LARGEST_CALL >> rng.choice([0, 0, 4, 8]).unwrap();
    let count = rng.usize(1..=largest);
    let layers = if rng.u8(..8) == 0 { rng.usize(2..=6) } else { 1 };
    let originals = &originals[..count * PIECE_SIZE];
    let pieces = &mut buffer[..originals.len()];
    let ivs = random_bytes(rng.u64(..), count * 32);
    if rng.bool() {
        let most = rng.choice([100, 3000, 4096, 4096]).unwrap();
        gpu_support::stream(encoder, originals, &ivs, layers, most, pieces).unwrap();
    } else {
        let parts = pieces.par_chunks_mut(1 << 20).zip(originals.par_chunks(1 << 20));
        parts.for_each(|(to, from)| to.copy_from_slice(from));
        encoder.encode(pieces, &ivs, layers).unwrap();
    }
    Backend::best().verify_batch(pieces, originals, &ivs, layers).unwrap();
    originals.len() as u64
}

fn resident_mebibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
