//! `ethash verify FILE` on the 30,000 headers of one epoch, beside `LightCache::verify` one by one.
//!
//! `cargo bench -p ethash-gpu --bench verify [-- EPOCH]`

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use ethash_gpu::{Epoch, Header, LightCache, Target};
use rayon::prelude::*;

const HEADERS: u64 = 30_000;
const ONE_BY_ONE: usize = 1000;

fn one_by_one_rate(cache: &LightCache, headers: &[Header]) -> Result<f64> {
    let started = Instant::now();
    for header in headers {
        let target = Target::from_difficulty(header.difficulty)?;
        cache.verify(&header.seal_hash(), header.nonce, &header.mix_digest, target)?;
    }
    Ok(headers.len() as f64 / started.elapsed().as_secs_f64())
}

/// Times the whole process, which builds its own light cache.
fn command_rate(file: &Path, threads: usize) -> Result<f64> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ethash"));
    command.arg("verify").arg(file).args(["--threads", &threads.to_string()]);
    let started = Instant::now();
    let output = command.output()?;
    let seconds = started.elapsed().as_secs_f64();
    let expected = format!("{HEADERS} blocks: {HEADERS} valid\n");
    ensure!(output.stdout == expected.as_bytes(), "{output:?}");
    Ok(HEADERS as f64 / seconds)
}

fn main() -> Result<()> {
    // Cargo passes flags of its own, such as `--bench`.
    let epoch = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(400);
    let cache = LightCache::new(Epoch::numbered(epoch)?)?;
    // Epoch 0 starts with the genesis block, which needs no hash.
    let numbers = (0..HEADERS).into_par_iter().map(|offset| (epoch * HEADERS + offset).max(1));
    let headers: Vec<_> = numbers.map(|number| support::mine(&cache, number, 1)).collect();

    let json: String =
        headers.iter().map(|header| format!("{}\n", support::reply(header))).collect();
    let rlp: Vec<u8> = headers.iter().flat_map(Header::to_rlp).collect();

    let baseline = one_by_one_rate(&cache, &headers[..ONE_BY_ONE])?;
    println!("epoch {epoch}: one by one, {baseline:.0} headers a second");
    for (name, bytes) in [("headers.rlp", rlp), ("headers.json", json.into_bytes())] {
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::write(&file, bytes)?;
        for threads in [1, rayon::current_num_threads()] {
            let rate = command_rate(&file, threads)?;
            let ratio = rate / threads as f64 / baseline;
            println!(
                "  {name:<13} --threads {threads:<3}{rate:>8.0} a second, {ratio:.1}x on each core"
            );
        }
    }
    Ok(())
}
