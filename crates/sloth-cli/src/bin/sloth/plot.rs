//! From the plot options to a scheme.

use std::ops::Range;
use std::path::Path;

use cl_cli::counted;
use serde_json::{Value, json};
use sloth_cli::format::{Parameters, pieces_in};
use sloth_cli::{Scheme, Source};
use sloth_cpu::{IV_SIZE, PIECE_SIZE, iv};

use crate::args::PlotOptions;
use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::values::Shard;

/// The pieces of an input that a shard covers.
pub(crate) struct Share {
    pieces: Range<u64>,
    total: u64,
}

impl Share {
    /// Narrows `source` to `shard`, if there is one.
    pub(crate) fn take(source: Source, shard: Option<Shard>) -> Result<(Source, Option<Self>)> {
        let Some(shard) = shard else { return Ok((source, None)) };
        let total = pieces_in(source.size().unwrap_or(0));
        let share = Self { pieces: shard.of(total), total };
        Ok((share.narrow(source, PIECE_SIZE as u64)?, Some(share)))
    }

    fn narrow(&self, source: Source, bytes_per_piece: u64) -> Result<Source> {
        let message =
            format!("--shard needs a file of known size, and {} is a stream", source.name());
        let part = self.pieces.start * bytes_per_piece..self.pieces.end * bytes_per_piece;
        source.narrow(part).ok_or_else(|| Failure::usage(message))
    }
}

impl PlotOptions {
    /// Refuses options that do not go together, and opens the indices.
    pub(crate) fn open_indices(&self, other_inputs: &[&Path]) -> Result<Option<Input>> {
        if self.raw && self.base_iv().is_none() {
            return Err(Failure::usage(
                "--raw needs --public-key or --iv: a raw plot stores neither",
            ));
        }
        if self.indices.is_some() && !self.raw {
            return Err(Failure::usage("--indices is for raw plots: add --raw"));
        }
        let inputs = other_inputs.iter().copied().chain(self.indices.as_deref());
        if inputs.filter(|path| input::is_dash(path)).count() > 1 {
            return Err(Failure::usage("only one input can be standard input"));
        }
        self.indices.as_deref().map(Input::open).transpose()
    }

    pub(crate) fn base_iv(&self) -> Option<[u8; IV_SIZE]> {
        self.iv.or(self.public_key.as_ref().map(iv::from_public_key))
    }

    /// The scheme that these options spell out.
    pub(crate) fn scheme(
        &self,
        base_iv: [u8; IV_SIZE],
        indices: Option<&Input>,
        share: Option<&Share>,
    ) -> Result<Scheme> {
        let first_index = self.first_index_of(share)?;
        let parameters = Parameters { layers: self.layers.unwrap_or(1), base_iv, first_index };
        if !self.raw {
            return Ok(Scheme::described(parameters));
        }
        let indices = match (indices.map(Input::source).transpose()?, share) {
            (Some(indices), Some(share)) => {
                let (name, wanted) = (indices.name().into(), share.total * 8);
                if let Some(size) = indices.size().filter(|&size| size != wanted) {
                    return Err(
                        sloth_cli::Error::IndexCount { name, too_few: size < wanted }.into()
                    );
                }
                Some(share.narrow(indices, 8)?)
            }
            (indices, _) => indices,
        };
        Ok(Scheme::raw(parameters, indices))
    }

    /// The scheme of an existing plot. Options that contradict its header are refused.
    pub(crate) fn scheme_of(
        &self,
        plot: &mut Source,
        indices: Option<&Input>,
        share: Option<&Share>,
    ) -> Result<Scheme> {
        if let (true, Some(base_iv)) = (self.raw, self.base_iv()) {
            return self.scheme(base_iv, indices, share);
        }
        let scheme = Scheme::of(plot)?;
        let Parameters { layers, base_iv, first_index } = *scheme.parameters();
        let stored = if self.base_iv().is_some_and(|given| given != base_iv) {
            "another key or IV".into()
        } else if self.layers.is_some_and(|given| given != layers) {
            counted(layers.into(), "layer")
        } else if self.first_index.is_some() && self.first_index_of(share)? != first_index {
            format!("first index {first_index}")
        } else {
            return Ok(scheme);
        };
        Err(Failure::usage(format!("{} was encoded with {stored}", plot.name())))
    }

    fn first_index_of(&self, share: Option<&Share>) -> Result<u64> {
        let skipped = share.map_or(0, |share| share.pieces.start);
        Ok(self
            .first_index
            .unwrap_or(0)
            .checked_add(skipped)
            .ok_or(sloth_cli::Error::IndexOverflow)?)
    }
}

/// The bytes that a pass over `pieces` of a plot will deal with, if that can be known.
pub(crate) fn bytes_to_read(
    plot: &Source,
    scheme: &Scheme,
    pieces: Option<&Range<u64>>,
) -> Result<Option<u64>> {
    let Range { start, end } = pieces.cloned().unwrap_or(0..u64::MAX);
    let within = |length: u64, piece: u64| piece.saturating_mul(PIECE_SIZE as u64).min(length);
    Ok(scheme.length_of(plot)?.map(|length| within(length, end) - within(length, start)))
}

/// The parameters for `--verbose`.
pub(crate) fn describe(scheme: &Scheme) -> String {
    let Parameters { layers, base_iv, first_index } = *scheme.parameters();
    let (layers, base_iv) = (counted(layers.into(), "layer"), hex::encode(base_iv));
    format!("{layers}, first index {first_index}, base IV {base_iv}")
}

/// The JSON object `fields` with the parameters added.
pub(crate) fn with_parameters(mut fields: Value, scheme: &Scheme) -> Value {
    let Parameters { layers, base_iv, first_index } = *scheme.parameters();
    fields["layers"] = json!(layers);
    fields["base_iv"] = json!(hex::encode(base_iv));
    fields["first_index"] = json!(first_index);
    fields["raw"] = json!(scheme.is_raw());
    fields
}
