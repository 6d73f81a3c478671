//! `sloth encode` and `sloth rekey`.

use std::path::{Component, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use cl_cli::{Console, counted, interrupt};
use indicatif::DecimalBytes;
use serde_json::{Value, json};
use sloth_plot::format::pieces_in;
use sloth_plot::{Error, Job, Layout, Output, Plot, Progress, Recheck, Source, Writer, Written};

use crate::args::{self, Hardware};
use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::progress::{self, Meter};
use crate::{files, results};

/// What every run that encodes has.
struct Run<'a> {
    options: &'a args::Run,
    hardware: &'a Hardware,
    engine: Engine,
    console: Console,
    started: Instant,
}

pub(crate) fn encode(args: &args::Encode, console: Console) -> Result<()> {
    let job = files::job(&args.plot, args.shard, &[&args.input])?;
    let input = files::source(&args.input)?;
    let run = Run::start(&args.run, &args.hardware, console)?;
    if !args.across.is_empty() {
        return run.write_across(&input, job, args);
    }
    let output = files::output(&args.output, args.run.existing(), &files::inputs(&input, &job))?;
    run.write("encoded", input, job, &output)
}

pub(crate) fn rekey(args: &args::Rekey, console: Console) -> Result<()> {
    let (options, existing) = (&args.plot, args.run.existing());
    let given = files::job(options, None, &[&args.input])?;
    let plot = Plot::open(files::source(&args.input)?).map_err(|error| {
        // The usual advice is about --raw, which here is about the new plot.
        Failure { message: error.to_string(), ..Failure::from(error) }
    })?;
    let old = *plot.scheme().parameters();
    let changes_more = options.layers.is_some() || options.first_index.is_some();
    let job = Job {
        base_iv: given.base_iv.or(changes_more.then_some(old.base_iv)),
        layers: options.layers.unwrap_or(old.layers),
        first_index: match given.layout {
            Layout::Listed(_) => 0,
            Layout::Headers | Layout::Raw => options.first_index.unwrap_or(old.first_index),
        },
        ..given
    };
    let run = Run::start(&args.run, &args.hardware, console)?;
    let inputs = files::inputs(plot.source(), &job);
    let output = match files::is_stdout(&args.output) {
        true => files::output(&args.output, existing, &inputs)?,
        false => Output::create_over(&args.output, existing, plot.source(), &inputs[1..]).map_err(
            |error| match error {
                Error::SameFile { .. } if !existing.replace => {
                    Failure::from(error).advise("add --force to re-key it in place")
                }
                other => other.into(),
            },
        )?,
    };
    let input = plot.decoded(&args.hardware.cpu())?;
    // Windows cannot replace a file that is open.
    drop(plot);
    run.write("re-keyed", input, job, &output)
}

impl<'a> Run<'a> {
    fn start(options: &'a args::Run, hardware: &'a Hardware, console: Console) -> Result<Self> {
        let started = Instant::now();
        Ok(Self { options, hardware, engine: Engine::start(hardware, console)?, console, started })
    }

    fn writer<'w>(
        &'w self,
        input: &'w Source,
        job: Job,
        progress: &'w (dyn Fn(Progress) + Sync),
    ) -> Writer<'w> {
        let recheck = match self.options.recheck {
            args::Recheck::All => Recheck::All,
            args::Recheck::End => Recheck::End,
        };
        let (cpu, max_loss) = (self.hardware.cpu(), self.options.max_loss);
        Writer { input, job, encoder: &self.engine, cpu, max_loss, recheck, progress }
    }

    fn write(&self, verb: &str, input: Source, job: Job, output: &Output) -> Result<()> {
        let meter = Meter::new(self.console, None);
        let written = files::write_to(output, move || {
            self.writer(&input, job, &|progress| meter.show_writing(progress)).write(output)
        })?;
        self.summarize(verb, &[written], json!({}))
    }

    fn write_across(&self, input: &Source, job: Job, args: &args::Encode) -> Result<()> {
        let paths = shard_paths(args)?;
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let (mut outputs, mut shards) = (Vec::new(), Vec::new());
        for path in &paths {
            let output = files::output(path, self.options.existing(), &files::inputs(input, &job));
            shards.push(output.as_ref().err().map(|failure| self.warned(failure.clone())).map(Err));
            outputs.push(output.ok());
        }
        files::abandon_on_signal(outputs.iter().flatten().cloned().collect());

        let meters: Vec<_> =
            names.iter().map(|name| Meter::new(self.console, Some(name))).collect();
        let show = |progress: Progress| {
            meters[progress.shard.map_or(0, |shard| shard.number() as usize - 1)]
                .show_writing(progress);
        };
        let shards = Mutex::new(shards);
        self.writer(input, job, &show).write_across(&outputs, &|shard, written| {
            let at = shard.number() as usize - 1;
            let output = outputs[at].as_ref().expect("only open outputs are written");
            let written = written.map_err(|error| self.warned(files::give_up(output, error)));
            shards.lock().unwrap()[at] = Some(written);
        })?;
        interrupt::disarm();

        let shards: Vec<_> = shards.into_inner().unwrap().into_iter().flatten().collect();
        let entries = shards.iter().zip(&names).map(|(shard, name)| match shard {
            Ok(written) => {
                let first_index = written.scheme.parameters().first_index;
                json!({ "path": name, "ok": true, "bytes": written.length,
                        "resumed_bytes": written.resumed, "first_index": first_index })
            }
            Err(failure) => results::failure_to_json(name, failure),
        });
        let fields = json!({ "shards": entries.collect::<Vec<_>>() });
        let failures: Vec<_> =
            shards.iter().filter_map(|shard| shard.as_ref().err().cloned()).collect();
        let written: Vec<_> = shards.into_iter().flatten().collect();
        match written.is_empty() {
            true => self.console.result(&fields, &[])?,
            false => self.summarize("encoded", &written, fields)?,
        }
        let summed = results::sum_up(&failures, paths.len(), "shard");
        summed.map_err(|failure| failure.advise("the same command with --resume finishes them"))
    }

    /// Reports a shard's failure at once, even under `--quiet`: the others may run for hours.
    fn warned(&self, failure: Failure) -> Failure {
        Console::new(self.console.name(), cl_cli::Verbosity::default()).warn(&failure);
        failure
    }

    /// `plots` are the one that was written, or the shards.
    fn summarize(&self, verb: &str, plots: &[Written], mut fields: Value) -> Result<()> {
        let (time, console, scheme) = (self.started.elapsed(), self.console, &plots[0].scheme);
        let sum = |field: fn(&Written) -> u64| plots.iter().map(field).sum::<u64>();
        let (length, resumed) = (sum(|plot| plot.length), sum(|plot| plot.resumed));
        let mended = sum(|plot| plot.mended);
        console.detail(results::describe(scheme.parameters()));
        if mended > 0 {
            console.warn(format_args!(
                "{} of the unfinished plot had to be encoded again",
                counted(mended, "piece")
            ));
        }
        let usage = self.engine.report(console);
        let mut line =
            format!("{verb} {}{}", progress::throughput(length - resumed, time), usage.on);
        if plots.iter().all(|plot| plot.was_finished) {
            line = format!("finished already: checked {}", progress::throughput(length, time));
        } else if resumed > 0 {
            line += &format!(", resuming after {}", DecimalBytes(resumed));
        }
        fields["bytes"] = json!(length);
        fields["pieces"] = json!(pieces_in(length));
        fields["resumed_bytes"] = json!(resumed);
        fields["mended_pieces"] = json!(mended);
        fields["seconds"] = json!(time.as_secs_f64());
        fields["devices"] = usage.json;
        fields["no_gpu"] = json!(usage.no_gpu);
        Ok(console.summary(&results::with_scheme(fields, scheme), line)?)
    }
}

/// Where `--across` puts each shard.
fn shard_paths(args: &args::Encode) -> Result<Vec<PathBuf>> {
    let is_inside = args
        .output
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !is_inside || files::is_stdout(&args.output) {
        return Err(Failure::usage(
            "with --across, OUT is the name that the shard has in each folder",
        ));
    }
    let resolved: Vec<_> =
        args.across.iter().map(|folder| folder.canonicalize().unwrap_or(folder.clone())).collect();
    if let Some(twice) = (1..resolved.len()).find(|&at| resolved[..at].contains(&resolved[at])) {
        return Err(Failure::usage(format!(
            "--across names {} twice",
            args.across[twice].display()
        )));
    }
    Ok(args.across.iter().map(|folder| folder.join(&args.output)).collect())
}
