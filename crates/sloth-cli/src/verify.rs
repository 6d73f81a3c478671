//! `sloth verify`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use cl_cli::{Console, counted};
use serde_json::{Value, json};
use sloth_cpu::PIECE_SIZE;
use sloth_plot::format::pieces_in;
use sloth_plot::{Damage, Job, Reader, Report, Scheme, Source};

use crate::failure::{Failure, Result};
use crate::files::{self, Opening};
use crate::progress::{self, Meter};
use crate::{args, results};

/// What came of one plot.
struct Verdict {
    json: Value,
    damage: Vec<String>,
    /// The line for a plot that passed, or the failure of one that did not.
    line: Result<String>,
}

struct Verifier<'a> {
    args: &'a args::Verify,
    job: Job,
    /// One for all plots, so that it can be given again. JSON readers keep 53 bits.
    seed: u64,
    console: Console,
}

pub(crate) fn run(args: &args::Verify, console: Console) -> Result<()> {
    let paths: Vec<&Path> = args.files.iter().map(PathBuf::as_path).collect();
    let job = files::job(&args.plot, args.shard, &paths)?;
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1 << 48));
    let verifier = Verifier { args, job, seed, console };
    let verdict = match paths[..] {
        _ if args.each => return verifier.each(&paths),
        [plot, original] if args.extracted => verifier.extracted(plot, original)?,
        [_] if args.extracted || args.plot.raw => {
            return Err(Failure::usage(
                "these pieces have no checksums: name the ORIGINAL after them",
            ));
        }
        [plot] => verifier.plot(plot, None)?,
        [plot, original] => verifier.plot(plot, Some(original))?,
        _ => {
            return Err(Failure::usage(
                "name one PLOT and its ORIGINAL, or add --each for many plots",
            ));
        }
    };
    let Verdict { json, mut damage, line } = verdict;
    damage.extend(line.clone().ok().filter(|_| !console.is_quiet()));
    console.result(&json, &damage)?;
    line.map(drop)
}

impl Verifier<'_> {
    fn each(&self, paths: &[&Path]) -> Result<()> {
        let mut failures = Vec::new();
        for path in paths {
            let (json, line) = match self.plot(path, None) {
                Ok(Verdict { json, line, .. }) => (json, line),
                Err(failure) => {
                    (results::failure_to_json(&path.to_string_lossy(), &failure), Err(failure))
                }
            };
            match line {
                Ok(_) if self.console.is_quiet() && !self.console.is_json() => {}
                Ok(line) => self.console.entry("plots", &json, &line)?,
                Err(failure) => {
                    self.console.entry("plots", &json, &failure.message)?;
                    failures.push(failure);
                }
            }
        }
        self.console.result(&json!({ "ok": failures.is_empty() }), &[])?;
        results::sum_up(&failures, paths.len(), "plot")
    }

    fn plot(&self, path: &Path, original: Option<&Path>) -> Result<Verdict> {
        let (args, started) = (self.args, Instant::now());
        let (source, whole) = (files::source(path)?, original.map(files::source).transpose()?);
        let pieces = args.pieces.as_ref().map(|pieces| &pieces.0[..]);
        let first = pieces.and_then(|pieces| pieces.iter().map(|range| range.start).min());
        let opening = first.map_or(Opening::Whole, Opening::From);
        let (mut plot, mut share) =
            files::plot(source, opening, &args.plot, &self.job, whole.as_ref())?;
        let mut place = None;
        if let Some(original) = &share
            && let Some(found) = plot.place_in(original)?.filter(|_| args.shard.is_none())
        {
            (plot, share, place) = (found.plot, Some(found.original), Some(found.pieces));
        }
        self.console.detail(results::describe(plot.scheme().parameters()));

        let reader = Reader { pieces, cpu: args.hardware.cpu(), ..Reader::new(&plot) };
        let total = if args.sample.is_some() { None } else { reader.size()? };
        let meter = Meter::new(self.console, args.each.then(|| plot.source().name()));
        let reader = Reader { progress: &|bytes| meter.show("verifying", bytes, total), ..reader };
        let mut report = match args.sample {
            Some(count) => reader.sample(count, self.seed, share.as_ref())?,
            None => reader.verify(share.as_ref())?,
        };
        // A shard from a pipe shows only now where it ends.
        if let Some((place, length)) = place.as_mut().zip(report.length)
            && plot.source().size().is_none()
            && length.is_multiple_of(PIECE_SIZE as u64)
        {
            place.end = place.start + pieces_in(length);
            report.damage.retain(|damage| *damage != Damage::LongerOriginal);
        }
        let against = whole.as_ref().map(|whole| match &place {
            Some(place) => format!("pieces {place:?} of {}", whole.name()),
            None => whole.name().into(),
        });
        let mut verdict = self.verdict(plot.source(), against, plot.scheme(), &report, started);
        if let Some(place) = place {
            verdict.json["place"] = json!({ "start": place.start, "end": place.end });
        }
        let is_piped = whole.as_ref().is_some_and(|whole| whole.size().is_none());
        if is_piped && plot.scheme().parameters().first_index > 0 {
            let advice =
                "if it is a shard, name the original as a file, so that its place is found";
            verdict.line = verdict.line.map_err(|failure| failure.advise(advice));
        }
        if report.damage == [Damage::LongerOriginal] {
            let pieces = plot.length_if_quick()?.or(report.length).map_or(0, pieces_in);
            let shard = whole
                .filter(|_| args.shard.is_none())
                .and_then(|whole| files::first_shard(pieces, &whole));
            if let Some(shard) = shard {
                let advice = format!(
                    "no piece is bad, and if it is meant to be a shard, add --shard {shard}"
                );
                verdict.line = verdict.line.map_err(|failure| failure.advise(&advice));
            }
        }
        Ok(verdict)
    }

    fn extracted(&self, path: &Path, original: &Path) -> Result<Verdict> {
        let (started, answer) = (Instant::now(), files::source(path)?);
        let (Some(scheme), Some(original)) =
            files::scheme_and_share(&self.job, Some(&files::source(original)?))?
        else {
            unreachable!("--extracted requires a key");
        };
        let pieces = &self.args.pieces.as_ref().expect("--extracted requires them").0;
        let report = sloth_plot::verify_extracted(
            &answer,
            pieces,
            &scheme,
            &original,
            &self.args.hardware.cpu(),
        )?;
        Ok(self.verdict(&answer, Some(original.name().into()), &scheme, &report, started))
    }

    fn verdict(
        &self,
        plot: &Source,
        against: Option<String>,
        scheme: &Scheme,
        report: &Report,
        started: Instant,
    ) -> Verdict {
        let (name, time, checked) = (plot.name(), started.elapsed(), pieces_in(report.bytes));
        let seed = self.args.sample.map(|_| self.seed);
        let part = match (self.args.pieces.as_ref().map(|pieces| &pieces.0[..]), seed) {
            (Some([range]), _) => {
                format!(" in pieces {}..{}", range.start, range.start.saturating_add(checked))
            }
            (Some(_), _) => format!(" in the {} listed", counted(checked, "piece")),
            (None, Some(seed)) => {
                format!(" in a sample of {} (--seed {seed})", counted(checked, "piece"))
            }
            (None, None) => String::new(),
        };
        let line = match results::problem(report) {
            Some(problem) => {
                let part = if seed.is_some() { &part } else { "" };
                Err(Failure::damaged(format!("{name} failed the check{part}: {problem}")))
            }
            None => {
                let verdict =
                    against.map_or("is sound".into(), |against| format!("matches {against}"));
                let (speed, cpu) =
                    (progress::throughput(report.bytes, time), self.args.hardware.cpu_name());
                Ok(format!("{name} {verdict}{part}: checked {speed} on {cpu}"))
            }
        };
        let mut fields = json!({
            "path": name,
            "ok": report.is_sound(),
            "bytes": report.bytes,
            "seconds": time.as_secs_f64(),
        });
        if let Some(seed) = seed {
            fields["seed"] = json!(seed);
        }
        let json = results::with_scheme(results::with_damage(fields, report), scheme);
        Verdict { json, damage: results::damage_lines(report), line }
    }
}
