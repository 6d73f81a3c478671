//! `sloth decode`.

use std::time::Instant;

use cl_cli::{Console, interrupt};
use serde_json::json;
use sloth_cli::format::pieces_in;
use sloth_cli::{Error, Reader};

use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::output::Output;
use crate::staged::Staged;
use crate::{args, plot, progress};

pub(crate) fn run(args: &args::Decode, console: Console) -> Result<()> {
    let started = Instant::now();
    let indices = args.plot.open_indices(&[&args.input])?;
    let input = Input::open(&args.input)?;
    let mut source = input.source()?;
    let scheme = args.plot.scheme_of(&mut source, indices.as_ref(), None)?;
    let total = plot::bytes_to_read(&source, &scheme, args.pieces.as_ref())?;
    console.detail(plot::describe(&scheme));

    let inputs: Vec<_> = [&input].into_iter().chain(&indices).collect();
    let output = Output::open(&args.output, args.force, &inputs)?;
    output.staged().map(Staged::start_over).transpose()?;
    let paths = output.staged().map(|staged| staged.paths.clone());
    let bar = progress::bar(console, "decoding", total, 0);
    let discard = move || paths.iter().for_each(|paths| paths.discard());
    let on_signal = discard.clone();
    interrupt::set_cleanup(move || {
        on_signal();
        None
    });

    let reader = Reader {
        pieces: args.pieces.clone(),
        progress: &|bytes| bar.set_position(bytes),
        ..args.hardware.reader(&source, &scheme)
    };
    let decode = || {
        let bytes = reader.decode(&output.sink()?).map_err(explain)?;
        output.commit().map(|()| bytes)
    };
    let bytes = decode().inspect_err(|_| discard())?;
    bar.finish_and_clear();

    let (time, cpu) = (started.elapsed(), args.hardware.cpu_name());
    let fields = json!({
        "bytes": bytes,
        "pieces": pieces_in(bytes),
        "seconds": time.as_secs_f64(),
        "devices": [{ "name": cpu, "pieces": pieces_in(bytes) }],
    });
    let line = format!("decoded {} on {cpu}", progress::throughput(bytes, time));
    Ok(console.summary(&plot::with_parameters(fields, &scheme), line)?)
}

fn explain(error: Error) -> Failure {
    let is_damage = matches!(error, Error::Damaged { .. });
    let failure = Failure::from(error);
    if is_damage {
        failure.advise("`sloth verify` lists all damage, --pieces decodes the rest")
    } else {
        failure
    }
}
