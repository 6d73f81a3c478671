//! Entries that were damaged on disk.

use std::fs;

use cl_cache::Cache;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use workspace_tests::faults;

use crate::cl_support::{SOURCE, context};
use crate::{assert_builds, entry};

#[derive(Clone, Debug)]
enum Damage {
    Cut(Index),
    Flip(Index, u8),
    FlipInHeader(usize, u8),
    Extend(Vec<u8>),
    Empty,
    Swap,
}

pub(crate) fn damage_never_reaches_the_driver() {
    let (cache, context) = (Cache::default(), context());
    let (path, other) = (entry(&cache, &context, 1), fs::read(entry(&cache, &context, 2)).unwrap());
    let damage = prop_oneof![
        3 => any::<Index>().prop_map(Damage::Cut),
        3 => (any::<Index>(), 0..8_u8).prop_map(|(at, bit)| Damage::Flip(at, bit)),
        3 => (0..64_usize, 0..8_u8).prop_map(|(at, bit)| Damage::FlipInHeader(at, bit)),
        1 => prop::collection::vec(any::<u8>(), 1..9).prop_map(Damage::Extend),
        1 => Just(Damage::Empty),
        1 => Just(Damage::Swap),
    ];
    let config = Config { cases: 48, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let check = |damage| {
        let mut bytes = fs::read(&path).unwrap();
        let len = bytes.len();
        match damage {
            Damage::Cut(at) => bytes.truncate(at.index(len)),
            Damage::Flip(at, bit) => bytes[at.index(len)] ^= 1 << bit,
            Damage::FlipInHeader(at, bit) => bytes[at] ^= 1 << bit,
            Damage::Extend(tail) => bytes.extend(tail),
            Damage::Empty => bytes.clear(),
            Damage::Swap => bytes.clone_from(&other),
        }
        fs::write(&path, bytes).unwrap();
        faults::arm([]);
        assert_builds(&context, SOURCE, "-DSTEP=1", 1, "damaged");
        assert_eq!(faults::stats().calls_of("clCreateProgramWithBinary"), 0);
        assert_builds(&context, SOURCE, "-DSTEP=1", 1, "hit");
        Ok(())
    };
    runner.run(&damage, check).unwrap();
}
