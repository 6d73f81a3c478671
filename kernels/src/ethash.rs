//! The Ethash programs.

use crate::Program;

pub(crate) const PROGRAMS: &[Program] = &[];
