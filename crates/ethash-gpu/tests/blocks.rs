//! Reading blocks, and verifying many headers.

mod support;

use std::io::{self, Read};
use std::num::NonZeroUsize;

use ethash_gpu::Chain::{Ethereum, EthereumClassic};
use ethash_gpu::{
    Block, BlockError, BlockReader, Chain, Epoch, Header, LightCache, Place, ReadError, Rejection,
    U256, Verdict, Verifier,
};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use support::{mine, reply};

const MIB: u64 = 1 << 20;

/// Gives at most so many bytes a call, as a pipe may.
struct ShortReads<'a>(&'a [u8], usize);

impl Read for ShortReads<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = out.len().min(self.1);
        self.0.read(&mut out[..count])
    }
}

fn read(input: impl Read) -> Result<Vec<Header>, ReadError> {
    BlockReader::new(input).map(|block| Ok(block?.1.header)).collect()
}

fn list(payload: &[u8]) -> Vec<u8> {
    let mut rlp = Vec::new();
    alloy_rlp::Header { list: true, payload_length: payload.len() }.encode(&mut rlp);
    [&rlp, payload].concat()
}

/// With one typed transaction, and itself as an uncle.
fn whole_block(header: &Header) -> Vec<u8> {
    let transactions = list(&alloy_rlp::encode([2_u8; 100]));
    list(&[header.to_rlp(), transactions, list(&header.to_rlp())].concat())
}

/// Each way to write the headers. No form ends in white space.
fn forms(headers: &[Header]) -> Vec<Vec<u8>> {
    let join = |each: &dyn Fn(&Header) -> String, between| {
        headers.iter().map(each).collect::<Vec<_>>().join(between)
    };
    let hex = |header: &Header| format!("0x{}", hex::encode(header.to_rlp()));
    let bare = |header: &Header| reply(header)["result"].take();
    let blocks: Vec<u8> = headers.iter().flat_map(whole_block).collect();
    let texts = [
        join(&hex, "\r\n"),
        Vec::from_iter(blocks.chunks(30).map(hex::encode_upper)).join("\n"),
        join(&|header| reply(header).to_string(), "\n"),
        join(&|header| format!("{:#}", bare(header)), ""),
        join(&|header| json!({ "result": hex(header) }).to_string(), "\n"),
        Value::from_iter(headers.iter().map(reply)).to_string(),
        format!(" [] {:#}", Value::from_iter(headers.iter().map(bare))),
    ];
    let binary = [headers.iter().flat_map(Header::to_rlp).collect(), blocks];
    binary.into_iter().chain(texts.map(String::into_bytes)).collect()
}

fn any_header() -> impl Strategy<Value = Header> {
    let small = || (any::<u64>(), 0..=64u32).prop_map(|(n, shift)| n.unbounded_shr(shift));
    let wide = || {
        let shifted = |(bytes, shift)| U256::from_be_bytes(bytes).checked_shr(shift);
        (any::<[u8; 32]>(), 0..=256u32).prop_map(move |pair| shifted(pair).unwrap_or_default())
    };
    let extra = prop::collection::vec(any::<u8>(), 0..70);
    let numbers = [small(), small(), small(), small(), small()];
    (any::<[[u8; 32]; 6]>(), numbers, wide(), prop::option::of(wide()), extra).prop_map(
        |(
            hashes,
            [number, gas_limit, gas_used, timestamp, nonce],
            difficulty,
            base_fee,
            extra_data,
        )| {
            Header {
                parent_hash: hashes[0],
                uncles_hash: hashes[1],
                miner: [hashes[0][0]; 20],
                state_root: hashes[2],
                transactions_root: hashes[3],
                receipts_root: hashes[4],
                logs_bloom: [hashes[0][1]; 256],
                difficulty,
                number,
                gas_limit,
                gas_used,
                timestamp,
                extra_data,
                mix_digest: hashes[5],
                nonce,
                base_fee,
                later_fields: Vec::new(),
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_form_gives_the_headers_however_it_arrives(
        headers in prop::collection::vec(any_header(), 1..4),
        step in prop_oneof![1..10usize, 1..5000usize],
    ) {
        for form in forms(&headers) {
            prop_assert_eq!(&read(ShortReads(&form, step)).unwrap(), &headers);
        }
    }

    #[test]
    fn a_cut_anywhere_is_named(header in any_header(), at: Index) {
        for form in forms(&[header]) {
            let cause = read(&form[..5 + at.index(form.len() - 5)]).unwrap_err().cause;
            prop_assert!(matches!(cause, BlockError::Cut), "{}", cause);
        }
    }

    #[test]
    fn damage_gives_the_same_answer_however_it_arrives(header in any_header(), at: Index, byte: u8) {
        for mut form in forms(&[header]) {
            *at.get_mut(&mut form) = byte;
            let answer = |step| read(ShortReads(&form, step)).map_err(|error| error.to_string());
            prop_assert_eq!(answer(1), answer(usize::MAX));
        }
    }

    #[test]
    fn no_other_rlp_gives_the_same_header(
        header in any_header(),
        changes in prop::collection::vec((prop_oneof![0..40usize, 445..500usize], any::<u8>()), 1..3),
    ) {
        let mut rlp = header.to_rlp();
        for (at, byte) in changes {
            let at = at % rlp.len();
            rlp[at] = byte;
        }
        if let Ok(found) = Header::from_rlp(&rlp) {
            prop_assert_eq!(found.to_rlp(), rlp);
        }
    }
}

#[test]
fn bad_input_is_named_with_its_place() {
    let good = reply(&Header::default()).to_string();
    let with = |name: &str, value: Value| {
        let mut reply = reply(&Header::default());
        reply["result"][name] = value;
        reply.to_string()
    };
    let hex = hex::encode(Header::default().to_rlp());
    for (input, message) in [
        ("", "line 1: the input is empty"),
        (" \n[ ]\n", "line 3: the input is empty"),
        ("<html>", "line 1: expected a block in JSON or RLP, and found '<'"),
        (&format!("{good}\n{{\"a\":\n 1 2}}"), "line 3, column 4: bad JSON: expected `,` or `}`"),
        (&format!("[\n{good},\n]"), "line 3: bad JSON: trailing comma"),
        (r#"{"id":1,}"#, "line 1, column 9: bad JSON: trailing comma"),
        (&format!("[{good}\n{good}]"), "line 2: expected ',' or ']'"),
        (&format!("{good}\nnull"), "line 2: the node replied null"),
        (r#"{"id":1,"result":null}"#, "line 1: the node replied null"),
        (
            r#" [{"result":null,"error":{"code":-32005,"message":"too many requests"}}]"#,
            "line 1, column 3: the node replied with an error: too many requests (code -32005)",
        ),
        (r#"{"error":"no key"}"#, "line 1: the node replied with an error: \"no key\""),
        (r#"{"result":"0x1b4"}"#, "line 1: expected a block, and found \"0x1b4\""),
        (r#"{"nonce":"0x1","nonce":"0x2"}"#, "line 1: bad JSON: duplicate field `nonce`"),
        (&with("miner", Value::Null), "line 1: the block has no miner"),
        (&with("miner", "0x00".into()), "line 1: the block's miner has 1 bytes, not 20"),
        (&with("gasUsed", "21000".into()), "line 1: the block's gasUsed is not a whole number in"),
        (&with("number", "0x10000000000000000".into()), "line 1: the block's number does not fit"),
        (&with("extraData", "00".repeat(4000).into()), "line 1: the header is larger"),
        (&format!("0x{}\n0x{hex}", &hex[..100]), "line 1: the input is cut short"),
        (&format!("{hex}\n0xf902g"), "line 2, column 7: expected a hex digit, and found 'g'"),
        (&format!("0x{}", "11".repeat(32)), "line 1: no header or block in RLP begins with 0x11"),
    ] {
        let error = read(input.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(message), "{input}: {error}");
    }
    let rlp = Header::default().to_rlp();
    let error = read(&[&rlp[..], &list(&rlp[3..69])].concat()[..]).unwrap_err();
    assert_eq!(error.to_string(), format!("byte {}: the header ends before its miner", rlp.len()));
}

#[test]
fn sizes_are_refused_from_the_first_byte_past_their_limits() {
    let header_of = |size: usize| {
        let mut header = Header { extra_data: vec![0; 1000], ..Header::default() };
        header.extra_data.resize(1000 + size - header.to_rlp().len(), 0);
        header
    };
    for form in forms(&[header_of(4096)]) {
        read(&form[..]).unwrap();
    }
    for form in forms(&[header_of(4097)]) {
        assert!(matches!(read(&form[..]).unwrap_err().cause, BlockError::HeaderTooLarge));
    }

    let block_of = |size: u64| [&[0xfb][..], &(size as u32 - 5).to_be_bytes()].concat();
    let cause = |input: &mut dyn Read| read(input).unwrap_err().cause;
    assert!(matches!(cause(&mut &block_of(64 * MIB)[..]), BlockError::Cut));
    assert!(matches!(cause(&mut &block_of(64 * MIB + 1)[..]), BlockError::BlockTooLarge));
    for (start, endless) in [(r#"{"a":""#, b'a'), (r#"{"a":"#, b'[')] {
        let cause = cause(&mut start.as_bytes().chain(io::repeat(endless)));
        assert!(matches!(cause, BlockError::BlockTooLarge), "{cause}");
    }
}

#[test]
fn an_endless_array_gives_its_blocks_as_they_come() {
    struct Endless(Vec<u8>, usize);
    impl Read for Endless {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            let count = (&self.0[self.1..]).read(out)?;
            self.1 = (self.1 + count) % self.0.len();
            Ok(count)
        }
    }
    let element = format!("{},\n", reply(&Header::default())).into_bytes();
    let mut blocks = BlockReader::new(b"[\n".chain(Endless(element, 0)));
    assert_eq!(blocks.nth(999).unwrap().unwrap().0, Place::Text { line: 1001, column: 1 });
}

#[test]
fn fields_after_london_count_in_the_hash() {
    let mut block = reply(&Header { base_fee: Some(U256::ONE), ..Header::default() });
    let later = [
        ("withdrawalsRoot", "01".repeat(32)),
        ("blobGasUsed", "020000".into()),
        ("excessBlobGas", "0".into()),
        ("parentBeaconBlockRoot", "02".repeat(32)),
        ("requestsHash", "03".repeat(32)),
    ];
    for (name, digits) in &later {
        block["result"][name] = format!("0x{digits}").into();
    }
    let header = Block::from_json(&block.to_string()).unwrap().header;
    let end = format!("01a0{}8302000080a0{}a0{}", later[0].1, later[3].1, later[4].1);
    assert!(hex::encode(header.to_rlp()).ends_with(&end));
    assert_eq!(Header::from_rlp(&header.to_rlp()).unwrap(), header);
}

fn cache(chain: Chain, block: u64) -> LightCache {
    LightCache::new(Epoch::of_block(chain, block).unwrap()).unwrap()
}

fn verifier(chain: Chain, threads: usize, caches: usize) -> Verifier {
    let [threads, caches] = [threads, caches].map(|count| NonZeroUsize::new(count).unwrap());
    Verifier::builder(chain).threads(threads).max_caches(caches).build().unwrap()
}

fn cached(verifier: &Verifier) -> Vec<u64> {
    verifier.cached_epochs().iter().map(Epoch::number).collect()
}

#[test]
fn verdicts_keep_the_order_of_headers_from_more_epochs_than_caches() {
    let mut cases = Vec::new();
    for (first, count) in [(29_850, 150), (30_000, 3), (89_999, 1)] {
        let cache = cache(Ethereum, first);
        for number in first..first + count {
            let mut header = mine(&cache, number, 1);
            let mut verdict = Verdict::Valid;
            if number % 7 == 0 {
                header.gas_used += 1;
                verdict = Verdict::Invalid(Rejection::WrongMixDigest);
            }
            cases.push((header, verdict));
        }
    }
    fastrand::Rng::with_seed(8).shuffle(&mut cases);
    let (headers, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (threads, caches) in [(1, 1), (3, 2)] {
        let mut verifier = verifier(Ethereum, threads, caches);
        assert_eq!(verifier.verify(&headers).unwrap(), expected);
        assert_eq!(cached(&verifier).len(), caches);
    }
}

#[test]
fn the_next_cache_is_built_ahead_only_along_the_chain() {
    let cache = cache(Ethereum, 1);
    let mut verifier = verifier(Ethereum, 2, 2);
    for (number, epochs) in [(5, &[0][..]), (9, &[0]), (10, &[0, 1])] {
        assert_eq!(verifier.verify(&[mine(&cache, number, 3)]).unwrap(), [Verdict::Valid]);
        assert_eq!(cached(&verifier), epochs);
    }
}

#[test]
fn headers_with_no_work_in_them_need_no_cache() {
    let above = Verdict::Invalid(Rejection::AboveTarget);
    for (chain, number, difficulty, verdict) in [
        (Ethereum, 0, 1 << 34, Verdict::Genesis),
        (Ethereum, 15_537_393, 0, Verdict::ZeroDifficulty),
        (Ethereum, 15_537_394, 0, Verdict::AfterMerge),
        (EthereumClassic, 15_537_394, 0, Verdict::ZeroDifficulty),
        (Ethereum, 15_537_394, u64::MAX, above),
        (Ethereum, u64::MAX, 1, Verdict::PastLastBlock),
    ] {
        let mut verifier = verifier(chain, 1, 1);
        let header = Header { number, difficulty: difficulty.into(), ..Header::default() };
        assert_eq!(verifier.verify(&[header]).unwrap(), [verdict]);
        assert!(cached(&verifier).is_empty());
    }
}

#[test]
fn a_proof_of_the_other_chain_is_told_from_a_forgery() {
    let classic = mine(&cache(EthereumClassic, 11_700_000), 11_700_000, 1);
    let headers = [Header { nonce: 1, ..classic.clone() }, classic];
    let wrong = Verdict::Invalid(Rejection::WrongMixDigest);
    let verdicts = |chain| verifier(chain, 2, 2).verify(&headers).unwrap();
    assert_eq!(verdicts(EthereumClassic), [wrong, Verdict::Valid]);
    assert_eq!(verdicts(Ethereum), [wrong, Verdict::OtherChain(EthereumClassic)]);
}
