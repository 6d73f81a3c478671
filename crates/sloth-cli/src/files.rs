//! From paths and plot options to what `sloth-plot` reads and writes.

use std::path::Path;

use cl_cli::{counted, interrupt};
use indicatif::DecimalBytes;
use sloth_plot::format::{HeaderError, Parameters, pieces_in};
use sloth_plot::{Error, Existing, Indices, Job, Layout, Output, Plot, Scheme, Shard, Source};

use crate::args::PlotOptions;
use crate::failure::{Failure, Result, Status};

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether `path` is `-` or one of the system's names for standard output.
pub(crate) fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

pub(crate) fn source(path: &Path) -> Result<Source> {
    Ok(if is_dash(path) { Source::stdin() } else { Source::open(path) }?)
}

pub(crate) fn output(path: &Path, existing: Existing, inputs: &[&Source]) -> Result<Output> {
    if !is_stdout(path) {
        return Ok(Output::create(path, existing, inputs)?);
    }
    if existing.resume {
        return Err(Failure::usage("--resume needs OUT to be a regular file or a disk"));
    }
    Ok(Output::stdout(inputs)?)
}

/// Has a signal give `outputs` up.
pub(crate) fn abandon_on_signal(outputs: Vec<Output>) {
    interrupt::set_cleanup(move || abandon(&outputs));
}

/// Gives `outputs` up, and says how to go on if any work is kept.
pub(crate) fn abandon(outputs: &[Output]) -> Option<String> {
    let kept: u64 = outputs.iter().map(Output::abandon).sum();
    (kept > 0)
        .then(|| format!("the same command with --resume continues after {}", DecimalBytes(kept)))
}

/// Runs `write`, and commits `output` unless that fails or a signal comes.
pub(crate) fn write_to<T>(
    output: &Output,
    write: impl FnOnce() -> std::result::Result<T, Error>,
) -> Result<T> {
    abandon_on_signal(vec![output.clone()]);
    let written = write();
    interrupt::disarm();
    written
        .and_then(|written| output.commit().map(|()| written))
        .map_err(|error| give_up(output, error))
}

/// The failure that `error` makes of a run, after saving what can be resumed.
pub(crate) fn give_up(output: &Output, error: Error) -> Failure {
    let failure = Failure::from(error);
    match abandon(std::slice::from_ref(output)) {
        Some(advice) if failure.status != Status::Usage => failure.advise(&advice),
        Some(_) => failure.advise("the unfinished plot is kept"),
        None => failure,
    }
}

/// Refuses more than one input on standard input.
pub(crate) fn check_one_stdin<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    if inputs.into_iter().filter(|path| is_dash(path)).count() > 1 {
        return Err(Failure::usage("only one input can be standard input"));
    }
    Ok(())
}

/// The job that the options spell out. `inputs` are the command's other files to read.
pub(crate) fn job(options: &PlotOptions, shard: Option<Shard>, inputs: &[&Path]) -> Result<Job> {
    if options.raw && options.base_iv().is_none() {
        return Err(Failure::usage("--raw needs --public-key or --iv: a raw plot stores neither"));
    }
    check_one_stdin(inputs.iter().copied().chain(options.indices.as_deref()))?;
    let layout = match (&options.indices, options.raw) {
        (Some(path), true) => Layout::Listed(Indices::new(source(path)?)?),
        (Some(_), false) => return Err(Failure::usage("--indices is for raw plots: add --raw")),
        (None, true) => Layout::Raw,
        (None, false) => Layout::Headers,
    };
    let (layers, first_index) = (options.layers.unwrap_or(1), options.first_index.unwrap_or(0));
    Ok(Job { base_iv: options.base_iv(), layers, first_index, layout, shard })
}

/// `first`, and the indices of `job` if it has any.
pub(crate) fn inputs<'a>(first: &'a Source, job: &'a Job) -> Vec<&'a Source> {
    match &job.layout {
        Layout::Listed(indices) => vec![first, indices.source()],
        Layout::Headers | Layout::Raw => vec![first],
    }
}

/// The scheme of `job` if it names a key, and the part of `original` that it covers.
pub(crate) fn scheme_and_share(
    job: &Job,
    original: Option<&Source>,
) -> Result<(Option<Scheme>, Option<Source>)> {
    let parameters =
        |base_iv| Parameters { layers: job.layers, base_iv, first_index: job.first_index };
    let scheme =
        job.base_iv.map(|iv| Scheme::new(parameters(iv), job.layout.clone())).transpose()?;
    let Some(shard) = job.shard else { return Ok((scheme, original.cloned())) };
    let whole =
        original.ok_or_else(|| Failure::usage("--shard needs the ORIGINAL after the plot"))?;
    let total = whole.size().map_or(0, pieces_in);
    let (pieces, share) = (shard.of(total), whole.part(shard.of(total))?);
    Ok((scheme.map(|scheme| scheme.part(pieces.start, total)).transpose()?, Some(share)))
}

/// How hard a plot's parameters are looked for.
#[derive(Clone, Copy)]
pub(crate) enum Opening {
    Whole,
    /// Nothing before this piece is needed.
    From(u64),
    /// The file is known to be a plot, however little of that shows.
    Damaged,
}

/// Opens an existing plot, with the part of `original` that `job` says it holds. Options that
/// contradict its headers are refused.
pub(crate) fn plot(
    source: Source,
    opening: Opening,
    options: &PlotOptions,
    job: &Job,
    original: Option<&Source>,
) -> Result<(Plot, Option<Source>)> {
    let (given, share) = scheme_and_share(job, original)?;
    if let Some(raw) = given.clone().filter(Scheme::is_raw) {
        return Ok((Plot::with_scheme(source, raw)?, share));
    }
    let opened = match opening {
        Opening::Whole => Plot::open(source.clone()),
        Opening::From(piece) => Plot::open_at(source.clone(), piece),
        Opening::Damaged => Plot::search(source.clone()),
    };
    let plot = match opened {
        Err(error @ Error::Header { cause, .. })
            if cause == HeaderError::Checksum || matches!(opening, Opening::Damaged) =>
        {
            let vouched = share.as_ref().map(|share| Plot::vouched_by(source.clone(), share));
            match (vouched.transpose()?.flatten(), given) {
                (Some(plot), _) => plot,
                (None, Some(scheme)) => Plot::with_scheme(source, scheme)?,
                (None, None) if cause == HeaderError::Magic => return Err(error.into()),
                (None, None) => {
                    return Err(
                        Failure::from(error).advise("give its key or IV, and its other options")
                    );
                }
            }
        }
        opened => opened?,
    };
    let other_iv = options.base_iv().filter(|&given| given != plot.scheme().parameters().base_iv);
    let plot = match (other_iv, opening) {
        (Some(iv), Opening::From(_) | Opening::Damaged) => plot.overwritten(iv)?.unwrap_or(plot),
        _ => plot,
    };
    let start = job
        .shard
        .zip(original.and_then(Source::size))
        .map_or(0, |(shard, size)| shard.of(pieces_in(size)).start);
    let Parameters { layers, base_iv, first_index } = *plot.scheme().parameters();
    let stored = if options.base_iv().is_some_and(|given| given != base_iv) {
        "another key or IV".into()
    } else if options.layers.is_some_and(|given| given != layers) {
        counted(layers.into(), "layer")
    } else if options.first_index.is_some_and(|given| given.checked_add(start) != Some(first_index))
    {
        format!("first index {first_index}")
    } else {
        return Ok((plot, share));
    };
    Err(Failure::usage(format!("{} was encoded with {stored}", plot.source().name())))
}

/// The shard that a plot of the first `pieces` of `original` would be, if there is one.
pub(crate) fn first_shard(pieces: u64, original: &Source) -> Option<Shard> {
    let total = pieces_in(original.size()?);
    let count = total.checked_div(pieces).filter(|&count| count > 1)?;
    Shard::new(1, count).filter(|shard| shard.of(total).end == pieces)
}
