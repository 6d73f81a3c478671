//! Blocks as a node's JSON-RPC gives them.

use ethnum::U256;
use serde::{Deserialize, Deserializer};
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::error::{BlockError, MAX_HEADER_SIZE};
use super::header::{Block, Header, Integer};

/// The most characters of the input that a message repeats.
const QUOTED_LENGTH: usize = 200;

/// `None` if it is missing or `null`.
type Member<'a> = Option<&'a RawValue>;

/// The members of a reply or of a block. Others, such as the transactions, are skipped.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Object<'a> {
    /// A `null` here is `Some`.
    #[serde(default, deserialize_with = "present")]
    result: Member<'a>,
    error: Member<'a>,

    hash: Member<'a>,
    parent_hash: Member<'a>,
    sha3_uncles: Member<'a>,
    miner: Member<'a>,
    state_root: Member<'a>,
    transactions_root: Member<'a>,
    receipts_root: Member<'a>,
    logs_bloom: Member<'a>,
    difficulty: Member<'a>,
    number: Member<'a>,
    gas_limit: Member<'a>,
    gas_used: Member<'a>,
    timestamp: Member<'a>,
    extra_data: Member<'a>,
    mix_hash: Member<'a>,
    nonce: Member<'a>,
    base_fee_per_gas: Member<'a>,
    withdrawals_root: Member<'a>,
    blob_gas_used: Member<'a>,
    excess_blob_gas: Member<'a>,
    parent_beacon_block_root: Member<'a>,
    requests_hash: Member<'a>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Member<'de>, D::Error> {
    <&RawValue>::deserialize(deserializer).map(Some)
}

impl Block {
    /// Reads a block object, a string with a block's or header's RLP in hex, or a JSON-RPC reply
    /// whose result is either. So it takes the replies to `eth_getBlockByNumber`,
    /// `eth_getUncleByBlockNumberAndIndex` and `debug_getRawHeader`.
    pub fn from_json(json: &str) -> Result<Self, BlockError> {
        Self::from_json_value(serde_json::from_str(json).map_err(convert_error)?)
    }

    pub(super) fn from_json_value(value: &RawValue) -> Result<Self, BlockError> {
        if !value.get().starts_with('{') {
            return from_result(value);
        }
        match parse_object(value)? {
            Object { error: Some(error), .. } => Err(node_error(error)),
            Object { result: Some(result), .. } => from_result(result),
            block => block.to_block(),
        }
    }
}

fn from_result(result: &RawValue) -> Result<Block, BlockError> {
    match result.get() {
        "null" => Err(BlockError::Null),
        text if text.starts_with('{') => parse_object(result)?.to_block(),
        text => match data(result) {
            Ok(rlp) if rlp.first().is_some_and(|&byte| byte >= alloy_rlp::EMPTY_LIST_CODE) => {
                Header::from_rlp(&rlp).map(Block::from)
            }
            _ => Err(BlockError::malformed(format!("expected a block, and found {}", quote(text)))),
        },
    }
}

fn parse_object(value: &RawValue) -> Result<Object<'_>, BlockError> {
    serde_json::from_str(value.get()).map_err(convert_error)
}

fn node_error(error: &RawValue) -> BlockError {
    #[derive(Deserialize)]
    struct Standard {
        code: i64,
        message: String,
    }
    BlockError::NodeError(match serde_json::from_str(error.get()) {
        Ok(Standard { code, message }) => format!("{} (code {code})", quote(&message)),
        Err(_) => quote(error.get()),
    })
}

impl Object<'_> {
    fn to_block(&self) -> Result<Block, BlockError> {
        let mix_digest = optional("mixHash", self.mix_hash, bytes)?;
        let header = Header {
            parent_hash: required("parentHash", self.parent_hash, bytes)?,
            uncles_hash: required("sha3Uncles", self.sha3_uncles, bytes)?,
            miner: required("miner", self.miner, bytes)?,
            state_root: required("stateRoot", self.state_root, bytes)?,
            transactions_root: required("transactionsRoot", self.transactions_root, bytes)?,
            receipts_root: required("receiptsRoot", self.receipts_root, bytes)?,
            logs_bloom: required("logsBloom", self.logs_bloom, bytes)?,
            difficulty: required("difficulty", self.difficulty, quantity)?,
            number: required("number", self.number, quantity)?,
            gas_limit: required("gasLimit", self.gas_limit, quantity)?,
            gas_used: required("gasUsed", self.gas_used, quantity)?,
            timestamp: required("timestamp", self.timestamp, quantity)?,
            extra_data: required("extraData", self.extra_data, data)?,
            mix_digest: mix_digest.unwrap_or_default(),
            nonce: optional("nonce", self.nonce, quantity)?.unwrap_or_default(),
            base_fee: optional("baseFeePerGas", self.base_fee_per_gas, quantity)?,
            later_fields: self.later_fields()?,
        };
        if header.base_fee.is_none() && !header.later_fields.is_empty() {
            return Err(missing("baseFeePerGas"));
        }
        if header.to_rlp().len() > MAX_HEADER_SIZE {
            return Err(BlockError::HeaderTooLarge);
        }
        let stated_hash = optional("hash", self.hash, bytes)?;
        Ok(Block { header, stated_hash, is_pending: self.nonce.is_none() || mix_digest.is_none() })
    }

    /// Those of Shanghai, Cancun and Prague, as RLP.
    fn later_fields(&self) -> Result<Vec<u8>, BlockError> {
        let hash = |value: &RawValue| bytes::<32>(value).map(alloy_rlp::encode);
        let integer = |value: &RawValue| quantity(value).map(Integer).map(alloy_rlp::encode);
        let fields = [
            optional("withdrawalsRoot", self.withdrawals_root, hash)?,
            optional("blobGasUsed", self.blob_gas_used, integer)?,
            optional("excessBlobGas", self.excess_blob_gas, integer)?,
            optional("parentBeaconBlockRoot", self.parent_beacon_block_root, hash)?,
            optional("requestsHash", self.requests_hash, hash)?,
        ];
        Ok(fields.into_iter().flatten().flatten().collect())
    }
}

fn optional<T>(
    name: &str,
    member: Member<'_>,
    parse: fn(&RawValue) -> Result<T, String>,
) -> Result<Option<T>, BlockError> {
    let Some(value) = member else { return Ok(None) };
    parse(value).map(Some).map_err(|problem| {
        BlockError::malformed(format!("the block's {name} {problem}: {}", quote(value.get())))
    })
}

fn required<T>(
    name: &str,
    member: Member<'_>,
    parse: fn(&RawValue) -> Result<T, String>,
) -> Result<T, BlockError> {
    optional(name, member, parse)?.ok_or_else(|| missing(name))
}

fn missing(name: &str) -> BlockError {
    BlockError::malformed(format!("the block has no {name}"))
}

fn strip_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// A string of hex digits, two for each byte, with or without `0x`.
fn data(value: &RawValue) -> Result<Vec<u8>, String> {
    let text: String = serde_json::from_str(value.get()).map_err(|_| "is not a string")?;
    const_hex::decode(text).map_err(|_| "is not whole bytes in hex".into())
}

fn bytes<const N: usize>(value: &RawValue) -> Result<[u8; N], String> {
    data(value)?.try_into().map_err(|found: Vec<u8>| format!("has {} bytes, not {N}", found.len()))
}

/// A string of hex digits after `0x`, or a JSON integer. A string without `0x` is refused, since
/// some client libraries write decimal there and others hex.
fn quantity<T: TryFrom<U256>>(value: &RawValue) -> Result<T, String> {
    let string = serde_json::from_str::<String>(value.get());
    let (digits, radix) = match &string {
        Ok(text) => (strip_hex_prefix(text).unwrap_or_default(), 16),
        Err(_) => (value.get(), 10),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err("is not a whole number in hex after 0x".into());
    }
    let number = U256::from_str_radix(digits, radix).ok().and_then(|wide| wide.try_into().ok());
    number.ok_or_else(|| format!("does not fit in {} bits", 8 * size_of::<T>()))
}

fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_LENGTH) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// Drops the parser's line and column, which count from the start of one value.
pub(super) fn convert_error(error: serde_json::Error) -> BlockError {
    match error.classify() {
        Category::Io => BlockError::Io(error.into()),
        Category::Eof => BlockError::Cut,
        Category::Syntax | Category::Data => {
            let text = error.to_string();
            let problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem);
            // The parser says this of a comma before `}` too.
            let problem = problem.replace("key must be a string", "trailing comma or unquoted key");
            BlockError::malformed(format!("bad JSON: {problem}"))
        }
    }
}
