//! `sloth join`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use cl_cli::{Console, counted};
use serde_json::json;
use sloth_plot::format::{HeaderError, pieces_in};
use sloth_plot::{Error, Existing, Plot};

use crate::failure::{Failure, Result};
use crate::progress::{self, Meter};
use crate::{args, files, results};

pub(crate) fn run(args: &args::Join, console: Console) -> Result<()> {
    let started = Instant::now();
    files::check_one_stdin(args.inputs.iter().map(PathBuf::as_path))?;
    let shards = args.inputs.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = shards.iter().map(Plot::source).collect();
    let output =
        files::output(&args.output, Existing { replace: args.force, resume: false }, &inputs)?;
    let meter = Meter::new(console, None);
    let show = |done, total| meter.show("joining", done, Some(total));
    let joined = files::write_to(&output, || {
        sloth_plot::join(&shards, args.shards, &output, &args.hardware.cpu(), &show)
    })?;

    let (time, length) = (started.elapsed(), joined.length);
    console.detail(results::describe(joined.scheme.parameters()));
    let fields =
        json!({ "bytes": length, "pieces": pieces_in(length), "seconds": time.as_secs_f64() });
    let line =
        format!("joined {}: {}", counted(args.shards, "shard"), progress::throughput(length, time));
    Ok(console.summary(&results::with_scheme(fields, &joined.scheme), line)?)
}

fn open(path: &Path) -> Result<Plot> {
    Plot::open(files::source(path)?).map_err(|error| match error {
        Error::Header { cause: HeaderError::Magic, .. } => {
            Failure::damaged(error).advise("raw shards are joined in their order with cat")
        }
        other => other.into(),
    })
}
