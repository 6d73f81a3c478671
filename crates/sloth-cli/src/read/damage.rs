use std::fmt;
use std::ops::Range;

/// Something wrong with a plot. Pieces are counted from 0 at the start of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Damage {
    /// These pieces cannot be trusted. The range is empty for a group that is a header alone.
    Pieces(Range<u64>, Fault),
    /// The file ends too soon. Any pieces from this one on are lost.
    Cut(u64),
    /// The file goes on after the end of the plot.
    TrailingBytes,
    /// The original goes on after the end of what the plot holds.
    LongerOriginal,
}

/// Why pieces cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// They fail their checksums.
    Checksum,
    /// The header with their checksums is damaged.
    Header,
    /// Their group is sound, but belongs elsewhere or to another plot.
    Misplaced,
    /// They are not the encoding of the original.
    Mismatch,
    /// The original ends before they do.
    ShorterOriginal,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pieces(pieces, _) if pieces.is_empty() => {
                write!(f, "the header at piece {} is damaged or misplaced", pieces.start)
            }
            Self::Pieces(pieces, fault) => write!(f, "pieces {pieces:?} {fault}"),
            Self::Cut(piece) => write!(f, "the file is cut short at piece {piece}"),
            Self::TrailingBytes => f.write_str("stray bytes follow the end of the plot"),
            Self::LongerOriginal => f.write_str("the original is longer than the plot"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Checksum => "fail their checksums",
            Self::Header => "have a damaged header",
            Self::Misplaced => "are out of order or from another plot",
            Self::Mismatch => "do not match the original",
            Self::ShorterOriginal => "pass the end of the original",
        })
    }
}

/// Appends `damage`, joining it to the last entry if that has the same fault and touches it.
pub(super) fn append(list: &mut Vec<Damage>, damage: Damage) {
    match (list.last_mut(), damage) {
        (Some(Damage::Pieces(last, last_fault)), Damage::Pieces(pieces, fault))
            if *last_fault == fault && last.end == pieces.start =>
        {
            last.end = pieces.end;
        }
        (_, damage) => list.push(damage),
    }
}
