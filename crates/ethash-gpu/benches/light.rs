//! Light verification beside the published crate `ethash`, on one core.
//!
//! `cargo bench -p ethash-gpu --bench light [-- EPOCH...]`

use std::hint::black_box;
use std::time::Instant;

use ethash_gpu::{Epoch, Error, LightCache, Target};

const ROUNDS: u64 = 21;
/// A sample reads 128 MiB of cache items, so that it does not run on what the last one left in
/// the CPU's caches. No nonce is verified twice in a row, for the same reason.
const NONCES_PER_SAMPLE: u64 = 64;
const HEADER: [u8; 32] = [0x5a; 32];

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (black_box(work()), started.elapsed().as_secs_f64())
}

fn report(what: &str, ours: f64, theirs: f64) {
    let (ours, theirs) = (ours * 1e3, theirs * 1e3);
    println!("  {what:<16}{ours:>10.3} ms{theirs:>10.3} ms{:>7.1}x", theirs / ours);
}

fn compare(epoch: Epoch) -> Result<(), Error> {
    let (ours, our_build) = timed(|| LightCache::new(epoch));
    let ours = ours?;
    let mut theirs = vec![0; epoch.cache_size() as usize];
    let ((), their_build) = timed(|| ethash::make_cache(&mut theirs, epoch.seed().into()));
    let (target, dataset_size) = (Target::from_difficulty(1u8)?, epoch.dataset_size() as usize);

    let mut samples = [const { Vec::new() }; 3];
    for round in 0..ROUNDS {
        let nonces: Vec<u64> = (round * NONCES_PER_SAMPLE..).take(NONCES_PER_SAMPLE as _).collect();
        let (seals, many) = timed(|| ours.hash_many(&HEADER, &nonces));
        let ((), published) = timed(|| {
            for seal in &seals {
                let nonce = seal.nonce.to_be_bytes().into();
                let (mix, hash) =
                    ethash::hashimoto_light(HEADER.into(), nonce, dataset_size, &theirs);
                assert!(mix.0 == seal.mix_digest && target.is_met_by(&hash.0));
            }
        });
        let ((), verify) = timed(|| {
            for seal in &seals {
                assert_eq!(ours.verify(&HEADER, seal.nonce, &seal.mix_digest, target), Ok(*seal));
            }
        });
        for (samples, seconds) in samples.iter_mut().zip([verify, many, published]) {
            samples.push(seconds / NONCES_PER_SAMPLE as f64);
        }
    }
    let [verify, many, published] = samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    });

    println!("epoch {:<12}{:>13}{:>13}", epoch.number(), "ethash-gpu", "ethash");
    report("light cache", our_build, their_build);
    report("verify", verify, published);
    report("hash_many, each", many, published);
    Ok(())
}

fn main() -> Result<(), Error> {
    // Cargo passes flags of its own, such as `--bench`.
    let named: Vec<u64> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let epochs = if named.is_empty() { vec![0, 400] } else { named };
    epochs.into_iter().try_for_each(|number| compare(Epoch::numbered(number)?))
}
