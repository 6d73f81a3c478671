//! `sloth repair`.

use std::time::Instant;

use cl_cli::{Console, counted};
use serde_json::json;
use sloth_plot::format::pieces_in;
use sloth_plot::{Damage, Error, Repair, Repaired};

use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::files::{self, Opening};
use crate::progress::{self, Meter};
use crate::{args, results};

pub(crate) fn run(args: &args::Repair, console: Console) -> Result<()> {
    let started = Instant::now();
    let job = files::job(&args.plot, args.shard, &[&args.input, &args.original])?;
    let (source, whole) = (files::source(&args.input)?, files::source(&args.original)?);
    let (mut plot, share) = files::plot(source, Opening::Damaged, &args.plot, &job, Some(&whole))?;
    let mut original = share.expect("an original was given");
    if let Some(place) = plot.place_in(&original)?.filter(|_| args.shard.is_none()) {
        if plot.length()?.is_none() {
            let (name, start) = (plot.source().name(), place.pieces.start);
            let message = format!(
                "{name} starts at piece {start} of {}, and its end is damaged",
                whole.name()
            );
            return Err(Failure::usage(message).advise("say where it ends with --shard K/N"));
        }
        (plot, original) = (place.plot, place.original);
    }
    console.detail(results::describe(plot.scheme().parameters()));

    let (engine, meter) = (Engine::start(&args.hardware, console)?, Meter::new(console, None));
    let repair = Repair {
        cpu: args.hardware.cpu(),
        trust_original: args.force,
        progress: &|progress| meter.show_writing(progress),
        ..Repair::new(&plot, &original, &engine)
    };
    let repaired = repair.run().map_err(|error| {
        let is_longer =
            matches!(error, Error::OtherOriginal { damage: Damage::LongerOriginal, .. });
        let pieces = plot.length_if_quick().ok().flatten().map_or(0, pieces_in);
        match files::first_shard(pieces, &whole).filter(|_| is_longer && args.shard.is_none()) {
            Some(shard) => {
                Failure::from(error).advise(&format!("for a shard, add --shard {shard}"))
            }
            None => error.into(),
        }
    })?;

    let (time, name, usage) = (started.elapsed(), plot.source().name(), engine.report(console));
    let Repaired { length, pieces, headers, trimmed, .. } = repaired;
    let counts = [
        (pieces, "wrote", "piece"),
        (headers, "wrote", "header"),
        (trimmed, "cut off", "stray byte"),
    ];
    let done = counts.into_iter().filter(|(count, ..)| *count > 0);
    let done: Vec<_> =
        done.map(|(count, verb, noun)| format!("{verb} {}", counted(count, noun))).collect();
    let checked = format!("checked {}", progress::throughput(length, time));
    let line = match done.is_empty() {
        true => format!("{name} needs no repair: {checked}"),
        false => format!("repaired {name}: {}, {checked}", done.join(", ")),
    };
    let fields = json!({
        "bytes": length,
        "mended_pieces": pieces,
        "mended_headers": headers,
        "trimmed_bytes": trimmed,
        "seconds": time.as_secs_f64(),
        "devices": usage.json,
    });
    Ok(console.summary(&results::with_scheme(fields, plot.scheme()), line)?)
}
