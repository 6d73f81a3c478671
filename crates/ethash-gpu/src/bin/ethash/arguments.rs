//! The command line.

use std::num::NonZeroUsize;

use cl_cli::values::{hex, threads};
use cl_cli::{Console, SharedCommand, Verbosity};
use clap::{Args, Parser, Subcommand, ValueEnum};
use ethash_gpu::{Chain, Epoch, Error, Searcher, Selection, Target};

use crate::values;

const NOTES: &str = "\
Numbers are decimal, or hex after 0x. Hashes are 64 hex digits, with or without 0x.

Exit status: 0 on success, even for a range with no solution; 1 for an invalid proof of work; \
2 for an error; 130 for a search stopped by Ctrl-C.";

/// Offline Ethash hashing, verification and nonce search
#[derive(Parser)]
#[command(name = "ethash", version, after_help = NOTES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Whose epochs to follow
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "eth")]
    pub(crate) chain: ChainName,
    #[command(flatten)]
    pub(crate) verbosity: Verbosity,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Hash one nonce on the CPU
    Hash {
        #[command(flatten)]
        block: Block,
        /// The nonce
        #[arg(long, value_name = "N", value_parser = values::integer)]
        nonce: u64,
    },
    /// Check a block's proof of work on the CPU
    Verify {
        #[command(flatten)]
        block: Block,
        /// The block's nonce
        #[arg(long, value_name = "N", value_parser = values::integer)]
        nonce: u64,
        /// The block's mix digest
        #[arg(long, value_name = "HEX", value_parser = hex::<32>)]
        mix_digest: [u8; 32],
        /// The block's difficulty
        #[arg(long = "difficulty", value_name = "D", value_parser = values::difficulty)]
        target: Target,
    },
    /// List every nonce in a range that meets a difficulty
    Search(SearchArguments),
    /// Measure each device's hash rate beside the limit that its memory sets
    Bench(BenchArguments),
    #[command(flatten)]
    Shared(SharedCommand),
}

#[derive(Args)]
pub(crate) struct SearchArguments {
    #[command(flatten)]
    pub(crate) block: Block,
    /// On average, one nonce in D is a solution
    #[arg(long = "difficulty", value_name = "D", value_parser = values::difficulty)]
    pub(crate) target: Target,
    /// The first nonce [default: a random one]
    #[arg(long, value_name = "N", value_parser = values::integer)]
    pub(crate) start: Option<u64>,
    /// How many nonces to search; after 2^64 - 1 comes 0
    #[arg(long, value_name = "N", value_parser = values::integer)]
    pub(crate) count: u64,
    /// End at the earliest solution
    #[arg(long)]
    pub(crate) first: bool,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct BenchArguments {
    /// The block whose epoch sets the size of the dataset
    #[arg(long, value_name = "N", value_parser = values::integer, default_value = "0")]
    pub(crate) block: u64,
    /// How long to search, up to an hour
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub(crate) seconds: u64,
    #[command(flatten)]
    pub(crate) hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Block {
    /// The block's number, up to 61439999 (eth) or 122879999 (etc)
    #[arg(long = "block", value_name = "N", value_parser = values::integer)]
    number: u64,
    /// The Keccak-256 hash of the block's header without its nonce and mix digest
    #[arg(long, value_name = "HEX", value_parser = hex::<32>)]
    pub(crate) header: [u8; 32],
}

impl Block {
    pub(crate) fn epoch(&self, chain: Chain) -> Result<Epoch, Error> {
        Epoch::of_block(chain, self.number)
    }
}

#[derive(Args)]
pub(crate) struct Hardware {
    /// A comma list of auto, cpu, gpu, device numbers, UUIDs, PCI addresses, vendors or parts of
    /// names; a leading - excludes. auto is every GPU, or the CPU when none works
    #[arg(long, value_name = "LIST", default_value = "auto", allow_hyphen_values = true)]
    devices: Selection,
    /// How many CPU threads hash, up to 1024 [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads)]
    threads: Option<NonZeroUsize>,
}

impl Hardware {
    pub(crate) fn start(self, console: Console) -> anyhow::Result<Searcher> {
        let mut builder = Searcher::builder().devices(self.devices);
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        let searcher = builder.build()?;
        if let Some(reason) = searcher.no_gpu() {
            console.warn(format_args!("searching on the CPU, which is slow: {reason}"));
        }
        Ok(searcher)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ChainName {
    /// Ethereum
    Eth,
    /// Ethereum Classic, with ECIP-1099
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
