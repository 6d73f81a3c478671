//! The command line. Its doc comments are the help text and the man page.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use cl_cli::values::{hex, threads};
use cl_cli::{SharedCommand, Verbosity};
use cl_core::Selection;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueHint};
use sloth_cli::{Reader, Scheme, Source};
use sloth_cpu::{Backend, IV_SIZE};

use crate::output;
use crate::values::{self, Shard};

const EXAMPLES: &str = "\
Examples:
  sloth encode data.bin data.plot
  sloth verify data.plot data.bin
  sloth decode data.plot copy.bin
  tar c photos | sloth encode - photos.plot";

/// Encode files into Sloth-256-189 plots on GPUs and CPUs, and get them back
#[derive(Parser)]
#[command(name = "sloth", version, after_help = EXAMPLES, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) verbosity: Verbosity,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Turn a file into a plot
    Encode(Encode),
    /// Turn a plot back into its file
    Decode(Decode),
    /// Check a plot without writing, and name any bad pieces
    Verify(Verify),
    /// Show a plot's parameters
    Info {
        /// The plot, or - for standard input
        #[arg(value_hint = ValueHint::FilePath)]
        plot: PathBuf,
    },
    /// Measure this machine's devices for a few seconds
    Bench(Bench),
    #[command(flatten)]
    Shared(SharedCommand),
}

impl Command {
    pub(crate) fn writes_data_to_stdout(&self) -> bool {
        match self {
            Self::Encode(Encode { output, .. }) | Self::Decode(Decode { output, .. }) => {
                output::is_stdout(output)
            }
            _ => false,
        }
    }
}

#[derive(Args)]
pub(crate) struct Encode {
    /// The file to encode, or - for standard input
    #[arg(value_name = "IN", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// The plot to write, or - for standard output
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub(crate) output: PathBuf,
    /// Replace OUT, or start over on an unfinished one
    #[arg(short, long)]
    pub(crate) force: bool,
    /// Continue an interrupted run, if there is one
    #[arg(long)]
    pub(crate) resume: bool,
    /// The most work that a crash may lose
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = values::seconds)]
    pub(crate) max_loss: Duration,
    /// Encode only the Kth of N equal shares of IN, counting from 1
    #[arg(long, value_name = "K/N")]
    pub(crate) shard: Option<Shard>,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Decode {
    /// The plot, or - for standard input
    #[arg(value_name = "IN", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub(crate) output: PathBuf,
    /// Replace OUT
    #[arg(short, long)]
    pub(crate) force: bool,
    /// Decode only the 4096-byte pieces from A up to but not including B, counting from 0
    #[arg(long, value_name = "A..B", value_parser = values::pieces)]
    pub(crate) pieces: Option<Range<u64>>,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// The plot, or - for standard input
    #[arg(value_name = "PLOT", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// Also check that the plot is the encoding of this file; a raw plot needs it
    #[arg(value_hint = ValueHint::FilePath)]
    pub(crate) original: Option<PathBuf>,
    /// Check only the 4096-byte pieces from A up to but not including B, counting from 0
    #[arg(long, value_name = "A..B", value_parser = values::pieces)]
    pub(crate) pieces: Option<Range<u64>>,
    /// PLOT was encoded from ORIGINAL with this --shard
    #[arg(long, value_name = "K/N", requires = "original")]
    pub(crate) shard: Option<Shard>,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Bench {
    /// How long each measurement lasts
    #[arg(long, value_name = "SECONDS", default_value = "0.7", value_parser = values::seconds)]
    pub(crate) seconds: Duration,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
#[command(next_help_heading = "Plot (a plot that is not raw remembers these)")]
pub(crate) struct PlotOptions {
    /// The farmer's 32-byte public key, from which the base IV is derived
    #[arg(long, value_name = "HEX", group = "key", value_parser = hex::<IV_SIZE>)]
    pub(crate) public_key: Option<[u8; IV_SIZE]>,
    /// The 32-byte base IV itself [default: random]
    #[arg(long, value_name = "HEX", group = "key", value_parser = hex::<IV_SIZE>)]
    pub(crate) iv: Option<[u8; IV_SIZE]>,
    /// Passes over each piece, from 1 to 4096 [default: 1]
    #[arg(long, value_name = "N", value_parser = values::layers, allow_negative_numbers = true)]
    pub(crate) layers: Option<u32>,
    /// The index of the first piece [default: 0]
    #[arg(long, value_name = "N", value_parser = values::number, allow_negative_numbers = true)]
    pub(crate) first_index: Option<u64>,
    /// Subspace's headerless plot: whole pieces and no checksums; needs a key or an IV
    #[arg(long)]
    pub(crate) raw: bool,
    /// Each piece's index, as one little-endian u64 a slot; for raw plots
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with = "first_index")]
    pub(crate) indices: Option<PathBuf>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Hardware")]
pub(crate) struct Hardware {
    /// A comma list of auto, cpu, gpu, and numbers or names from `sloth devices`; decoding is
    /// always on the CPU
    #[arg(long, value_name = "LIST", default_value = "auto", allow_hyphen_values = true)]
    pub(crate) devices: Selection,
    /// The most CPU threads to compute on [default: one a core]
    #[arg(long, value_name = "N", value_parser = threads, allow_negative_numbers = true)]
    pub(crate) threads: Option<NonZeroUsize>,
    /// The CPU's arithmetic [default: the fastest that it has]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Backend::NAMES)
        .try_map(|name| name.parse::<Backend>()))]
    pub(crate) cpu_backend: Option<Backend>,
}

impl Hardware {
    pub(crate) fn threads(&self) -> NonZeroUsize {
        self.threads
            .or_else(|| std::thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN)
    }

    pub(crate) fn backend(&self) -> Backend {
        self.cpu_backend.unwrap_or_else(Backend::best)
    }

    /// A pass over a whole plot on these threads.
    pub(crate) fn reader<'a>(&self, plot: &'a Source, scheme: &'a Scheme) -> Reader<'a> {
        Reader { threads: self.threads(), backend: self.backend(), ..Reader::new(plot, scheme) }
    }

    /// How a summary names the CPU.
    pub(crate) fn cpu_name(&self) -> String {
        format!("CPU ({})", self.backend())
    }
}
