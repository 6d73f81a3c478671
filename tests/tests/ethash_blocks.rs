//! Real Ethereum blocks, read from the folder that `ETHASH_BLOCKS` names.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use ethash_gpu::Header;
use serde_json::{Value, json};
use sha3::{Digest, Keccak256};
use workspace_tests::harness::{self, Test};

const VARIABLE: &str = "ETHASH_BLOCKS";
/// Two blocks from before London, and one from after it in two forms.
const MINED: [&str; 4] = ["47218.json", "1755634.json", "14764013.rlp", "14764013.hex"];
const GENESIS: &str = "0.json";
const AFTER_MERGE: &str = "15537394.hex";

fn main() -> ExitCode {
    let is_set = std::env::var_os(VARIABLE).is_some_and(|value| !value.is_empty());
    let tests = [
        Test::plain("real_blocks_verify", real_blocks),
        Test::plain("a_change_to_any_byte_of_a_header_is_noticed", changed_bytes),
        Test::plain("an_ethereum_block_under_etc_gets_a_hint", wrong_chain),
        Test::plain("a_search_from_a_real_header_finds_its_nonce", search),
    ];
    harness::run(tests.map(|test| test.only_if(is_set, "ETHASH_BLOCKS is not set")))
}

fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(VARIABLE).unwrap()).join(name)
}

fn ethash(line: &str, files: &[PathBuf], status: i32) -> Value {
    let mut command = Command::new(harness::binary("ethash-gpu", "ethash"));
    let output = command.args(line.split(' ')).arg("--json").args(files).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The JSON files state their hashes, which the command checks.
fn real_blocks() {
    let files: Vec<_> = MINED.into_iter().chain([GENESIS, AFTER_MERGE]).map(path).collect();
    let report = ethash("verify", &files, 0);
    let counts = ["valid_blocks", "genesis_blocks", "blocks_after_merge"].map(|key| &report[key]);
    assert_eq!(counts, [4, 1, 1]);

    let rlp = fs::read(path("14764013.rlp")).unwrap();
    assert_eq!(Header::from_rlp(&rlp).unwrap().hash()[..], Keccak256::digest(&rlp)[..]);
}

fn changed_bytes() {
    let rlp = fs::read(path("14764013.rlp")).unwrap();
    let changed = (0..rlp.len()).map(|at| {
        let mut copy = rlp.clone();
        copy[at] ^= 1;
        copy
    });
    let readable: Vec<_> = changed.filter(|copy| Header::from_rlp(copy).is_ok()).collect();
    assert!(readable.len() > 500);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, readable.concat()).unwrap();
    assert_eq!(ethash("verify", &[file.path().into()], 1)["invalid_blocks"], readable.len());
}

fn wrong_chain() {
    let report = ethash("verify --chain etc", &["14764013.rlp", AFTER_MERGE].map(path), 1);
    for failure in [0, 1].map(|n| &report["failures"][n]) {
        assert!(failure["hint"].as_str().unwrap().contains("use --chain eth"), "{failure}");
    }
}

fn search() {
    let file = path("47218.json");
    let reply: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let [nonce, mix_digest] = ["nonce", "mixHash"].map(|key| &reply["result"][key]);
    let start = u64::from_str_radix(&nonce.as_str().unwrap()[2..], 16).unwrap() - 500;
    let found = ethash(&format!("search --devices cpu --first --start {start}"), &[file], 0);
    let solution = &found["solutions"][0];
    assert_eq!([&solution["nonce"], &solution["mix_digest"]], [nonce, mix_digest]);
    assert_eq!(found["outcome"], json!("found"));
}
