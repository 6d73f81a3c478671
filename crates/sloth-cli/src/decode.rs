//! `sloth decode` and `sloth extract`.

use std::path::Path;
use std::time::Instant;

use cl_cli::{Console, counted};
use serde_json::json;
use sloth_plot::format::pieces_in;
use sloth_plot::{Error, Existing, Output, Reader, Report};

use crate::args::{self, Hardware, PlotOptions};
use crate::failure::{Failure, Result};
use crate::files::{self, Opening};
use crate::progress::{self, Meter};
use crate::results;
use crate::values::Pieces;

/// Pieces on their way from a plot to OUT.
struct Copy<'a> {
    input: &'a Path,
    output: &'a Path,
    force: bool,
    pieces: Option<&'a Pieces>,
    plot: &'a PlotOptions,
    hardware: &'a Hardware,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Decode,
    Rescue,
    Extract,
}

impl Action {
    /// While it runs, and afterwards.
    fn verbs(self) -> (&'static str, &'static str) {
        match self {
            Self::Decode | Self::Rescue => ("decoding", "decoded"),
            Self::Extract => ("extracting", "extracted"),
        }
    }

    fn run(self, reader: &Reader, output: &Output) -> std::result::Result<Report, Error> {
        match self {
            Self::Decode => reader.decode(output),
            Self::Rescue => reader.rescue(output),
            Self::Extract => reader.extract(output),
        }
    }
}

pub(crate) fn decode(args: &args::Decode, console: Console) -> Result<()> {
    let args::Decode { input, output, force, keep_going, pieces, plot, hardware } = args;
    let action = if *keep_going { Action::Rescue } else { Action::Decode };
    Copy { input, output, force: *force, pieces: pieces.as_ref(), plot, hardware, action }
        .run(console)
}

pub(crate) fn extract(args: &args::Extract, console: Console) -> Result<()> {
    let args::Extract { input, output, force, pieces, plot, hardware } = args;
    let action = Action::Extract;
    Copy { input, output, force: *force, pieces: Some(pieces), plot, hardware, action }.run(console)
}

impl Copy<'_> {
    fn run(&self, console: Console) -> Result<()> {
        let started = Instant::now();
        let job = files::job(self.plot, None, &[self.input])?;
        let pieces = self.pieces.map(|pieces| &pieces.0[..]);
        let opening = match pieces {
            _ if self.action == Action::Rescue => Opening::Damaged,
            Some(pieces) => Opening::From(pieces[0].start),
            None => Opening::Whole,
        };
        let (plot, _) = files::plot(files::source(self.input)?, opening, self.plot, &job, None)?;
        console.detail(results::describe(plot.scheme().parameters()));
        let reader = Reader { pieces, cpu: self.hardware.cpu(), ..Reader::new(&plot) };
        let (total, meter, (doing, done)) =
            (reader.size()?, Meter::new(console, None), self.action.verbs());
        let reader = Reader { progress: &|bytes| meter.show(doing, bytes, total), ..reader };

        let existing = Existing { replace: self.force, resume: false };
        let output = files::output(self.output, existing, &files::inputs(plot.source(), &job))?;
        let report = files::write_to(&output, || self.action.run(&reader, &output))?;

        let (time, cpu, name) = (started.elapsed(), self.hardware.cpu_name(), plot.source().name());
        let fields = json!({
            "bytes": report.bytes,
            "pieces": pieces_in(report.bytes),
            "seconds": time.as_secs_f64(),
            "devices": [{ "name": cpu, "pieces": pieces_in(report.bytes) }],
        });
        let fields = results::with_scheme(results::with_damage(fields, &report), plot.scheme());
        if self.action == Action::Rescue {
            console.result(&fields, &results::damage_lines(&report))?;
        }
        if report.has_loss() {
            return Err(Failure::damaged(loss(name, output.name(), &report)));
        }
        if let Some(problem) = results::problem(&report) {
            console.warn(format_args!("nothing was lost, but {name} is damaged: {problem}"));
        }
        let on = if self.action == Action::Extract { String::new() } else { format!(" on {cpu}") };
        Ok(console
            .summary(&fields, format!("{done} {}{on}", progress::throughput(report.bytes, time)))?)
    }
}

fn loss(plot: &str, output: &str, report: &Report) -> String {
    let is_cut = report.damage.iter().any(|damage| matches!(damage, sloth_plot::Damage::Cut(_)));
    let lost = match (report.bad_pieces, is_cut) {
        (0, _) => "its end".into(),
        (count, true) => format!("{} and its end", counted(count, "piece")),
        (count, false) => counted(count, "piece"),
    };
    format!("{plot} has lost {lost}; {output} holds all the rest at its right offsets")
}
