//! The options that say what computes.

use std::num::NonZeroUsize;

use cl_cli::values::threads;
use cl_core::Selection;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sloth_cpu::Backend;
use sloth_plot::Cpu;

#[derive(Args, Default)]
#[command(next_help_heading = "Hardware")]
pub(crate) struct Hardware {
    /// What encodes: a comma list of auto, cpu, gpu, and numbers or names from `sloth devices`;
    /// checking and decoding are always on the CPU [default for encoding: auto]
    #[arg(long, value_name = "LIST", default_value = "auto", hide_default_value = true)]
    #[arg(allow_hyphen_values = true)]
    pub(crate) devices: Selection,
    /// The most CPU threads that compute at once [default and limit: one a core]
    #[arg(long, value_name = "N", value_parser = threads, allow_negative_numbers = true)]
    threads: Option<NonZeroUsize>,
    /// The CPU's arithmetic [default: the fastest that it has]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Backend::NAMES)
        .try_map(|name| name.parse::<Backend>()))]
    cpu_backend: Option<Backend>,
}

impl Hardware {
    pub(crate) fn cpu(&self) -> Cpu {
        Cpu::new(self.threads.unwrap_or(NonZeroUsize::MAX), self.cpu_backend.unwrap_or_default())
    }

    /// How a summary names the CPU.
    pub(crate) fn cpu_name(&self) -> String {
        format!("CPU ({})", self.cpu_backend.unwrap_or_default())
    }
}
