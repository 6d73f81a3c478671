//! What can be wrong with a plot.

use std::fmt;
use std::ops::Range;

/// Something wrong with a plot. Pieces are counted from 0 at the start of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Damage {
    /// Something is wrong with these pieces.
    Pieces(Range<u64>, Fault),
    /// The header in front of this piece is damaged or out of place. Any pieces that this costs
    /// are listed apart.
    Header(u64),
    /// The file ends too soon. Any pieces from this one on are lost.
    Cut(u64),
    /// The file goes on after the end of the plot.
    TrailingBytes,
    /// The original goes on after the end of what the plot holds.
    LongerOriginal,
}

/// What is wrong with a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It fails its checksum.
    Checksum,
    /// Its checksum was lost with its header.
    Header,
    /// Its group belongs elsewhere or to another plot.
    Misplaced,
    /// The disk cannot read it.
    Unreadable,
    /// Its group is not in the file.
    Missing,
    /// It is whole, but lost or inserted bytes have moved it.
    Shifted,
    /// It is not the encoding of the original.
    Mismatch,
    /// The original ends before it does.
    ShorterOriginal,
}

impl Fault {
    /// Whether such a piece cannot be trusted.
    pub fn is_loss(self) -> bool {
        self != Self::Shifted
    }
}

impl Damage {
    /// Whether some of the input cannot be had because of this.
    pub fn is_loss(&self) -> bool {
        match self {
            Self::Pieces(_, fault) => fault.is_loss(),
            Self::Cut(_) => true,
            Self::Header(_) | Self::TrailingBytes | Self::LongerOriginal => false,
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pieces(pieces, fault) => write!(f, "pieces {pieces:?} {fault}"),
            Self::Header(piece) => write!(f, "the header at piece {piece} is damaged or misplaced"),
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
            Self::Unreadable => "cannot be read from the disk",
            Self::Missing => "are missing from the file",
            Self::Shifted => "are whole, but shifted by lost or inserted bytes",
            Self::Mismatch => "do not match the original",
            Self::ShorterOriginal => "pass the end of the original",
        })
    }
}
