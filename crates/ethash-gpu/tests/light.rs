//! Epochs, targets and light hashing, with the published crate `ethash` as the oracle.

use ethash_gpu::Chain::{Ethereum, EthereumClassic};
use ethash_gpu::{Epoch, Error, LightCache, Rejection, Target, U256};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn parameters(epoch: Epoch) -> ([u8; 32], u64, u64) {
    (epoch.seed(), epoch.cache_size(), epoch.dataset_size())
}

fn expected(number: usize, seed_rounds: usize) -> ([u8; 32], u64, u64) {
    let (cache, dataset) = (ethash::get_cache_size(number), ethash::get_full_size(number));
    (ethash::get_seedhash(seed_rounds).0, cache as u64, dataset as u64)
}

#[test]
fn ethereum_epochs_match_the_oracle_at_both_ends() {
    for number in (0..2048).step_by(23).chain([384, 385, 2047]) {
        for block in [number * 30_000, number * 30_000 + 29_999] {
            let epoch = Epoch::of_block(Ethereum, block).unwrap();
            assert_eq!(epoch, Epoch::numbered(number).unwrap());
            assert_eq!(parameters(epoch), expected(number as usize, number as usize));
            assert_eq!(epoch.dataset_size() > 1 << 32, number >= 385);
        }
    }
}

#[test]
fn classic_epochs_double_at_the_fork() {
    for (block, number, seed_rounds) in [
        (6_000_000, 200, 200),
        (11_699_999, 389, 389),
        (11_700_000, 195, 390),
        (12_000_000, 200, 400),
        (12_030_000, 200, 400),
        (12_060_000, 201, 402),
    ] {
        let epoch = Epoch::of_block(EthereumClassic, block).unwrap();
        assert_eq!(epoch.number(), number as u64);
        assert_eq!(parameters(epoch), expected(number, seed_rounds), "block {block}");
    }
}

#[test]
fn limits_are_refused_from_the_first_value_past_them() {
    for (chain, last) in [(Ethereum, 61_439_999), (EthereumClassic, 122_879_999)] {
        assert_eq!(Epoch::of_block(chain, last).unwrap().number(), 2047);
        for block in [last + 1, u64::MAX] {
            assert!(matches!(Epoch::of_block(chain, block), Err(Error::BlockTooHigh { .. })));
        }
    }
    assert_eq!(Epoch::numbered(Epoch::LAST).unwrap().dataset_size(), ((1 << 31) - 1) * 128);
    assert!(matches!(Epoch::numbered(Epoch::LAST + 1), Err(Error::EpochTooHigh(_))));
    for (cache, dataset) in [(0, 128), (64, 0), (65, 128), (64, 64), (1 << 37, 128), (64, 1 << 38)]
    {
        assert!(matches!(Epoch::custom([0; 32], cache, dataset), Err(Error::InvalidSizes { .. })));
    }
}

#[test]
fn targets_are_exact_for_powers_of_two() {
    let target = |difficulty| Target::from_difficulty(difficulty).map(Target::to_be_bytes);
    assert!(matches!(target(U256::ZERO), Err(Error::ZeroDifficulty)));
    assert_eq!(target(U256::ONE).unwrap(), [0xff; 32]);
    assert_eq!(target(U256::MAX).unwrap(), U256::ONE.to_be_bytes());
    for power in 1..256u32 {
        assert_eq!(target(U256::ONE << power).unwrap(), (U256::ONE << (256 - power)).to_be_bytes());
    }
}

#[test]
fn a_hash_equal_to_the_target_passes() {
    let cache = LightCache::new(Epoch::custom([3; 32], 64 * 101, 128 * 997).unwrap()).unwrap();
    let seal = cache.hash(&[4; 32], 0);
    let verify = |nonce, digest, target| {
        cache.verify(&[4; 32], nonce, digest, Target::from_be_bytes(target))
    };
    let one_less = (U256::from_be_bytes(seal.hash) - 1).to_be_bytes();
    assert_eq!(verify(0, &seal.mix_digest, seal.hash), Ok(seal));
    assert_eq!(verify(0, &seal.mix_digest, one_less), Err(Rejection::AboveTarget));
    assert_eq!(verify(1, &seal.mix_digest, [0xff; 32]), Err(Rejection::WrongMixDigest));
    assert_eq!(verify(0, &[0; 32], [0xff; 32]), Err(Rejection::WrongMixDigest));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn other_targets_are_the_rounded_down_quotient(bytes: [u8; 32], shift in 0..250u32) {
        // An odd difficulty above 1 divides 2^256 and 2^256 - 1 equally often.
        let difficulty = U256::from_be_bytes(bytes) >> shift | 3;
        let target = Target::from_difficulty(difficulty).unwrap();
        prop_assert_eq!(target.to_be_bytes(), (U256::MAX / difficulty).to_be_bytes());
    }

    #[test]
    fn caches_items_and_hashes_match_the_oracle(
        seed: [u8; 32],
        header: [u8; 32],
        items in prop_oneof![1..4u64, 1..500u64],
        rows in prop_oneof![1..4u64, 1..1u64 << 31],
        index: u32,
        nonces in prop::collection::vec(prop_oneof![Just(0), Just(u64::MAX), any::<u64>()], 1..80),
    ) {
        let cache = LightCache::new(Epoch::custom(seed, items * 64, rows * 128).unwrap()).unwrap();
        let mut oracle = vec![0; items as usize * 64];
        ethash::make_cache(&mut oracle, seed.into());
        let words = cache.items().as_flattened().iter();
        prop_assert!(words.flat_map(|word| word.to_le_bytes()).eq(oracle.iter().copied()));
        let item = ethash::calc_dataset_item(&oracle, index as usize);
        prop_assert_eq!(cache.dataset_item(index), item.0);

        let seals = cache.hash_many(&header, &nonces);
        prop_assert!(seals.iter().map(|seal| seal.nonce).eq(nonces));
        for seal in seals {
            let (nonce, size) = (seal.nonce.to_be_bytes().into(), rows as usize * 128);
            let (mix, hash) = ethash::hashimoto_light(header.into(), nonce, size, &oracle);
            prop_assert_eq!((seal.mix_digest, seal.hash), (mix.0, hash.0));
            prop_assert_eq!(cache.hash(&header, seal.nonce), seal);
        }
    }
}
