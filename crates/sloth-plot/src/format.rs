//! Version 1 of the plot format: a run of groups, each a header page and up to 256 pieces.
//!
//! `docs/plot-format.md` in the repository is the specification.

use std::ops::Range;

use sloth_cpu::{IV_SIZE, PIECE_SIZE};
use twox_hash::XxHash3_64;

/// The format version that is written, and the only one that is read.
pub const VERSION: u32 = 1;
/// The most layers that a plot may have. It bounds the time that a hostile header can cost.
pub const MAX_LAYERS: u32 = 4096;
/// Group numbers stay below this, so that no length overflows.
pub(crate) const MAX_GROUPS: u64 = 1 << 43;
/// Pieces in every group but the last.
pub(crate) const GROUP_PIECES: usize = 256;

/// Input bytes in every group but the last, which holds fewer.
pub(crate) const GROUP_BYTES: usize = GROUP_PIECES * PIECE_SIZE;
/// What such a group takes in the file, with its header.
pub(crate) const GROUP_SIZE: usize = PIECE_SIZE + GROUP_BYTES;
pub(crate) type Page = [u8; PIECE_SIZE];

pub(crate) const MAGIC: [u8; 8] = *b"\x89SLOTH\r\n";
pub(crate) const VERSION_AT: usize = 8;
const LAYERS_AT: usize = 12;
const BASE_IV_AT: usize = 16;
const FIRST_INDEX_AT: usize = 48;
const NUMBER_AT: usize = 56;
const PREVIOUS_AT: usize = 64;
const LENGTH_AT: usize = 72;
const PIECE_CHECKSUMS_AT: usize = 128;
const CHECKSUM_AT: usize = PIECE_SIZE - 8;
/// The parts of a header that are always zero.
const ZEROS: [Range<usize>; 2] =
    [LENGTH_AT + 4..PIECE_CHECKSUMS_AT, PIECE_CHECKSUMS_AT + 8 * GROUP_PIECES..CHECKSUM_AT];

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
    #[error("is not a Sloth plot")]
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
#[derive(Clone, Debug, PartialEq, Eq)]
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

    /// What this header and its pieces take in the file.
    pub(crate) fn group_size(&self) -> usize {
        (self.piece_checksums.len() + 1) * PIECE_SIZE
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

    /// The checksum that this header ends with, which the next one repeats.
    pub(crate) fn checksum(&self) -> u64 {
        header_checksum(&self.to_page())
    }

    /// What the fields of `page` say, checked against nothing, with all 256 piece checksums.
    pub(crate) fn unchecked(page: &Page) -> Self {
        let u32_at = |at| u32::from_le_bytes(field(page, at));
        let u64_at = |at| u64::from_le_bytes(field(page, at));
        Self {
            parameters: Parameters {
                layers: u32_at(LAYERS_AT),
                base_iv: field(page, BASE_IV_AT),
                first_index: u64_at(FIRST_INDEX_AT),
            },
            number: u64_at(NUMBER_AT),
            previous: u64_at(PREVIOUS_AT),
            length: u32_at(LENGTH_AT) as usize,
            piece_checksums: (0..GROUP_PIECES)
                .map(|slot| u64_at(PIECE_CHECKSUMS_AT + 8 * slot))
                .collect(),
        }
    }

    /// `bytes` is as much of the page as the file holds.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, HeaderError> {
        if !bytes.starts_with(&MAGIC) {
            return Err(HeaderError::Magic);
        }
        let page: &Page = bytes.try_into().map_err(|_| HeaderError::Cut)?;
        let version = u32::from_le_bytes(field(page, VERSION_AT));
        if version != VERSION {
            return Err(HeaderError::Version(version));
        }
        if checksum(&page[..CHECKSUM_AT]) != header_checksum(page) {
            return Err(HeaderError::Checksum);
        }
        let mut header = Self::unchecked(page);
        let Parameters { layers, first_index, .. } = header.parameters;
        if !(1..=MAX_LAYERS).contains(&layers) {
            return Err(HeaderError::Layers(layers));
        }
        if header.length > GROUP_BYTES || header.number >= MAX_GROUPS {
            return Err(HeaderError::Invalid);
        }
        header.piece_checksums.truncate(header.length.div_ceil(PIECE_SIZE));
        let last_piece = pieces_in(header.end()).saturating_sub(1);
        let possible = first_index.checked_add(last_piece).is_some()
            && (header.number > 0 || header.previous == 0)
            && header.to_page() == *page;
        possible.then_some(header).ok_or(HeaderError::Invalid)
    }

    /// [`parse`](Self::parse), undoing one flipped bit if that makes the page a header.
    pub(crate) fn parse_corrected(bytes: &[u8]) -> Result<Self, HeaderError> {
        Self::parse(bytes).or_else(|error| {
            let page = Page::try_from(bytes).ok().filter(is_nearly_a_header);
            page.and_then(undo_one_flip).ok_or(error)
        })
    }
}

/// Whether the end of `page` is visibly not that of any header.
pub(crate) fn has_ruined_end(page: &Page) -> bool {
    header_checksum(page) == 0 || page[ZEROS[1].clone()].iter().any(|&byte| byte != 0)
}

/// Spares other pages the search below, which hashes up to 128 MiB.
fn is_nearly_a_header(page: &Page) -> bool {
    let magic = page.iter().zip(MAGIC).map(|(byte, magic)| byte ^ magic);
    let zeros = ZEROS.into_iter().flat_map(|zeros| page[zeros].iter().copied());
    magic.chain(zeros).map(u8::count_ones).sum::<u32>() <= 1
}

/// The chance that a wrong bit passes the checksum is 2^15 in 2^64.
fn undo_one_flip(mut page: Page) -> Option<Header> {
    for bit in 0..8 * PIECE_SIZE {
        page[bit / 8] ^= 1 << (bit % 8);
        if let Ok(header) = Header::parse(&page) {
            return Some(header);
        }
        page[bit / 8] ^= 1 << (bit % 8);
    }
    None
}

/// The bytes after the magic that every header of a plot repeats.
pub(crate) fn signature(parameters: Parameters) -> Vec<u8> {
    let header =
        Header { parameters, number: 0, previous: 0, length: 0, piece_checksums: Vec::new() };
    header.to_page()[VERSION_AT..NUMBER_AT].to_vec()
}

/// Where `group` starts in a sound plot. Saturates, so that it then lies beyond any file.
pub(crate) fn header_offset(group: u64) -> u64 {
    group.saturating_mul(GROUP_SIZE as u64)
}

/// The group that holds `piece`.
pub(crate) fn group_of(piece: u64) -> u64 {
    piece / GROUP_PIECES as u64
}

/// The first piece of `group`.
pub(crate) fn first_piece(group: u64) -> u64 {
    group.saturating_mul(GROUP_PIECES as u64)
}

/// The bytes in so many whole pieces. Saturates, so that an open range stays open.
pub(crate) fn bytes_in(pieces: u64) -> u64 {
    pieces.saturating_mul(PIECE_SIZE as u64)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_flipped_bit_in_any_field_is_undone_and_two_are_not() {
        let parameters = Parameters { layers: 3, base_iv: [7; 32], first_index: 9 };
        let piece_checksums = vec![11, 12];
        let header = Header { parameters, number: 5, previous: 6, length: 5000, piece_checksums };
        for at in [0, 8, 12, 16, 48, 56, 64, 72, 100, 128, 2175, 3000, 4095] {
            let mut page = header.to_page();
            page[at] ^= 4;
            assert!(Header::parse(&page).is_err());
            assert_eq!(Header::parse_corrected(&page).as_ref(), Ok(&header), "byte {at}");
        }
        let mut page = header.to_page();
        page[20] ^= 3;
        assert_eq!(Header::parse_corrected(&page), Err(HeaderError::Checksum));
    }
}
