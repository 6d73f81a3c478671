//! The command line. Its doc comments are the help text and the man page.

mod hardware;
mod plot;

use std::path::{Path, PathBuf};
use std::time::Duration;

use cl_cli::{SharedCommand, Verbosity};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use sloth_plot::{Existing, Shard};

pub(crate) use self::hardware::Hardware;
pub(crate) use self::plot::{Help, PlotOptions};
use crate::values::{self, Pieces};

const EXAMPLES: &str = "\
Examples:
  sloth encode data.bin data.plot
  sloth verify data.plot data.bin
  sloth decode data.plot copy.bin
  tar c photos | sloth encode - photos.plot
  sloth encode --across /mnt/a --across /mnt/b data.bin data.plot
  sloth decode --keep-going damaged.plot rescued.bin
  sloth repair damaged.plot data.bin";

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
    #[command(mut_args(Help::New.applied()))]
    Encode(Encode),
    /// Turn a plot back into its file
    #[command(mut_args(Help::Existing.applied()))]
    Decode(Decode),
    /// Check plots without writing, and name any bad pieces
    #[command(mut_args(Help::Existing.applied()))]
    #[command(override_usage = "sloth verify [OPTIONS] <PLOT> [ORIGINAL]\n       \
        sloth verify [OPTIONS] --each <PLOT>...")]
    Verify(Verify),
    /// Show the parameters of plots, and how far unfinished ones have got
    Info {
        /// The plots, or - for standard input
        #[arg(value_name = "PLOT", required = true, value_hint = ValueHint::FilePath)]
        plots: Vec<PathBuf>,
    },
    /// Copy encoded pieces out of a plot, to answer a challenge
    #[command(mut_args(Help::Existing.applied()))]
    Extract(Extract),
    /// Mend a damaged plot in place, from its original
    #[command(mut_args(Help::Existing.applied()))]
    Repair(Repair),
    /// Encode a plot again under other parameters, in one pass
    #[command(mut_args(Help::Rekeyed.applied()))]
    Rekey(Rekey),
    /// Join shards into the plot that one machine would have made
    Join(Join),
    /// Measure this machine's devices for a few seconds
    Bench(Bench),
    #[command(flatten)]
    Shared(SharedCommand),
}

impl Command {
    /// Where the data goes.
    pub(crate) fn output(&self) -> Option<&Path> {
        match self {
            Self::Encode(Encode { output, .. })
            | Self::Decode(Decode { output, .. })
            | Self::Extract(Extract { output, .. })
            | Self::Rekey(Rekey { output, .. })
            | Self::Join(Join { output, .. }) => Some(output),
            _ => None,
        }
    }
}

#[derive(Args)]
pub(crate) struct Encode {
    /// The file to encode, or - for standard input
    #[arg(value_name = "IN", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// The plot to write, or - for standard output; with --across, its name in each folder
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub(crate) output: PathBuf,
    #[command(flatten)]
    pub(crate) run: Run,
    /// Encode only the Kth of N equal shares of IN, counting from 1
    #[arg(long, value_name = "K/N", value_parser = values::shard)]
    pub(crate) shard: Option<Shard>,
    /// Write one shard to each of these folders, all at once; give it once for each
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with = "shard")]
    pub(crate) across: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Rekey {
    /// The plot, which must have headers, or - for standard input
    #[arg(value_name = "PLOT", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// The new plot, or - for standard output; with --force it may be PLOT
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub(crate) output: PathBuf,
    #[command(flatten)]
    pub(crate) run: Run,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

// The options of a run that can be resumed.
#[derive(Args)]
pub(crate) struct Run {
    /// Replace OUT, or start over on an unfinished one
    #[arg(short, long)]
    force: bool,
    /// Continue an interrupted run, if there is one; a finished one is checked and accepted
    #[arg(long)]
    resume: bool,
    /// How much of an unfinished plot --resume checks against the input
    #[arg(
        long,
        value_name = "WHAT",
        default_value = "all",
        ignore_case = true,
        requires = "resume"
    )]
    pub(crate) recheck: Recheck,
    /// The most work that a crash may lose, even if that costs speed [default: 5 or the pieces in
    /// flight, whichever is more]
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    pub(crate) max_loss: Option<Duration>,
}

impl Run {
    pub(crate) fn existing(&self) -> Existing {
        Existing { replace: self.force, resume: self.resume }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Recheck {
    All,
    End,
}

#[derive(Args)]
pub(crate) struct Decode {
    /// The plot, or - for standard input
    #[arg(value_name = "PLOT", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub(crate) output: PathBuf,
    /// Replace OUT
    #[arg(short, long)]
    pub(crate) force: bool,
    /// Rescue all that can be had from a damaged plot: lost pieces become zeros, and are listed
    #[arg(long)]
    pub(crate) keep_going: bool,
    /// Decode only these 4096-byte pieces, counting from 0, as in 7,20..30,100..
    #[arg(long, value_name = "LIST", value_parser = values::pieces)]
    pub(crate) pieces: Option<Pieces>,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Extract {
    /// The plot, or - for standard input
    #[arg(value_name = "PLOT", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub(crate) output: PathBuf,
    /// Replace OUT
    #[arg(short, long)]
    pub(crate) force: bool,
    /// The 4096-byte pieces to copy, in this order, counting from 0, as in 7,20..30,100..
    #[arg(long, value_name = "LIST", value_parser = values::pieces)]
    pub(crate) pieces: Pieces,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// PLOT, and then any ORIGINAL that it must be the encoding of, which a raw plot needs; one
    /// may be - for standard input
    #[arg(value_name = "PLOT", required = true, value_hint = ValueHint::FilePath)]
    pub(crate) files: Vec<PathBuf>,
    /// Every file is a plot: give a line for each
    #[arg(long, conflicts_with_all = ["shard", "raw"])]
    pub(crate) each: bool,
    /// Check only these 4096-byte pieces, counting from 0, as in 7,20..30,100..
    #[arg(long, value_name = "LIST", value_parser = values::pieces)]
    pub(crate) pieces: Option<Pieces>,
    /// Check only so many random pieces
    #[arg(long, value_name = "N", value_parser = values::count, conflicts_with = "pieces")]
    pub(crate) sample: Option<u64>,
    /// Picks the sample, so that it can be checked again [default: random]
    #[arg(long, value_name = "N", value_parser = values::number, requires = "sample")]
    pub(crate) seed: Option<u64>,
    /// PLOT is what `sloth extract` wrote for --pieces; needs ORIGINAL, and the key or IV
    #[arg(long, requires_all = ["pieces", "key"], conflicts_with = "each")]
    pub(crate) extracted: bool,
    /// PLOT is this share of ORIGINAL; any share but the first is found without it
    #[arg(long, value_name = "K/N", value_parser = values::shard)]
    pub(crate) shard: Option<Shard>,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Repair {
    /// The plot to mend
    #[arg(value_name = "PLOT", value_hint = ValueHint::FilePath)]
    pub(crate) input: PathBuf,
    /// The file that it was encoded from
    #[arg(value_hint = ValueHint::FilePath)]
    pub(crate) original: PathBuf,
    /// Go on even if most pieces differ, or whole ones are cut off, and they have no checksums
    #[arg(short, long)]
    pub(crate) force: bool,
    /// PLOT is this share of ORIGINAL; needed for the first share, and for one that is cut short
    #[arg(long, value_name = "K/N", value_parser = values::shard)]
    pub(crate) shard: Option<Shard>,
    #[command(flatten)]
    pub(crate) plot: PlotOptions,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Join {
    /// All the shards, in any order; they must have headers, and one key or IV
    #[arg(value_name = "SHARD", required = true, value_hint = ValueHint::FilePath)]
    pub(crate) inputs: Vec<PathBuf>,
    /// How many shards were made
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub(crate) shards: u64,
    /// The plot to write, or - for standard output
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub(crate) output: PathBuf,
    /// Replace OUT
    #[arg(short, long)]
    pub(crate) force: bool,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Bench {
    /// How long each measurement lasts, at the least
    #[arg(long, value_name = "SECONDS", default_value = "0.7", value_parser = values::seconds)]
    pub(crate) seconds: Duration,
    /// Passes over each piece, from 1 to 4096
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::layers)]
    #[arg(allow_negative_numbers = true)]
    pub(crate) layers: u32,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}
