//! A source that is known to hold a plot, and its scheme.

use std::sync::{Arc, OnceLock};

use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use super::pages::{Offset, Pages, Reading, read_around_bad_sectors};
use super::restore::{self, Expected, Follower};
use super::search::{self, STRIDE};
use crate::damage::Damage;
use crate::error::{Error, Result};
use crate::format::{
    GROUP_BYTES, GROUP_SIZE, Header, HeaderError, Parameters, group_of, header_offset,
};
use crate::scheme::{Layout, Scheme};
use crate::storage::source::Source;

/// A plot to read.
#[derive(Clone)]
pub struct Plot {
    source: Source,
    scheme: Scheme,
    length: Arc<OnceLock<Option<u64>>>,
}

impl Plot {
    /// A plot that describes itself. If its first header is damaged, a few other places are tried.
    pub fn open(source: Source) -> Result<Self> {
        Self::described(source, false)
    }

    /// [`open`](Self::open) for a reader that starts at `piece`, and needs nothing before it.
    pub fn open_at(source: Source, piece: u64) -> Result<Self> {
        if source.is_stream() {
            return Self::described(source, true);
        }
        // The first header says which plot this is, since a later one may be left from another.
        for group in [0, group_of(piece)] {
            if let Some(parameters) = parameters_at(&source, group)? {
                return Self::with_headers(source, parameters);
            }
        }
        Self::open(source)
    }

    /// The plot under `base_iv` whose start this one has overwritten, unless this one is complete.
    pub fn overwritten(&self, base_iv: [u8; IV_SIZE]) -> Result<Option<Self>> {
        let Some(size) = self.source.size() else { return Ok(None) };
        if self.length()?.is_some() {
            return Ok(None);
        }
        let last = size.saturating_sub(1) / GROUP_SIZE as u64;
        let doubling = (0..u64::BITS).map(|power| 1 << power).take_while(|&group| group < last);
        for group in doubling.chain([last]) {
            if let Some(parameters) = parameters_at(&self.source, group)?
                && parameters.base_iv == base_iv
            {
                return Self::with_headers(self.source.clone(), parameters).map(Some);
            }
        }
        Ok(None)
    }

    /// [`open`](Self::open), going through all of `source` if no header is found sooner.
    pub fn search(source: Source) -> Result<Self> {
        Self::described(source, true)
    }

    /// A plot of a given scheme: a raw one, or one that has no header left to tell.
    pub fn with_scheme(source: Source, scheme: Scheme) -> Result<Self> {
        if scheme.is_raw() && Header::parse(&first_page(&source)?).is_ok() {
            return Err(Error::NotRaw { name: source.name().into() });
        }
        Ok(Self::assumed(source, scheme))
    }

    pub(crate) fn assumed(source: Source, scheme: Scheme) -> Self {
        Self { source, scheme, length: Arc::default() }
    }

    pub(super) fn with_headers(source: Source, parameters: Parameters) -> Result<Self> {
        Ok(Self::assumed(source, Scheme::new(parameters, Layout::Headers)?))
    }

    fn described(source: Source, search_all: bool) -> Result<Self> {
        let cause = match Header::parse_corrected(&first_page(&source)?) {
            Ok(header) => return Self::with_headers(source, header.parameters),
            Err(cause) => cause,
        };
        // Such a header is as its writer meant it.
        let is_sealed = matches!(cause, HeaderError::Layers(_) | HeaderError::Invalid);
        match if is_sealed { None } else { find_parameters(&source, search_all)? } {
            Some(parameters) => Self::with_headers(source, parameters),
            None => Err(Error::Header { name: source.name().into(), cause }),
        }
    }

    /// What the plot is read from.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The layout and parameters.
    pub fn scheme(&self) -> &Scheme {
        &self.scheme
    }

    /// The length of the input, found without reading pieces. `None` for a stream, and for a plot
    /// that does not end as it should. On a block device this reads every header.
    pub fn length(&self) -> Result<Option<u64>> {
        if let Some(&length) = self.length.get() {
            return Ok(length);
        }
        let length = match self.source.size() {
            None => None,
            Some(size) if self.scheme.is_raw() => {
                size.is_multiple_of(PIECE_SIZE as u64).then_some(size)
            }
            Some(_) if self.source.is_device() => self.follow_headers()?,
            Some(size) => {
                let last = self.header(size.saturating_sub(1) / GROUP_SIZE as u64)?;
                let length = last.filter(Header::is_last).map(|header| header.end());
                length.filter(|&length| self.scheme.plot_size(length) == size)
            }
        };
        Ok(*self.length.get_or_init(|| length))
    }

    /// [`length`](Self::length), where that takes one read or is known already.
    pub fn length_if_quick(&self) -> Result<Option<u64>> {
        if self.source.is_device() {
            Ok(self.length.get().copied().flatten())
        } else {
            self.length()
        }
    }

    /// A device can hold an older plot with the same parameters after this one, so only the chain
    /// from the first header leads to the right end.
    fn follow_headers(&self) -> Result<Option<u64>> {
        let mut previous = 0;
        for group in 0.. {
            match self.header(group)?.filter(|header| header.previous == previous) {
                Some(header) if header.is_last() => return Ok(Some(header.end())),
                Some(header) => previous = header.checksum(),
                None => break,
            }
        }
        Ok(None)
    }

    /// The header of `group`, if it is in its place.
    pub(crate) fn header(&self, group: u64) -> Result<Option<Header>> {
        let header = search::header_at(&self.source, header_offset(group).into())?;
        let parameters = self.scheme.parameters();
        Ok(header.filter(|header| header.number == group && header.parameters == *parameters))
    }

    /// The input bytes that an unfinished file holds headers for, going by a binary search.
    pub(crate) fn reach(&self) -> Result<u64> {
        let (mut groups, mut reach) = (0..self.source.seen().div_ceil(GROUP_SIZE as u64), 0);
        while !groups.is_empty() {
            let middle = groups.start.midpoint(groups.end);
            match self.header(middle)? {
                Some(header) => (groups.start, reach) = (middle + 1, header.end()),
                None => groups.end = middle,
            }
        }
        Ok(reach)
    }

    pub(crate) fn damaged(&self, damage: Damage) -> Error {
        Error::Damaged { name: self.source().name().into(), damage }
    }

    /// Where the pages of `group` start. A raw plot has no header, so that is a page early.
    pub(crate) fn group_offset(&self, group: u64) -> Offset {
        match self.scheme.is_raw() {
            true => Offset::from(group) * GROUP_BYTES as Offset - PIECE_SIZE as Offset,
            false => Offset::from(group) * STRIDE,
        }
    }

    /// How many pieces a file of this size holds if it is sound.
    pub(crate) fn pieces_by_size(&self) -> u64 {
        let size = self.source.seen();
        let headers = if self.scheme.is_raw() { 0 } else { size.div_ceil(GROUP_SIZE as u64) };
        (size / PIECE_SIZE as u64).saturating_sub(headers)
    }
}

pub(crate) fn first_page(source: &Source) -> Result<Vec<u8>> {
    let mut page = vec![0; PIECE_SIZE];
    let (count, _) = read_around_bad_sectors(source, 0, &mut page, Reading::Peek)?;
    page.truncate(count);
    Ok(page)
}

/// What the header of `group` states, if it is in its place.
fn parameters_at(source: &Source, group: u64) -> Result<Option<Parameters>> {
    let header = search::header_at(source, header_offset(group).into())?;
    Ok(header.filter(|header| header.number == group).map(|header| header.parameters))
}

/// The parameters of a plot whose first page is no header.
fn find_parameters(source: &Source, search_all: bool) -> Result<Option<Parameters>> {
    let first = Pages::whole(source, 0)?;
    let restored = first.header_page().and_then(|page| {
        let parameters = Header::unchecked(page).parameters;
        let expected = Expected {
            parameters,
            number: 0,
            previous: Some(0),
            checksum: None,
            end: 0,
            follower: Follower::EndOfFile,
        };
        restore::restore(&expected, &[&first])
    });
    if let Some(header) = restored {
        return Ok(Some(header.parameters));
    }
    let bounds = 0..source.size().map_or(4 * STRIDE, Offset::from);
    if let Some(found) = search::header_near(source, 0, bounds, None)? {
        return Ok(Some(found.header.parameters));
    }
    let mut start = 0;
    while search_all && start < source.seen().into() {
        source.release((start - 2 * STRIDE).max(0) as u64)?;
        if let Some(found) = search::headers_in(source, start, None)?.first() {
            return Ok(Some(found.header.parameters));
        }
        start += STRIDE;
    }
    Ok(None)
}
