//! A block header, its RLP and its two hashes.

use alloy_rlp::{Decodable, Encodable};
use ethnum::U256;
use sha3::{Digest, Keccak256};

use super::error::{BlockError, MAX_HEADER_SIZE};

/// A block header of Ethereum or Ethereum Classic. The fields are in the order of its RLP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// `parentHash`.
    pub parent_hash: [u8; 32],
    /// `sha3Uncles`.
    pub uncles_hash: [u8; 32],
    /// `miner`.
    pub miner: [u8; 20],
    /// `stateRoot`.
    pub state_root: [u8; 32],
    /// `transactionsRoot`.
    pub transactions_root: [u8; 32],
    /// `receiptsRoot`.
    pub receipts_root: [u8; 32],
    /// `logsBloom`.
    pub logs_bloom: [u8; 256],
    /// `difficulty`, which is 0 after the merge.
    pub difficulty: U256,
    /// `number`.
    pub number: u64,
    /// `gasLimit`.
    pub gas_limit: u64,
    /// `gasUsed`.
    pub gas_used: u64,
    /// `timestamp`.
    pub timestamp: u64,
    /// `extraData`.
    pub extra_data: Vec<u8>,
    /// `mixHash`.
    pub mix_digest: [u8; 32],
    /// `nonce`.
    pub nonce: u64,
    /// `baseFeePerGas`, from London on.
    pub base_fee: Option<U256>,
    /// The RLP of the fields that follow the base fee, from Shanghai on.
    pub later_fields: Vec<u8>,
}

/// A header, with what its source says about it. A block's body is not kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The header.
    pub header: Header,
    /// The `hash` that its JSON states, which should be [`Header::hash`].
    pub stated_hash: Option<[u8; 32]>,
    /// Whether its JSON lacks the nonce or the mix digest. The header then has zeros for them.
    pub is_pending: bool,
}

impl From<Header> for Block {
    fn from(header: Header) -> Self {
        Self { header, stated_hash: None, is_pending: false }
    }
}

/// All zeros, from before London.
impl Default for Header {
    fn default() -> Self {
        Self {
            parent_hash: [0; 32],
            uncles_hash: [0; 32],
            miner: [0; 20],
            state_root: [0; 32],
            transactions_root: [0; 32],
            receipts_root: [0; 32],
            logs_bloom: [0; 256],
            difficulty: U256::ZERO,
            number: 0,
            gas_limit: 0,
            gas_used: 0,
            timestamp: 0,
            extra_data: Vec::new(),
            mix_digest: [0; 32],
            nonce: 0,
            base_fee: None,
            later_fields: Vec::new(),
        }
    }
}

impl Header {
    /// Reads the RLP of one header of up to 4 KiB, or of one whole block. Only canonical RLP is
    /// accepted, so [`hash`](Self::hash) is that of the very bytes.
    pub fn from_rlp(rlp: &[u8]) -> Result<Self, BlockError> {
        let mut input = Fields(rlp);
        let mut list = match input.list() {
            Err(alloy_rlp::Error::InputTooShort) => return Err(BlockError::Cut),
            list => list.map_err(bad("list"))?,
        };
        if !input.0.is_empty() {
            return Err(BlockError::malformed("more bytes follow the RLP of the block"));
        }
        let is_whole_block = list.0.first().is_some_and(|&byte| byte >= alloy_rlp::EMPTY_LIST_CODE);
        if !is_whole_block {
            return Self::from_fields(list);
        }
        let header = Self::from_fields(list.list().map_err(bad("header"))?)?;
        list.list().map_err(bad("transactions"))?;
        list.list().map_err(bad("uncles"))?;
        list.rest()?;
        Ok(header)
    }

    fn from_fields(mut fields: Fields<'_>) -> Result<Self, BlockError> {
        check_size(fields.0.len())?;
        Ok(Self {
            parent_hash: fields.next("parentHash")?,
            uncles_hash: fields.next("sha3Uncles")?,
            miner: fields.next("miner")?,
            state_root: fields.next("stateRoot")?,
            transactions_root: fields.next("transactionsRoot")?,
            receipts_root: fields.next("receiptsRoot")?,
            logs_bloom: fields.next("logsBloom")?,
            difficulty: fields.next::<Integer>("difficulty")?.0,
            number: fields.next("number")?,
            gas_limit: fields.next("gasLimit")?,
            gas_used: fields.next("gasUsed")?,
            timestamp: fields.next("timestamp")?,
            extra_data: fields.next::<alloy_rlp::Bytes>("extraData")?.into(),
            mix_digest: fields.next("mixHash")?,
            nonce: u64::from_be_bytes(fields.next("nonce")?),
            base_fee: match fields.0 {
                [] => None,
                _ => Some(fields.next::<Integer>("baseFeePerGas")?.0),
            },
            later_fields: fields.rest()?.to_vec(),
        })
    }

    /// The header's RLP.
    pub fn to_rlp(&self) -> Vec<u8> {
        self.encode(&[&self.mix_digest, &self.nonce.to_be_bytes()])
    }

    /// The block's hash: Keccak-256 of the header's RLP.
    pub fn hash(&self) -> [u8; 32] {
        Keccak256::digest(self.to_rlp()).into()
    }

    /// What Ethash hashes with the nonce: Keccak-256 of the RLP without the mix digest and nonce.
    pub fn seal_hash(&self) -> [u8; 32] {
        Keccak256::digest(self.encode(&[])).into()
    }

    fn encode(&self, seal: &[&dyn Encodable]) -> Vec<u8> {
        let unsealed: [&dyn Encodable; 13] = [
            &self.parent_hash,
            &self.uncles_hash,
            &self.miner,
            &self.state_root,
            &self.transactions_root,
            &self.receipts_root,
            &self.logs_bloom,
            &Integer(self.difficulty),
            &self.number,
            &self.gas_limit,
            &self.gas_used,
            &self.timestamp,
            &self.extra_data.as_slice(),
        ];
        let mut payload = Vec::with_capacity(1024);
        for field in unsealed.iter().chain(seal) {
            field.encode(&mut payload);
        }
        if let Some(fee) = self.base_fee {
            Integer(fee).encode(&mut payload);
        }
        payload.extend(&self.later_fields);

        let prefix = alloy_rlp::Header { list: true, payload_length: payload.len() };
        let mut rlp = Vec::with_capacity(prefix.length_with_payload());
        prefix.encode(&mut rlp);
        rlp.extend(payload);
        rlp
    }
}

/// Refuses a header whose fields take this many bytes of RLP.
fn check_size(payload_length: usize) -> Result<(), BlockError> {
    if payload_length + alloy_rlp::length_of_length(payload_length) > MAX_HEADER_SIZE {
        return Err(BlockError::HeaderTooLarge);
    }
    Ok(())
}

/// The items of an RLP list that are still to be read.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn next<T: Decodable>(&mut self, name: &str) -> Result<T, BlockError> {
        if self.0.is_empty() {
            return Err(BlockError::malformed(format!("the header ends before its {name}")));
        }
        T::decode(&mut self.0).map_err(bad(name))
    }

    fn list(&mut self) -> alloy_rlp::Result<Self> {
        alloy_rlp::Header::decode_bytes(&mut self.0, true).map(Self)
    }

    /// The remaining items, unread but for their lengths.
    fn rest(self) -> Result<&'a [u8], BlockError> {
        let mut rest = self.0;
        while !rest.is_empty() {
            let prefix = alloy_rlp::Header::decode(&mut rest).map_err(bad("last fields"))?;
            rest = &rest[prefix.payload_length..];
        }
        Ok(self.0)
    }
}

fn bad(name: &str) -> impl Fn(alloy_rlp::Error) -> BlockError {
    move |error| BlockError::malformed(format!("bad RLP in the block's {name}: {error}"))
}

/// In RLP: big-endian bytes without leading zeros.
pub(super) struct Integer(pub(super) U256);

impl Encodable for Integer {
    fn encode(&self, out: &mut dyn alloy_rlp::BufMut) {
        self.0.to_be_bytes()[self.0.leading_zeros() as usize / 8..].encode(out);
    }
}

impl Decodable for Integer {
    fn decode(rlp: &mut &[u8]) -> alloy_rlp::Result<Self> {
        match alloy_rlp::Header::decode_bytes(rlp, false)? {
            [0, ..] => Err(alloy_rlp::Error::LeadingZero),
            bytes if bytes.len() > 32 => Err(alloy_rlp::Error::Overflow),
            bytes => {
                let mut padded = [0; 32];
                padded[32 - bytes.len()..].copy_from_slice(bytes);
                Ok(Self(U256::from_be_bytes(padded)))
            }
        }
    }
}
