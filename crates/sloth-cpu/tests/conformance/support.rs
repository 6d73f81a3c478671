//! What the tests share.

use sloth_cpu::{Backend, IV_SIZE};

use crate::samples::Sample;

/// Runs a check on each back end that this CPU has. A failure's output ends with the one at fault.
pub(crate) fn on_each_back_end(check: impl Fn(Backend)) {
    for backend in Backend::available() {
        println!("on {backend}");
        check(backend);
    }
}

pub(crate) fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

/// Requires the sample's bytes from encoding and from decoding, on the current pool.
pub(crate) fn round_trip(backend: Backend, sample: &Sample, layers: usize) {
    let Sample { originals, ivs, encodings } = sample;
    let context = format!("{} pieces, {layers} layers", ivs.len() / IV_SIZE);
    let mut pieces = originals.clone();
    backend.encode_batch(&mut pieces, ivs, layers).unwrap();
    assert!(pieces == *encodings, "encoding {context}");
    backend.verify_batch(&pieces, originals, ivs, layers).unwrap();
    backend.decode_batch(&mut pieces, ivs, layers).unwrap();
    assert!(pieces == *originals, "decoding {context}");
}
