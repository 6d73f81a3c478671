//! Made-up headers, and their JSON.

use ethash_gpu::{Header, LightCache, Target};
use serde_json::{Value, json};

/// A header whose fields depend on its number, sealed with the lowest nonce that is a solution.
pub(crate) fn mine(cache: &LightCache, number: u64, difficulty: u64) -> Header {
    let mut header = Header {
        number,
        difficulty: difficulty.into(),
        gas_limit: 8_000_000,
        timestamp: 1_500_000_000 + 13 * number,
        extra_data: b"made up".to_vec(),
        ..Header::default()
    };
    let mut random = fastrand::Rng::with_seed(number);
    for field in [&mut header.parent_hash[..], &mut header.state_root, &mut header.logs_bloom] {
        random.fill(field);
    }
    let (seal_hash, target) = (header.seal_hash(), Target::from_difficulty(difficulty).unwrap());
    let mut seals = (0..u64::MAX).map(|nonce| cache.hash(&seal_hash, nonce));
    let seal = seals.find(|seal| target.is_met_by(&seal.hash)).unwrap();
    Header { nonce: seal.nonce, mix_digest: seal.mix_digest, ..header }
}

/// What a node answers to `eth_getBlockByNumber`. Fields after the base fee are left out.
pub(crate) fn reply(header: &Header) -> Value {
    let data = |bytes: &[u8]| format!("0x{}", hex::encode(bytes));
    let mut block = json!({
        "hash": data(&header.hash()),
        "parentHash": data(&header.parent_hash),
        "sha3Uncles": data(&header.uncles_hash),
        "miner": data(&header.miner),
        "stateRoot": data(&header.state_root),
        "transactionsRoot": data(&header.transactions_root),
        "receiptsRoot": data(&header.receipts_root),
        "logsBloom": data(&header.logs_bloom),
        "difficulty": format!("{:#x}", header.difficulty),
        "number": format!("{:#x}", header.number),
        "gasLimit": format!("{:#x}", header.gas_limit),
        "gasUsed": format!("{:#x}", header.gas_used),
        "timestamp": format!("{:#x}", header.timestamp),
        "extraData": data(&header.extra_data),
        "mixHash": data(&header.mix_digest),
        "nonce": data(&header.nonce.to_be_bytes()),
        "transactions": [{ "hash": data(&[7; 32]), "nonce": "0x9", "input": "}]\"{" }],
        "uncles": [],
    });
    if let Some(fee) = header.base_fee {
        block["baseFeePerGas"] = format!("{fee:#x}").into();
    }
    json!({ "jsonrpc": "2.0", "id": 1, "result": block })
}
