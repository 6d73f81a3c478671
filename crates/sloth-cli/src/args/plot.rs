//! The options that describe a plot.

use std::path::PathBuf;

use cl_cli::values::hex;
use clap::{Arg, Args, ValueHint};
use sloth_cpu::{IV_SIZE, iv};

use crate::values;

#[derive(Args)]
#[command(next_help_heading = "Plot")]
pub(crate) struct PlotOptions {
    /// The farmer's 32-byte public key, from which the base IV is derived
    #[arg(long, value_name = "HEX", group = "key", value_parser = hex::<IV_SIZE>)]
    public_key: Option<[u8; IV_SIZE]>,
    /// The 32-byte base IV itself
    #[arg(long, value_name = "HEX", group = "key", value_parser = hex::<IV_SIZE>)]
    iv: Option<[u8; IV_SIZE]>,
    /// Passes over each piece, from 1 to 4096
    #[arg(long, value_name = "N", value_parser = values::layers, allow_negative_numbers = true)]
    pub(crate) layers: Option<u32>,
    /// The index of the first piece
    #[arg(long, value_name = "N", value_parser = values::number, allow_negative_numbers = true)]
    pub(crate) first_index: Option<u64>,
    /// Subspace's headerless plot: whole pieces and no checksums; needs a key or an IV
    #[arg(long)]
    pub(crate) raw: bool,
    /// For raw plots: each piece's index, as decimal text or as little-endian u64s
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with = "first_index")]
    pub(crate) indices: Option<PathBuf>,
}

impl PlotOptions {
    pub(crate) fn base_iv(&self) -> Option<[u8; IV_SIZE]> {
        self.iv.or(self.public_key.as_ref().map(iv::from_public_key))
    }
}

/// Which plot the options are about, which decides what leaving one out means.
#[derive(Clone, Copy)]
pub(crate) enum Help {
    New,
    Existing,
    Rekeyed,
}

impl Help {
    /// Adds the heading and the defaults to the help of these options.
    pub(crate) fn applied(self) -> impl FnMut(Arg) -> Arg {
        let (heading, [iv, layers, first_index]) = match self {
            Self::New => (
                "Plot (a plot that is not raw remembers these)",
                ["default: random", "default: 1", "default: 0"],
            ),
            Self::Existing => (
                "Plot (needed only for a raw plot; any other must agree with them)",
                ["", "if raw, 1 unless given", "if raw, 0 unless given"],
            ),
            Self::Rekeyed => (
                "New plot",
                [
                    "default: PLOT's, or random if nothing else changes",
                    "default: PLOT's",
                    "default: PLOT's",
                ],
            ),
        };
        move |arg| {
            let note = match arg.get_id().as_str() {
                "iv" => iv,
                "layers" => layers,
                "first_index" => first_index,
                "public_key" | "raw" | "indices" => "",
                _ => return arg,
            };
            let help = arg.get_help().cloned().unwrap_or_default();
            let help = if note.is_empty() { help.to_string() } else { format!("{help} [{note}]") };
            arg.help(help).help_heading(heading)
        }
    }
}
