//! Where a plot's pieces lie, and which IV each one has.

use std::ops::Range;

use sloth_cpu::{IV_SIZE, PIECE_SIZE, iv};

use crate::error::{Error, Result};
use crate::format::{GROUP_BYTES, MAX_LAYERS, Parameters, bytes_in, group_of, pieces_in};
use crate::indices::Indices;
use crate::storage::source::Source;

/// How a plot is laid out.
#[derive(Clone, Default)]
pub enum Layout {
    /// In groups with headers, so that the plot describes and checks itself.
    #[default]
    Headers,
    /// Subspace's: whole pieces and nothing else, with indices that count up from the first.
    Raw,
    /// Raw, with each piece's index from a list.
    Listed(Indices),
}

/// A layout with parameters that are within the limits.
#[derive(Clone)]
pub struct Scheme {
    parameters: Parameters,
    layout: Layout,
    /// For a shard: where its pieces are in the list of indices, and how long that list is.
    share: Option<(u64, u64)>,
}

impl Scheme {
    /// Refuses layers that no reader would accept.
    pub fn new(parameters: Parameters, layout: Layout) -> Result<Self> {
        if !(1..=MAX_LAYERS).contains(&parameters.layers) {
            return Err(Error::Layers(parameters.layers));
        }
        Ok(Self { parameters, layout, share: None })
    }

    /// The scheme of the part that starts at piece `start` of an input of `total` pieces.
    pub fn part(&self, start: u64, total: u64) -> Result<Self> {
        let parameters = Parameters { first_index: self.index(start)?, ..self.parameters };
        Ok(Self { parameters, layout: self.layout.clone(), share: Some((start, total)) })
    }

    /// The layers, base IV and first index.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Whether the plot is headerless.
    pub fn is_raw(&self) -> bool {
        !matches!(self.layout, Layout::Headers)
    }

    pub(crate) fn layers(&self) -> usize {
        self.parameters.layers as usize
    }

    /// Where the indices are read from, if they are listed.
    pub(crate) fn index_source(&self) -> Option<&Source> {
        match &self.layout {
            Layout::Listed(indices) => Some(indices.source()),
            Layout::Headers | Layout::Raw => None,
        }
    }

    /// The size of the plot of `length` bytes of input.
    pub fn plot_size(&self, length: u64) -> u64 {
        let headers = if self.is_raw() { 0 } else { length / GROUP_BYTES as u64 + 1 };
        bytes_in(pieces_in(length) + headers)
    }

    /// Checks that all of `input`, being `length` bytes, can be a plot of this scheme.
    pub(crate) fn check_fits(&self, input: &str, length: u64) -> Result<()> {
        if self.is_raw() && !length.is_multiple_of(PIECE_SIZE as u64) {
            return Err(Error::PartialPiece { name: input.into(), bytes: length });
        }
        let pieces = pieces_in(length);
        match &self.layout {
            Layout::Listed(indices) => {
                indices.check_count(self.share.map_or(pieces, |(_, all)| all))
            }
            Layout::Headers | Layout::Raw => self.index(pieces.saturating_sub(1)).map(drop),
        }
    }

    /// Fills `ivs` with those of the pieces from `first` on.
    pub(crate) fn fill_ivs(&self, first: u64, ivs: &mut [u8]) -> Result<()> {
        let (ivs, base) = (ivs.as_chunks_mut::<IV_SIZE>().0, &self.parameters.base_iv);
        let count = ivs.len() as u64;
        if let Layout::Listed(indices) = &self.layout {
            let first = first.saturating_add(self.share.map_or(0, |(start, _)| start));
            for (slot, index) in ivs.iter_mut().zip(indices.get(first..first + count)?) {
                *slot = iv::for_piece(base, index);
            }
        } else {
            for (slot, piece) in ivs.iter_mut().zip(first..) {
                *slot = iv::for_piece(base, self.index(piece)?);
            }
        }
        Ok(())
    }

    /// The IVs of these pieces, end to end.
    pub(crate) fn ivs(&self, pieces: Range<u64>) -> Result<Vec<u8>> {
        let mut ivs = vec![0; (pieces.end - pieces.start) as usize * IV_SIZE];
        if !pieces.is_empty() {
            self.fill_ivs(pieces.start, &mut ivs)?;
        }
        Ok(ivs)
    }

    /// Where `piece` is in a sound plot. Saturates, so that it then lies beyond any file.
    pub(crate) fn piece_offset(&self, piece: u64) -> u64 {
        let headers = if self.is_raw() { 0 } else { group_of(piece) + 1 };
        bytes_in(piece.saturating_add(headers))
    }

    fn index(&self, piece: u64) -> Result<u64> {
        self.parameters.first_index.checked_add(piece).ok_or(Error::IndexOverflow)
    }
}
