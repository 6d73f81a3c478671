//! `sloth verify`.

use std::path::Path;
use std::time::Instant;

use cl_cli::{Console, counted};
use serde_json::{Value, json};
use sloth_cli::format::pieces_in;
use sloth_cli::{Damage, Fault, Outcome, Reader};

use crate::failure::{Failure, Result, Status};
use crate::input::Input;
use crate::plot::{self, Share};
use crate::{args, progress};

pub(crate) fn run(args: &args::Verify, console: Console) -> Result<()> {
    let started = Instant::now();
    if args.plot.raw && args.original.is_none() {
        return Err(Failure::usage("a raw plot has no checksums: name the ORIGINAL after it"));
    }
    let paths: Vec<&Path> = [&*args.input].into_iter().chain(args.original.as_deref()).collect();
    let indices = args.plot.open_indices(&paths)?;
    let mut source = Input::open(&args.input)?.source()?;
    let (original, share) = match &args.original {
        Some(path) => {
            let (original, share) = Share::take(Input::open(path)?.source()?, args.shard)?;
            (Some(original), share)
        }
        None => (None, None),
    };
    let scheme = args.plot.scheme_of(&mut source, indices.as_ref(), share.as_ref())?;
    console.detail(plot::describe(&scheme));

    let total = plot::bytes_to_read(&source, &scheme, args.pieces.as_ref())?;
    let bar = progress::bar(console, "verifying", total, 0);
    let reader = Reader {
        pieces: args.pieces.clone(),
        progress: &|bytes| bar.set_position(bytes),
        ..args.hardware.reader(&source, &scheme)
    };
    let outcome = reader.verify(original.as_ref());
    bar.finish_and_clear();
    let (outcome, time, name) = (outcome?, started.elapsed(), source.name());

    let mut lines: Vec<_> = outcome.damage.iter().map(Damage::to_string).collect();
    if outcome.abridged {
        lines.push("and more, which --pieces can list".into());
    }
    if outcome.damage.is_empty() && !console.is_quiet() {
        let part = args.pieces.as_ref().map_or(String::new(), |pieces| {
            format!(" in pieces {}..{}", pieces.start, pieces.start + pieces_in(outcome.bytes))
        });
        let verdict =
            original.as_ref().map_or("is sound".into(), |o| format!("matches {}", o.name()));
        let (speed, cpu) = (progress::throughput(outcome.bytes, time), args.hardware.cpu_name());
        lines.push(format!("{name} {verdict}{part}: checked {speed} on {cpu}"));
    }
    let fields = json!({
        "ok": outcome.damage.is_empty(),
        "bytes": outcome.bytes,
        "seconds": time.as_secs_f64(),
        "bad_pieces": outcome.bad_pieces,
        "damage": outcome.damage.iter().map(to_json).collect::<Vec<_>>(),
        "abridged": outcome.abridged,
    });
    console.result(&plot::with_parameters(fields, &scheme), &lines)?;
    verdict(name, &outcome)
}

/// Fails, in one line, unless the plot is sound.
fn verdict(name: &str, outcome: &Outcome) -> Result<()> {
    let Some(first) = outcome.damage.first() else { return Ok(()) };
    let problem = match outcome.bad_pieces {
        0 => first.to_string(),
        count => counted(count, "bad piece"),
    };
    Err(Failure::new(Status::Damaged, format!("{name} failed the check: {problem}")))
}

fn to_json(damage: &Damage) -> Value {
    match damage {
        Damage::Pieces(pieces, fault) => {
            let kind = match fault {
                Fault::Checksum => "checksum",
                Fault::Header => "header",
                Fault::Misplaced => "misplaced",
                Fault::Mismatch => "mismatch",
                Fault::ShorterOriginal => "shorter-original",
            };
            json!({ "kind": kind, "start": pieces.start, "end": pieces.end })
        }
        Damage::Cut(piece) => json!({ "kind": "cut", "start": piece }),
        Damage::TrailingBytes => json!({ "kind": "trailing-bytes" }),
        Damage::LongerOriginal => json!({ "kind": "longer-original" }),
    }
}
