//! The Sloth-256-189 programs.

use crate::Program;

pub(crate) const PROGRAMS: &[Program] = &[];
