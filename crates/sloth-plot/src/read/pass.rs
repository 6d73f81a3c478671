//! One pass over a plot. Each thread takes a group all the way, so that it stays in its cache:
//!
//! | Step | Runs |
//! |---|---|
//! | read from the likeliest place, and hash | at once |
//! | settle which pieces can be trusted | in file order |
//! | compare with the original, or decode | at once |
//! | deliver | in file order |
//! | write | at once, or to a stream in file order |
//!
//! Threads beyond the cap on computing keep the disks busy.

use std::ops::Range;
use std::sync::Mutex;

pub(crate) use super::finder::Effort;
use super::finder::Finder;
use super::group::Group;
use super::pages::{Offset, Reading};
use super::plot::Plot;
use crate::error::{Error, Result};
use crate::format::{GROUP_PIECES, first_piece, group_of};
use crate::storage::disk::DEPTH;
use crate::storage::sink::{Extent, Sink};
use crate::storage::source::Source;
use crate::threads::{Cpu, Task, Turns, lock, run_together};

pub(crate) struct Pass<'a> {
    pub(crate) plot: &'a Plot,
    /// An end of `u64::MAX` is the end of the plot.
    pub(crate) ranges: &'a [Range<u64>],
    pub(crate) effort: Effort,
    pub(crate) original: Option<&'a Source>,
    pub(crate) decode: bool,
    pub(crate) sink: Option<&'a Sink>,
    pub(crate) cpu: &'a Cpu,
}

/// Takes each group in order, with the range that it is from, and says what to write.
pub(crate) type Deliver<'a> =
    &'a mut (dyn for<'g> FnMut(&'g Group, &Range<u64>) -> Result<Vec<Extent<'g>>> + Send);

/// A piece of one of the ranges.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    range: usize,
    piece: u64,
}

#[derive(Default)]
struct Claims {
    next: Position,
    tickets: usize,
    /// How far the next groups are expected to lie from their places.
    shift: Offset,
}

struct Claim {
    ticket: usize,
    position: Position,
    wanted: Range<u64>,
    shift: Offset,
}

struct Shared<'a, 'd> {
    pass: &'a Pass<'a>,
    claims: Mutex<Claims>,
    /// With the position before which claims have turned out to be needless.
    finder: Turns<(Finder<'a>, Position)>,
    deliver: Turns<Deliver<'d>>,
}

impl<'a> Pass<'a> {
    /// A pass that only checks.
    pub(crate) fn new(
        plot: &'a Plot,
        ranges: &'a [Range<u64>],
        effort: Effort,
        cpu: &'a Cpu,
    ) -> Self {
        Self { plot, ranges, effort, original: None, decode: false, sink: None, cpu }
    }

    pub(crate) fn run(&self, deliver: Deliver) -> Result<()> {
        let threads = self.threads();
        let finder = Finder::new(self.plot, self.effort, self.cpu.backend());
        let shared = Shared {
            pass: self,
            claims: Mutex::default(),
            finder: Turns::new((finder, Position::default()), threads),
            deliver: Turns::new(deliver, threads),
        };
        let work = || shared.work();
        let stop = || {
            let sources =
                [Some(self.plot.source()), self.original, self.plot.scheme().index_source()];
            sources.into_iter().flatten().for_each(Source::cancel);
            shared.finder.stop();
            shared.deliver.stop();
        };
        run_together(work, &[], &vec![&work as Task; threads - 1], &stop)
    }

    fn threads(&self) -> usize {
        let disks = [
            self.plot.source().waits_for_disk(),
            self.original.is_some_and(Source::waits_for_disk),
            self.sink.is_some_and(Sink::waits_for_disk),
        ];
        let most = self.cpu.threads().get() + if disks.contains(&true) { DEPTH } else { 0 };
        let end =
            if self.plot.source().is_stream() { u64::MAX } else { self.plot.pieces_by_size() };
        let groups = |range: &Range<u64>| {
            range.end.min(end).saturating_sub(range.start).div_ceil(GROUP_PIECES as u64)
        };
        self.ranges.iter().map(groups).fold(0, u64::saturating_add).clamp(1, most as u64) as usize
    }
}

impl Shared<'_, '_> {
    fn work(&self) -> Result<()> {
        let Pass { plot, cpu, sink, ranges, .. } = *self.pass;
        let mut group = Group::new()?;
        while let Some(claim) = self.claim() {
            group.begin(claim.wanted.clone());
            let read =
                if plot.source().is_stream() { Ok(()) } else { self.read(&mut group, claim.shift) };
            // An error is reported in its turn, so that the first in the file wins.
            let settled = self.finder.take(claim.ticket, |(finder, needed_from)| {
                if claim.position < *needed_from {
                    return Ok(Ok(false));
                }
                let settled = read.and_then(|()| self.settle(finder, &mut group));
                *needed_from = match settled {
                    Ok(()) => position_after(claim.position, &group),
                    Err(_) => Position { range: usize::MAX, piece: 0 },
                };
                let mut claims = lock(&self.claims);
                claims.next = claims.next.max(*needed_from);
                claims.shift = finder.shift(group.number + 1);
                Ok(settled.map(|()| true))
            })?;
            let is_needed = settled
                .and_then(|needed| if needed { self.work_on(&mut group) } else { Ok(false) });
            let extents = self.deliver.take(claim.ticket, |deliver| {
                if !is_needed? {
                    return Ok(Vec::new());
                }
                let extents = deliver(&group, &ranges[claim.position.range])?;
                match sink {
                    Some(stream) if stream.is_stream() => {
                        stream.write(&extents).map(|()| Vec::new())
                    }
                    _ => Ok(extents),
                }
            })?;
            if let Some(sink) = sink.filter(|_| !extents.is_empty()) {
                cpu.transfer(!sink.waits_for_disk(), || sink.write(&extents))?;
            }
        }
        Ok(())
    }

    /// The next pieces, up to the end of their group.
    fn claim(&self) -> Option<Claim> {
        let mut claims = lock(&self.claims);
        loop {
            let Position { range, piece } = claims.next;
            let Range { start, end } = *self.pass.ranges.get(range)?;
            let piece = piece.max(start);
            let wanted = piece..first_piece(group_of(piece) + 1).min(end);
            if wanted.is_empty() {
                claims.next = Position { range: range + 1, piece: 0 };
                continue;
            }
            let (ticket, position) = (claims.tickets, Position { range, piece });
            claims.next = Position { range, piece: wanted.end };
            claims.tickets += 1;
            return Some(Claim { ticket, position, wanted, shift: claims.shift });
        }
    }

    fn read(&self, group: &mut Group, shift: Offset) -> Result<()> {
        let Pass { plot, cpu, .. } = *self.pass;
        let (source, has_headers) = (plot.source(), !plot.scheme().is_raw());
        let (offset, slots) = (plot.group_offset(group.number) + shift, group.slots(&group.wanted));
        cpu.transfer(!source.waits_for_disk(), || {
            group.pages.read(source, offset, has_headers, slots.clone(), Reading::UseUp)
        })?;
        if has_headers {
            cpu.compute(|| group.pages.hash(slots));
        }
        Ok(())
    }

    fn settle(&self, finder: &mut Finder, group: &mut Group) -> Result<()> {
        finder.settle(group)?;
        self.pass
            .original
            .filter(|original| original.is_stream())
            .map_or(Ok(()), |stream| group.read_original(stream))
    }

    fn work_on(&self, group: &mut Group) -> Result<bool, Error> {
        let Pass { plot, cpu, original, decode, .. } = *self.pass;
        if let Some(original) = original {
            if !original.is_stream() {
                cpu.transfer(!original.waits_for_disk(), || group.read_original(original))?;
            }
            cpu.compute(|| group.compare(plot.scheme(), cpu.backend()))?;
        }
        if decode {
            cpu.compute(|| group.decode(plot.scheme(), cpu.backend()))?;
        }
        Ok(true)
    }
}

/// Where a pass goes on after `group`, which was claimed at `position`.
fn position_after(position: Position, group: &Group) -> Position {
    let missing_to = group.finding.faults.last_range_value().map_or(0, |(pieces, _)| pieces.end);
    let piece = if group.finding.is_final { u64::MAX } else { group.wanted.end.max(missing_to) };
    Position { piece, ..position }
}
