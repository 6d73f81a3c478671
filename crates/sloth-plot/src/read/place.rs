//! Relating a plot to a file that is said to be its original.

use std::ops::Range;

use sloth_cpu::{Backend, PIECE_SIZE};

use super::pages::{Reading, read_around_bad_sectors};
use super::plot::{Plot, first_page};
use crate::error::{Error, Result};
use crate::format::{GROUP_PIECES, Header, Page, bytes_in, pieces_in};
use crate::scheme::Scheme;
use crate::shard::Shard;
use crate::storage::disk::Via;
use crate::storage::source::Source;

/// Bounds the search for a shard that does not say where it starts.
const MOST_TRIED: usize = 4096;

/// A plot with the part of a larger original that it holds.
#[non_exhaustive]
pub struct Place {
    /// Counted in the whole original. They run to its end if the plot's own end is lost, or is
    /// yet to come in a stream.
    pub pieces: Range<u64>,
    /// The plot, which if it is raw has been given the indices of that part.
    pub plot: Plot,
    /// That part.
    pub original: Source,
}

impl Plot {
    /// A plot whose only header is too damaged to open, under the parameters that it still
    /// states, if the `original` bears them out.
    pub fn vouched_by(source: Source, original: &Source) -> Result<Option<Self>> {
        let Ok(page) = Page::try_from(first_page(&source)?) else { return Ok(None) };
        let Ok(plot) = Self::with_headers(source, Header::unchecked(&page).parameters) else {
            return Ok(None);
        };
        let probes = plot.probes((0..GROUP_PIECES as u64).step_by(16))?;
        Ok((matching(&probes, plot.scheme(), original, 0)? > 0).then_some(plot))
    }

    /// Where in `original` this plot belongs, if it is a shard other than the first. Refuses an
    /// original that is itself a plot, unless this one is the plot of that.
    ///
    /// A first shard is not reported, because nothing tells it from the plot of a cut-off input.
    pub fn place_in(&self, original: &Source) -> Result<Option<Place>> {
        let length = self.length_if_quick()?;
        let pieces = length.map_or_else(|| self.pieces_by_size(), pieces_in);
        let is_streamed = self.source().is_stream() || original.is_stream();
        let spread =
            if is_streamed { [0, 1, 2] } else { [0, pieces / 2, pieces.saturating_sub(1)] };
        let may_be_plot = Header::parse(&first_page(original)?).is_ok();
        let total = original.size().map_or(0, pieces_in);
        if !may_be_plot && (original.is_stream() || length.is_some() && total <= pieces) {
            return Ok(None);
        }
        let probes = self.probes(spread)?;
        let at_start = matching(&probes, self.scheme(), original, 0)?;
        if !original.is_stream()
            && let Some(place) = self.find_shard(original, &probes, length, at_start)?
        {
            return Ok(Some(place));
        }
        if may_be_plot && at_start == 0 {
            let (name, original) = (self.source().name().into(), original.name().into());
            return Err(Error::OriginalIsPlot { name, original });
        }
        Ok(None)
    }

    /// The place where more of `probes` match than the `at_start` that do so at the start.
    fn find_shard(
        &self,
        original: &Source,
        probes: &[(u64, Page)],
        length: Option<u64>,
        at_start: usize,
    ) -> Result<Option<Place>> {
        let (scheme, total) = (self.scheme(), original.size().map_or(0, pieces_in));
        let first_index = scheme.parameters().first_index;
        // The whole's indices mostly start at 0, and then the header says where the shard starts.
        let stated =
            first_index..length.map_or(total, |bytes| first_index.saturating_add(pieces_in(bytes)));
        let stated = (!scheme.is_raw() && stated.end <= total).then_some(stated);
        let others = length.into_iter().flat_map(|bytes| shares_of_size(pieces_in(bytes), total));
        for pieces in stated.clone().into_iter().chain(others).filter(|pieces| pieces.start > 0) {
            let scheme =
                if scheme.is_raw() { scheme.part(pieces.start, total)? } else { scheme.clone() };
            let found = matching(probes, &scheme, original, pieces.start)?;
            let is_stated = stated.as_ref() == Some(&pieces);
            let is_empty_shard = is_stated && length == Some(0);
            if found > at_start || is_stated && found > 0 && found == at_start || is_empty_shard {
                let plot = Self::assumed(self.source().clone(), scheme);
                return Ok(Some(Place { original: original.part(pieces.clone())?, pieces, plot }));
            }
        }
        Ok(None)
    }

    /// Those of these pieces that the file holds.
    fn probes(&self, pieces: impl IntoIterator<Item = u64>) -> Result<Vec<(u64, Page)>> {
        let mut probes = Vec::new();
        for piece in pieces {
            let (offset, mut page) = (self.scheme().piece_offset(piece).into(), [0; PIECE_SIZE]);
            if read_around_bad_sectors(self.source(), offset, &mut page, Reading::Peek)?.0
                == PIECE_SIZE
            {
                probes.push((piece, page));
            }
        }
        Ok(probes)
    }
}

/// How many of `probes` encode `original` from its piece `start` on.
fn matching(
    probes: &[(u64, Page)],
    scheme: &Scheme,
    original: &Source,
    start: u64,
) -> Result<usize> {
    let mut count = 0;
    for (piece, encoded) in probes {
        let (offset, mut plain) = (bytes_in(start.saturating_add(*piece)), [0; PIECE_SIZE]);
        let read = match original.is_stream() {
            true => original.peek_at(offset, &mut plain)?,
            false => original.read_at(offset, &mut plain, Via::Cache)?,
        };
        let Ok(iv) = scheme.ivs(*piece..piece + 1) else { continue };
        if read > 0 && Backend::best().verify_serial(encoded, &plain, &iv, scheme.layers()).is_ok()
        {
            count += 1;
        }
    }
    Ok(count)
}

/// The shards of `total` pieces, of any count, that have just `size` pieces.
fn shares_of_size(size: u64, total: u64) -> impl Iterator<Item = Range<u64>> {
    let counts = (total / (size + 1) + 1).max(2)..=total / size.saturating_sub(1).max(1);
    let shares = counts.flat_map(Shard::all).map(move |shard| shard.of(total));
    shares
        .take(4 * MOST_TRIED)
        .filter(move |share| size > 0 && share.end - share.start == size)
        .take(MOST_TRIED)
}
