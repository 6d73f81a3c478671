//! The command line. Its doc comments are the help text and the man page.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cl_cli::values::{hex, threads};
use cl_cli::{SharedCommand, Verbosity};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, ValueHint};
use ethash_gpu::{Chain, Selection, Target};

use crate::values;

const NOTES: &str = "\
Numbers are decimal, or hex after 0x. Hashes are 64 hex digits, with or without 0x.

Examples:
  ethash verify --chain etc block.json
  geth export blocks.rlp 0 99999 && ethash verify blocks.rlp
  ethash search header.json --first";

const VERIFY_USAGE: &str = "\
ethash verify [OPTIONS] <FILE>...
       ethash verify [OPTIONS] --block <N> --header <HEX> --nonce <N> --mix-digest <HEX> --difficulty <D>";

const SEARCH_USAGE: &str = "\
ethash search [OPTIONS] <FILE> <--count <N>|--first>
       ethash search [OPTIONS] --block <N> --header <HEX> <--difficulty <D>|--target <HEX>> <--count <N>|--first>";

/// Verify Ethash blocks, and search for nonces on GPUs
#[derive(Parser)]
#[command(name = "ethash", version, after_help = NOTES, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Whose epochs to follow: Ethereum's, or Ethereum Classic's with ECIP-1099
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "eth")]
    pub(crate) chain: ChainName,
    #[command(flatten)]
    pub(crate) verbosity: Verbosity,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check the proofs of work of blocks on the CPU
    #[command(override_usage = VERIFY_USAGE)]
    Verify(Verify),
    /// List every nonce in a range that meets a difficulty
    #[command(override_usage = SEARCH_USAGE)]
    Search(Search),
    /// Hash one nonce on the CPU
    Hash(Hash),
    /// Measure each device's hash rate beside the limit that its memory sets
    Bench(Bench),
    #[command(flatten)]
    Shared(SharedCommand),
}

#[derive(Args)]
#[command(group = ArgGroup::new("input").args(["files", "block"]).required(true))]
#[command(group = ArgGroup::new("proof").arg("block").requires_all(["nonce", "mix_digest"]))]
pub(crate) struct Verify {
    /// Blocks or headers as a node gives them, in JSON or RLP; - is standard input
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["header", "nonce", "mix_digest", "bound"])]
    pub(crate) files: Vec<PathBuf>,
    /// How many threads check the files, up to 1024 [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub(crate) threads: Option<NonZeroUsize>,
    #[command(flatten)]
    pub(crate) work: Work,
    /// The block's nonce
    #[arg(long, value_name = "N", value_parser = values::nonce)]
    pub(crate) nonce: Option<u64>,
    /// The block's mix digest, which its JSON calls mixHash
    #[arg(long, value_name = "HEX", value_parser = hex::<32>)]
    pub(crate) mix_digest: Option<[u8; 32]>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("input").args(["file", "block"]).required(true))]
#[command(group = ArgGroup::new("end").args(["count", "first"]).required(true).multiple(true))]
pub(crate) struct Search {
    /// One header in JSON or RLP, or - for standard input; it sets the block, the seal hash and
    /// the default difficulty
    #[arg(value_hint = ValueHint::FilePath, conflicts_with = "header")]
    pub(crate) file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) work: Work,
    /// The first nonce [default: a random one]
    #[arg(long, value_name = "N", value_parser = values::integer)]
    pub(crate) start: Option<u64>,
    /// How many nonces to search; after 2^64 - 1 comes 0
    #[arg(long, value_name = "N", value_parser = values::integer)]
    pub(crate) count: Option<u64>,
    /// End at the earliest solution
    #[arg(long)]
    pub(crate) first: bool,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Hash {
    /// The block's number, up to 61439999 (eth) or 122879999 (etc)
    #[arg(long, value_name = "N", value_parser = values::integer)]
    pub(crate) block: u64,
    /// The seal hash: Keccak-256 of the block's header without its nonce and mix digest
    #[arg(long, value_name = "HEX", value_parser = hex::<32>)]
    pub(crate) header: [u8; 32],
    /// The nonce
    #[arg(long, value_name = "N", value_parser = values::nonce)]
    pub(crate) nonce: u64,
}

#[derive(Args)]
pub(crate) struct Bench {
    /// The block whose epoch sets the size of the DAG
    #[arg(long, value_name = "N", value_parser = values::integer, default_value = "0")]
    pub(crate) block: u64,
    /// How long to search, up to an hour
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub(crate) seconds: u64,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

// What a header gives, as options. `--block` requires the seal hash and one of the last two.
#[derive(Args)]
pub(crate) struct Work {
    /// The block's number, up to 61439999 (eth) or 122879999 (etc)
    #[arg(long, value_name = "N", value_parser = values::integer)]
    #[arg(requires = "header", requires = "bound")]
    pub(crate) block: Option<u64>,
    /// The seal hash: Keccak-256 of the block's header without its nonce and mix digest
    #[arg(long, value_name = "HEX", value_parser = hex::<32>)]
    pub(crate) header: Option<[u8; 32]>,
    /// The difficulty: on average, one nonce in D meets it
    #[arg(long, value_name = "D", value_parser = values::difficulty, group = "bound")]
    difficulty: Option<Target>,
    /// In place of the difficulty: the highest hash that passes, as eth_getWork gives it
    #[arg(long, value_name = "HEX", value_parser = values::target, group = "bound")]
    target: Option<Target>,
}

impl Work {
    pub(crate) fn target(&self) -> Option<Target> {
        self.difficulty.or(self.target)
    }
}

#[derive(Args)]
pub(crate) struct Hardware {
    /// A comma list of auto, cpu, gpu, and numbers or names from `ethash devices`; a leading -
    /// excludes. auto is every GPU, or the CPU when none works
    #[arg(long, value_name = "LIST", default_value = "auto", allow_hyphen_values = true)]
    pub(crate) devices: Selection,
    /// How many CPU threads hash, up to 1024 [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub(crate) threads: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ChainName {
    Eth,
    Etc,
}

impl From<ChainName> for Chain {
    fn from(name: ChainName) -> Self {
        match name {
            ChainName::Eth => Self::Ethereum,
            ChainName::Etc => Self::EthereumClassic,
        }
    }
}
