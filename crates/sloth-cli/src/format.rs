//! Version 1 of the plot format: a run of groups, each a header page and up to 256 pieces.
//!
//! `docs/plot-format.md` in the repository is the specification.

use sloth_cpu::{IV_SIZE, PIECE_SIZE};
use twox_hash::XxHash3_64;

/// The format version that is written, and the only one that is read.
pub const VERSION: u32 = 1;
/// The most layers that a plot may have. It bounds the time that a hostile header can cost.
pub const MAX_LAYERS: u32 = 4096;
/// Pieces in every group but the last.
pub(crate) const GROUP_PIECES: usize = 256;

/// Input bytes in every group but the last, which holds fewer.
pub(crate) const GROUP_BYTES: usize = GROUP_PIECES * PIECE_SIZE;
pub(crate) type Page = [u8; PIECE_SIZE];

const MAGIC: [u8; 8] = *b"\x89SLOTH\r\n";
const VERSION_AT: usize = 8;
const LAYERS_AT: usize = 12;
const BASE_IV_AT: usize = 16;
const FIRST_INDEX_AT: usize = 48;
const NUMBER_AT: usize = 56;
const PREVIOUS_AT: usize = 64;
const LENGTH_AT: usize = 72;
const PIECE_CHECKSUMS_AT: usize = 128;
const CHECKSUM_AT: usize = PIECE_SIZE - 8;

/// What, with the input, fixes every byte of a plot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    /// From 1 to [`MAX_LAYERS`].
    pub layers: u32,
    /// Each piece's IV is this with the piece's index mixed in.
    pub base_iv: [u8; IV_SIZE],
    /// The index of the plot's first piece.
    pub first_index: u64,
}

/// Why a page is not a group header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HeaderError {
    /// The page does not start with the magic bytes.
    #[error("is not a Sloth plot (a headerless plot needs --raw and its key)")]
    Magic,
    /// The file ends inside the page.
    #[error("is cut short inside its header")]
    Cut,
    /// The page claims another version.
    #[error("claims format version {0}, and this program reads version {VERSION}")]
    Version(u32),
    /// The page fails its checksum.
    #[error("has a damaged header")]
    Checksum,
    /// The page claims a layer count that is out of range.
    #[error("claims {0} layers, and the limit is 1 to {MAX_LAYERS}")]
    Layers(u32),
    /// The page passes its checksum, but no writer produces it.
    #[error("has a header with impossible values")]
    Invalid,
}

/// The page in front of a group's pieces.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) parameters: Parameters,
    pub(crate) number: u64,
    /// The checksum of the header before this one, or 0 in the first group.
    pub(crate) previous: u64,
    /// Input bytes in this group.
    pub(crate) length: usize,
    pub(crate) piece_checksums: Vec<u64>,
}

impl Header {
    pub(crate) fn is_last(&self) -> bool {
        self.length < GROUP_BYTES
    }

    /// Input bytes up to the end of this group. `parse` has ruled out overflow.
    pub(crate) fn end(&self) -> u64 {
        self.number * GROUP_BYTES as u64 + self.length as u64
    }

    pub(crate) fn to_page(&self) -> Page {
        let mut page = [0; PIECE_SIZE];
        let mut put = |at: usize, bytes: &[u8]| page[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, &MAGIC);
        put(VERSION_AT, &VERSION.to_le_bytes());
        put(LAYERS_AT, &self.parameters.layers.to_le_bytes());
        put(BASE_IV_AT, &self.parameters.base_iv);
        put(FIRST_INDEX_AT, &self.parameters.first_index.to_le_bytes());
        put(NUMBER_AT, &self.number.to_le_bytes());
        put(PREVIOUS_AT, &self.previous.to_le_bytes());
        put(LENGTH_AT, &(self.length as u32).to_le_bytes());
        for (slot, checksum) in self.piece_checksums.iter().enumerate() {
            put(PIECE_CHECKSUMS_AT + 8 * slot, &checksum.to_le_bytes());
        }
        let (body, seal) = page.split_at_mut(CHECKSUM_AT);
        seal.copy_from_slice(&checksum(body).to_le_bytes());
        page
    }

    /// `bytes` is as much of the page as the file holds.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, HeaderError> {
        if !bytes.starts_with(&MAGIC) {
            return Err(HeaderError::Magic);
        }
        let page: &Page = bytes.try_into().map_err(|_| HeaderError::Cut)?;
        let u32_at = |at| u32::from_le_bytes(field(page, at));
        let u64_at = |at| u64::from_le_bytes(field(page, at));
        if u32_at(VERSION_AT) != VERSION {
            return Err(HeaderError::Version(u32_at(VERSION_AT)));
        }
        if checksum(&page[..CHECKSUM_AT]) != header_checksum(page) {
            return Err(HeaderError::Checksum);
        }
        let parameters = Parameters {
            layers: u32_at(LAYERS_AT),
            base_iv: field(page, BASE_IV_AT),
            first_index: u64_at(FIRST_INDEX_AT),
        };
        if !(1..=MAX_LAYERS).contains(&parameters.layers) {
            return Err(HeaderError::Layers(parameters.layers));
        }
        let (number, length) = (u64_at(NUMBER_AT), u32_at(LENGTH_AT) as usize);
        if length > GROUP_BYTES || number >= 1 << 43 {
            return Err(HeaderError::Invalid);
        }
        let piece_checksums = (0..length.div_ceil(PIECE_SIZE))
            .map(|slot| u64_at(PIECE_CHECKSUMS_AT + 8 * slot))
            .collect();
        let previous = u64_at(PREVIOUS_AT);
        let header = Self { parameters, number, previous, length, piece_checksums };
        let last_piece = pieces_in(header.end()).saturating_sub(1);
        let possible = parameters.first_index.checked_add(last_piece).is_some()
            && (number > 0 || previous == 0)
            && header.to_page() == *page;
        possible.then_some(header).ok_or(HeaderError::Invalid)
    }
}

/// The number of pieces that hold `bytes` of input.
pub fn pieces_in(bytes: u64) -> u64 {
    bytes.div_ceil(PIECE_SIZE as u64)
}

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}

/// The checksum that a header page ends with, which the next header repeats.
pub(crate) fn header_checksum(page: &Page) -> u64 {
    u64::from_le_bytes(field(page, CHECKSUM_AT))
}

fn field<const N: usize>(page: &Page, at: usize) -> [u8; N] {
    std::array::from_fn(|i| page[at + i])
}
