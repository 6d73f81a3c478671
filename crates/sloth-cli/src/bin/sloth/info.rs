//! `sloth info`.

use std::path::Path;

use cl_cli::Console;
use indicatif::DecimalBytes;
use serde_json::json;
use sloth_cli::format::{Parameters, VERSION, pieces_in};
use sloth_cli::{Reader, Scheme};

use crate::failure::{Failure, Result, Status};
use crate::input::Input;
use crate::plot;

pub(crate) fn run(path: &Path, console: Console) -> Result<()> {
    let mut source = Input::open(path)?.source()?;
    let scheme = Scheme::of(&mut source)?;
    let length = match source.size() {
        Some(_) => scheme.length_of(&source)?,
        // Only the end of a stream tells its length.
        None => {
            let outcome = Reader::new(&source, &scheme).verify(None)?;
            outcome.length.filter(|_| outcome.damage.is_empty())
        }
    };
    let Parameters { layers, base_iv, first_index } = *scheme.parameters();
    let known = |show: fn(u64) -> String| length.map_or("unknown".into(), show);
    let lines = [
        format!("format version  {VERSION}"),
        format!("length          {}", known(|n| format!("{n} bytes ({})", DecimalBytes(n)))),
        format!("pieces          {}", known(|length| pieces_in(length).to_string())),
        format!("layers          {layers}"),
        format!("first index     {first_index}"),
        format!("base IV         {}", hex::encode(base_iv)),
    ];
    let fields = json!({ "version": VERSION, "length": length, "pieces": length.map(pieces_in) });
    console.result(&plot::with_parameters(fields, &scheme), &lines)?;
    if length.is_none() {
        let message =
            format!("{} is cut short or damaged: `sloth verify` says where", source.name());
        return Err(Failure::new(Status::Damaged, message));
    }
    Ok(())
}
