use std::ops::Range;

use sloth_cpu::{PIECE_SIZE, iv};

use crate::format::{GROUP_BYTES, GROUP_PIECES, Header, HeaderError, Parameters, pieces_in};
use crate::{Error, Source};

/// How far into a file a sound header is looked for when the first is damaged.
const SPARE_HEADERS: u64 = 64;
const INDEX_SIZE: usize = size_of::<u64>();

/// Where a plot's pieces lie and which IV each one has.
pub struct Scheme {
    parameters: Parameters,
    raw: bool,
    indices: Option<Source>,
}

impl Scheme {
    /// A plot that describes itself.
    pub fn described(parameters: Parameters) -> Self {
        Self { parameters, raw: false, indices: None }
    }

    /// A headerless plot. `indices` holds one little-endian `u64` for each piece; without it
    /// the indices count up from the first.
    pub fn raw(parameters: Parameters, indices: Option<Source>) -> Self {
        Self { parameters, raw: true, indices }
    }

    /// What `plot` says of itself. If its first header is damaged and it is no stream, one of
    /// the next 64 stands in, so that the rest can be rescued.
    pub fn of(plot: &mut Source) -> Result<Self, Error> {
        let mut page = [0; PIECE_SIZE];
        let count = plot.peek(&mut page)?;
        let cause = match Header::parse(&page[..count]) {
            Ok(header) => return Ok(Self::described(header.parameters)),
            Err(cause) => cause,
        };
        if plot.size().is_some() && !matches!(cause, HeaderError::Layers(_)) {
            for group in 1..=SPARE_HEADERS {
                if let Some(header) = read_header(plot, group)? {
                    return Ok(Self::described(header.parameters));
                }
            }
        }
        Err(Error::Header { name: plot.name().into(), cause })
    }

    /// The layers, base IV and first index.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Whether the plot is headerless.
    pub fn is_raw(&self) -> bool {
        self.raw
    }

    /// The length of what `plot` decodes to, found without reading its pieces. `None` for a
    /// stream, and for a plot that does not end as it should.
    pub fn length_of(&self, plot: &Source) -> Result<Option<u64>, Error> {
        let Some(size) = plot.size() else { return Ok(None) };
        if self.raw {
            return Ok(size.is_multiple_of(PIECE_SIZE as u64).then_some(size));
        }
        let last = read_header(plot, size.saturating_sub(1) / header_offset(1))?;
        let last = last.filter(|header| header.is_last() && header.parameters == self.parameters);
        Ok(last.map(|header| header.end()).filter(|&length| self.plot_size(length) == size))
    }

    /// The size of the plot of `length` bytes of input.
    pub(crate) fn plot_size(&self, length: u64) -> u64 {
        let headers = if self.raw { 0 } else { length / GROUP_BYTES as u64 + 1 };
        (pieces_in(length) + headers) * PIECE_SIZE as u64
    }

    /// Checks that the whole of `input`, being `length` bytes, can be a plot of this scheme.
    /// A stream of indices is checked only once it has been read, with `finished`.
    pub(crate) fn check_fits(&self, input: &str, length: u64, finished: bool) -> Result<(), Error> {
        if self.raw && !length.is_multiple_of(PIECE_SIZE as u64) {
            return Err(Error::PartialPiece { name: input.into(), bytes: length });
        }
        let pieces = pieces_in(length);
        let Some(indices) = &self.indices else {
            return self.index(pieces.saturating_sub(1)).map(drop);
        };
        let wanted = pieces * INDEX_SIZE as u64;
        let too_few = indices.size().is_some_and(|size| size < wanted);
        if too_few || (finished || indices.size().is_some()) && indices.exceeds(wanted)? {
            return Err(Error::IndexCount { name: indices.name().into(), too_few });
        }
        Ok(())
    }

    /// Whether [`ivs`](Self::ivs) must be called in the order of the pieces.
    pub(crate) fn reads_a_stream(&self) -> bool {
        self.indices.as_ref().is_some_and(|indices| indices.size().is_none())
    }

    /// The IVs of the pieces at these positions in the plot.
    pub(crate) fn ivs(&self, pieces: Range<u64>) -> Result<Vec<u8>, Error> {
        if pieces.is_empty() {
            return Ok(Vec::new());
        }
        let base = &self.parameters.base_iv;
        let Some(indices) = &self.indices else {
            let indices = self.index(pieces.start)?..=self.index(pieces.end - 1)?;
            return Ok(iv::for_pieces(base, indices));
        };
        let mut bytes = vec![0; (pieces.end - pieces.start) as usize * INDEX_SIZE];
        if indices.read_at(pieces.start * INDEX_SIZE as u64, &mut bytes)? < bytes.len() {
            return Err(Error::IndexCount { name: indices.name().into(), too_few: true });
        }
        let (slots, _) = bytes.as_chunks::<INDEX_SIZE>();
        Ok(iv::for_pieces(base, slots.iter().copied().map(u64::from_le_bytes)))
    }

    /// Saturates, so that a piece beyond any file reads as the end of the file.
    pub(crate) fn piece_offset(&self, piece: u64) -> u64 {
        let headers = if self.raw { 0 } else { piece / GROUP_PIECES as u64 + 1 };
        piece.saturating_add(headers).saturating_mul(PIECE_SIZE as u64)
    }

    fn index(&self, piece: u64) -> Result<u64, Error> {
        self.parameters.first_index.checked_add(piece).ok_or(Error::IndexOverflow)
    }
}

pub(crate) fn header_offset(group: u64) -> u64 {
    group.saturating_mul((PIECE_SIZE + GROUP_BYTES) as u64)
}

/// The header of `group`, if it is sound and in its place.
fn read_header(plot: &Source, group: u64) -> Result<Option<Header>, Error> {
    let mut page = [0; PIECE_SIZE];
    let count = plot.read_at(header_offset(group), &mut page)?;
    Ok(Header::parse(&page[..count]).ok().filter(|header| header.number == group))
}
