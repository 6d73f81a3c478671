//! Words for the ways in which a valid proof of work can look invalid.

use ethash_gpu::{Chain, Header};

/// The first Ethereum block with a base fee.
const LONDON: u64 = 12_965_000;

/// For a proof that was found valid on `chain`.
pub(super) fn valid_on(chain: Chain) -> String {
    match chain {
        Chain::Ethereum => "it is valid on Ethereum: use --chain eth".into(),
        Chain::EthereumClassic => "it is valid on Ethereum Classic: use --chain etc".into(),
    }
}

pub(super) const OTHER_EPOCHS: &str = "its hash does meet the target, so it may be from a network \
    with other epochs than those of --chain eth and --chain etc, such as Mordor";

pub(super) fn zero_difficulty(chain: Chain) -> String {
    match chain.merge_block() {
        Some(merge) => format!(
            "Ethereum's merge came at block {merge}; a network that merged earlier has no proof \
             of work here"
        ),
        None => "Ethereum Classic has had no merge; for Ethereum's blocks use --chain eth".into(),
    }
}

/// For a header that misses its target, or whose stated hash is not its own.
pub(super) fn wrong_fields(header: &Header, stated_hash: Option<[u8; 32]>) -> &'static str {
    let before_london = Header { base_fee: None, later_fields: Vec::new(), ..header.clone() };
    let has_own_hash = stated_hash == Some(header.hash());
    let has_wrong_hash = stated_hash.is_some() && !has_own_hash;
    if has_wrong_hash && stated_hash == Some(before_london.hash()) {
        "the hash is right without baseFeePerGas and later fields, so the node added them"
    } else if !has_wrong_hash && header.mix_digest == [0; 32] {
        "its mix digest is zero, as in a block that is not mined yet or is from a network with \
         proof of authority"
    } else if has_own_hash {
        "the header is whole, so it is forged or from a network that does not use Ethash"
    } else if header.base_fee.is_none() && header.number >= LONDON {
        "a field was changed or left out; an Ethereum block of this number has a baseFeePerGas"
    } else {
        "a field was changed or left out, or the network has other fields than Ethereum"
    }
}
