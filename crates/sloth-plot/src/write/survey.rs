//! Finds what an existing file lacks to be the plot of an input.

use std::ops::Range;
use std::path::Path;

use rangemap::RangeSet;
use sloth_cpu::PIECE_SIZE;

use super::job::{Stage, Work};
use crate::damage::{Damage, Fault};
use crate::error::Result;
use crate::format::{MAGIC, bytes_in, group_of};
use crate::read::group::Group;
use crate::read::pass::{Effort, Pass};
use crate::read::{Plot, first_page};

/// 256 MiB of damaged pieces say enough about whether the input is the right one.
const MOST_STATED: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Survey {
    /// Pieces that are not right in their places.
    pub(super) wrong: RangeSet<u64>,
    /// Groups whose headers are not.
    pub(super) headers: RangeSet<u64>,
    /// Where the last whole piece that is right ends.
    pub(super) right_end: u64,
    /// Where the pieces end that were looked at.
    pub(super) reached: u64,
    /// The length of the input according to the last header, and the least according to any.
    pub(super) length: Option<u64>,
    pub(super) least_length: u64,
    /// The first sound piece that is not the encoding of the input.
    pub(super) contradiction: Option<Damage>,
    /// Whether a raw plot has pieces after the end of the input that are not blank.
    pub(super) has_surplus: bool,
    /// The checksums that sound headers state for damaged pieces.
    pub(super) stated: Vec<(u64, u64)>,
    /// Whether a piece matches in a plot with headers, where another input would be contradicted.
    is_confirmed: bool,
    matching: u64,
    /// Pieces without a checksum that neither match nor are blank.
    unexplained: u64,
    /// Whether the file starts with what is neither a header nor blank. It may hold no whole piece.
    has_other_start: bool,
}

impl Survey {
    /// Holds `pieces` of `plot` against the input. What a stream will be asked for again is set
    /// aside in `folder`.
    pub(super) fn take(
        work: Work,
        plot: &Plot,
        pieces: Range<u64>,
        effort: Effort,
        folder: &Path,
    ) -> Result<Self> {
        let mut survey = Self { reached: pieces.start, right_end: pieces.start, ..Self::default() };
        let total = bytes_in(pieces.end.min(plot.pieces_by_size()).saturating_sub(pieces.start));
        let start = first_page(plot.source())?;
        survey.has_other_start = !start.starts_with(&MAGIC) && start.iter().any(|&byte| byte != 0);
        let ranges = [pieces];
        let pass =
            Pass { original: Some(work.input), ..Pass::new(plot, &ranges, effort, work.cpu) };
        pass.run(&mut |group, range| {
            survey.add_group(group);
            for piece in group.finding.pieces.clone() {
                if !survey.add_piece(group, piece, plot.scheme().is_raw()) && work.input.is_stream()
                {
                    work.input.set_aside(bytes_in(piece), group.original_of(piece), folder)?;
                }
            }
            work.report(
                Stage::Checking,
                bytes_in(survey.reached - range.start).min(total),
                Some(total),
            );
            Ok(Vec::new())
        })?;
        Ok(survey)
    }

    fn add_group(&mut self, group: &Group) {
        let finding = &group.finding;
        self.reached = self.reached.max(finding.pieces.end);
        let mut last_group = group.number;
        for (pieces, _) in finding.faults.iter() {
            self.wrong.insert(pieces.clone());
            self.reached = self.reached.max(pieces.end);
            last_group = group_of(pieces.end - 1);
        }
        if finding.header_is_damaged {
            self.headers.insert(group.number..last_group + 1);
        }
        if let Some(header) = &finding.header {
            self.least_length = header.end();
            self.length = finding.length;
        }
    }

    /// Returns whether the piece is whole, and right in its place.
    fn add_piece(&mut self, group: &Group, piece: u64, is_raw: bool) -> bool {
        let (finding, slot) = (&group.finding, group.slot(piece));
        let fault = finding.faults.get(&piece).copied();
        match fault {
            None | Some(Fault::Shifted) => {
                self.matching += 1;
                self.is_confirmed |= !is_raw;
            }
            Some(fault @ (Fault::Mismatch | Fault::ShorterOriginal)) if !is_raw => {
                self.contradiction.get_or_insert(Damage::Pieces(piece..piece + 1, fault));
            }
            Some(Fault::Checksum | Fault::Unreadable | Fault::Missing) => {
                if let Some(header) =
                    finding.header.as_ref().filter(|_| self.stated.len() < MOST_STATED)
                {
                    self.stated.push((piece, header.piece_checksums[slot]));
                }
            }
            Some(fault) if group.pages.piece(slot).iter().any(|&byte| byte != 0) => {
                self.unexplained += 1;
                self.has_surplus |= fault == Fault::ShorterOriginal;
            }
            Some(_) => {}
        }
        let held = finding.bytes - bytes_in(piece - finding.pieces.start) as usize;
        let is_right = fault.is_none() && held.min(group.original_of(piece).len()) == PIECE_SIZE;
        if is_right {
            self.right_end = piece + 1;
        }
        is_right
    }

    /// Whether the file looks more like something else than like a damaged plot of this input.
    pub(super) fn is_mostly_different(&self) -> bool {
        let is_other_file = self.has_other_start && self.matching == 0 && self.length.is_none();
        is_other_file || !self.is_confirmed && self.unexplained > self.matching
    }
}
