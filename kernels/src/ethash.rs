//! The Ethash programs.

use crate::{Dialect, Program};

/// The kernels `generate`, `search` and `read_rows`, for every vendor and every epoch.
pub const PORTABLE: Program = Program {
    name: "ethash",
    dialect: Dialect::Portable,
    files: &[
        embed!("ethash/common.cl"),
        embed!("ethash/keccak.cl"),
        embed!("ethash/generate.cl"),
        embed!("ethash/search.cl"),
        embed!("ethash/read_rows.cl"),
    ],
    options: "-cl-std=CL1.2",
};

pub(crate) const PROGRAMS: &[Program] = &[PORTABLE];
