//! The Sloth-256-189 programs: one kernel, `encode_layer`, over three fields.

use crate::{Dialect, File, Program};

const BLOCK: File = embed!("sloth/block.cl");
const ENCODE: File = embed!("sloth/encode.cl");
const OPTIONS: &str = "-cl-std=CL1.2";

/// For every vendor: one work-item a piece.
pub const PORTABLE: Program = Program {
    name: "sloth-portable",
    dialect: Dialect::Portable,
    files: &[BLOCK, embed!("sloth/field_portable.cl"), ENCODE],
    options: OPTIONS,
};

/// NVIDIA's highest throughput: one work-item a piece.
pub const PTX: Program = Program {
    name: "sloth-ptx",
    dialect: Dialect::Ptx,
    files: &[BLOCK, embed!("sloth/field_ptx.cl"), ENCODE],
    options: OPTIONS,
};

/// NVIDIA's lowest latency: [`TEAM_SIZE`] work-items a piece, in work-groups of whole warps.
pub const TEAM: Program = Program {
    name: "sloth-team",
    dialect: Dialect::Ptx,
    files: &[BLOCK, embed!("sloth/field_team.cl"), ENCODE],
    options: OPTIONS,
};

/// [`TEAM`] for compute capability 7.0 and later, where it is faster.
pub const TEAM_VOLTA: Program =
    Program { name: "sloth-team-volta", options: "-cl-std=CL1.2 -DVOLTA", ..TEAM };

/// The work-items that share a piece in [`TEAM`].
pub const TEAM_SIZE: usize = 16;

pub(crate) const PROGRAMS: &[Program] = &[PORTABLE, PTX, TEAM, TEAM_VOLTA];
