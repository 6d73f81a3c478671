//! Third-party Ethash vectors, read from the file that `ETHASH_VECTORS` names.

use std::collections::BTreeMap;
use std::process::ExitCode;

use ethash_gpu::{Chain, Epoch, LightCache, Rejection, Target, U256};
use rayon::prelude::*;
use serde_json::Value;
use sha3::{Digest, Keccak256};
use workspace_tests::harness::{self, Sandbox, Setup, Test};

const VARIABLE: &str = "ETHASH_VECTORS";
const DEVICES: &str = "TEST_DEVICES";

fn main() -> ExitCode {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let search = |name, pick: fn(&[Vector]) -> &Vector| {
        Test::sandboxed(name, Setup::test_devices().warm(), move |sandbox| {
            search_around(sandbox, pick(&real_blocks()));
        })
    };
    let on_gpu = |test: Test| test.only_if(is_set(DEVICES), "needs a 6 GB GPU in TEST_DEVICES");
    let tests = [
        Test::plain("every_vector_passes_on_the_cpu", every_vector),
        search("a_search_finds_an_early_block", |blocks| &blocks[0]),
        on_gpu(search("a_search_finds_a_block_past_4_gib", |blocks| {
            blocks.iter().rfind(|block| block.epoch().dataset_size() > 1 << 32).unwrap()
        })),
        on_gpu(search("a_search_finds_a_classic_block", |blocks| {
            blocks.iter().find(|block| block.fields["chain"] == "etc").unwrap()
        })),
    ];
    harness::run(tests.map(|test| test.only_if(is_set(VARIABLE), "ETHASH_VECTORS is not set")))
}

struct Vector {
    kind: String,
    fields: Value,
}

fn load() -> Vec<Vector> {
    let file = std::fs::read(std::env::var_os(VARIABLE).unwrap()).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let groups = file["groups"].as_object().unwrap().values();
    let vectors = groups.flat_map(|group| {
        let kind = group["kind"].as_str().unwrap();
        let vectors = group["vectors"].as_array().unwrap().iter().cloned();
        vectors.map(|fields| Vector { kind: kind.into(), fields })
    });
    vectors.collect()
}

impl Vector {
    fn get(&self, key: &str) -> Option<&Value> {
        self.fields.get(key).or(self.fields["derived"].get(key))
    }

    fn number(&self, key: &str) -> u64 {
        self.get(key).and_then(Value::as_u64).expect(key)
    }

    fn hex(&self, key: &str) -> &str {
        self.get(key).and_then(Value::as_str).expect(key).trim_start_matches("0x")
    }

    fn bytes<const N: usize>(&self, key: &str) -> [u8; N] {
        hex::decode(self.hex(key)).unwrap().try_into().unwrap()
    }

    fn nonce(&self) -> u64 {
        match self.fields["nonce_decimal"].as_str() {
            Some(decimal) => decimal.parse().unwrap(),
            None => u64::from_str_radix(self.hex("nonce"), 16).unwrap(),
        }
    }

    fn epoch(&self) -> Epoch {
        let chain =
            if self.fields["chain"] == "etc" { Chain::EthereumClassic } else { Chain::Ethereum };
        match self.fields["block_number"].as_u64() {
            Some(block) => Epoch::of_block(chain, block).unwrap(),
            None => Epoch::numbered(self.number("epoch")).unwrap(),
        }
    }

    fn check_sizes(&self, epoch: &Epoch) {
        assert_eq!(epoch.number(), self.number("epoch"));
        assert_eq!(epoch.cache_size(), self.number("cache_size"));
        assert_eq!(epoch.dataset_size(), self.number("dataset_size"));
    }

    fn check_fork_rule(&self) {
        let number = |block| Epoch::of_block(Chain::EthereumClassic, block).unwrap().number();
        let fork = self.number("fork_block_mainnet");
        assert_eq!(number(fork - 1), (fork - 1) / self.number("old_epoch_length"));
        assert_eq!(number(fork), fork / self.number("new_epoch_length"));
    }

    fn check_block(&self, cache: &LightCache) {
        self.check_sizes(cache.epoch());
        assert_eq!(cache.epoch().seed(), self.bytes("seed"));
        let (header, digest) = (self.bytes("header_hash"), self.bytes("mix_digest"));
        let verify = |target| cache.verify(&header, self.nonce(), &digest, target);
        let hash = self.bytes("final_hash");
        assert_eq!(verify(Target::from_be_bytes(hash)).map(|seal| seal.hash), Ok(hash));
        let one_less = (U256::from_be_bytes(hash) - 1).to_be_bytes();
        assert_eq!(verify(Target::from_be_bytes(one_less)), Err(Rejection::AboveTarget));
        if let Some(difficulty) = self.fields["difficulty"].as_str() {
            let difficulty = U256::from_str_prefixed(difficulty).unwrap();
            verify(Target::from_difficulty(difficulty).unwrap()).unwrap();
        }
    }

    fn check_with(&self, cache: &LightCache) {
        match self.kind.as_str() {
            "block" => self.check_block(cache),
            "cache_hash" => {
                let bytes: &[u8] = bytemuck::cast_slice(cache.items());
                assert_eq!(Keccak256::digest(bytes)[..], self.bytes::<32>("cache_keccak256"));
            }
            "items" => {
                let first = 2 * u32::try_from(self.number("index128")).unwrap();
                assert_eq!(cache.dataset_item(first), self.bytes("item0"));
                assert_eq!(cache.dataset_item(first + 1), self.bytes("item1"));
            }
            unknown => panic!("no check for vectors of the kind {unknown}"),
        }
    }
}

fn every_vector() {
    let vectors = load();
    let mut by_cache = BTreeMap::<_, Vec<&Vector>>::new();
    for vector in &vectors {
        match vector.kind.as_str() {
            "sizes" => vector.check_sizes(&vector.epoch()),
            "seed" => assert_eq!(vector.epoch().seed(), vector.bytes("seed")),
            "rule" => vector.check_fork_rule(),
            _ => {
                let epoch = vector.epoch();
                by_cache.entry((epoch.cache_size(), epoch.seed())).or_default().push(vector);
            }
        }
    }
    assert!(!by_cache.is_empty(), "the file holds no hashes");
    // Largest first, so that the threads end together.
    by_cache.values().rev().par_bridge().for_each(|vectors| {
        let cache = LightCache::new(vectors[0].epoch()).unwrap();
        vectors.iter().for_each(|vector| vector.check_with(&cache));
    });
}

fn real_blocks() -> Vec<Vector> {
    let mut blocks = load();
    blocks.retain(|vector| vector.kind == "block" && vector.fields["chain"] != "synthetic");
    blocks.sort_by_key(|block| block.number("block_number"));
    blocks
}

/// Runs the command over 200,000 nonces, of which only the recorded one should be a solution.
fn search_around(sandbox: &Sandbox, block: &Vector) {
    let arguments = format!(
        "search --json --chain {} --block {} --header {} --difficulty {} --start {} --count 200000",
        block.fields["chain"].as_str().unwrap(),
        block.number("block_number"),
        block.hex("header_hash"),
        // Below that of every block whose source gives none.
        block.fields["difficulty"].as_str().unwrap_or("0x10000000000"),
        block.nonce().wrapping_sub(123_456),
    );
    let devices = std::env::var(DEVICES).ok().filter(|list| !list.is_empty());
    let mut command = sandbox.command(harness::binary("ethash-gpu", "ethash"));
    command.args(arguments.split(' ')).args(["--devices", devices.as_deref().unwrap_or("0")]);
    let answer: Value = serde_json::from_str(&sandbox.succeed(&mut command)).unwrap();
    let expected = serde_json::json!([{
        "nonce": format!("{:#018x}", block.nonce()),
        "mix_digest": format!("0x{}", block.hex("mix_digest")),
        "hash": format!("0x{}", block.hex("final_hash")),
    }]);
    assert_eq!(answer["solutions"], expected);
}
