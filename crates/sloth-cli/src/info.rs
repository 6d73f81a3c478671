//! `sloth info`.

use std::path::{Path, PathBuf};

use cl_cli::Console;
use indicatif::DecimalBytes;
use serde_json::{Value, json};
use sloth_plot::format::{Parameters, VERSION, pieces_in};
use sloth_plot::{Plot, Reader, Unfinished};

use crate::failure::{Failure, Result, Status};
use crate::{files, progress, results};

/// What is known of one plot.
struct Info {
    name: String,
    parameters: Parameters,
    is_raw: bool,
    length: Option<u64>,
    /// The input bytes that are done, if it is unfinished.
    done: Option<u64>,
    /// Why the file is not a plot that can be used.
    failure: Option<Failure>,
}

pub(crate) fn run(paths: &[PathBuf], console: Console) -> Result<()> {
    files::check_one_stdin(paths.iter().map(PathBuf::as_path))?;
    if let [path] = paths {
        let info = Info::of(path)?;
        console.result(&info.to_json(), &info.lines())?;
        return info.failure.map_or(Ok(()), Err);
    }
    let mut failures = Vec::new();
    for path in paths {
        let (json, line, failure) = match Info::of(path) {
            Ok(info) => {
                let mut json = info.to_json();
                json["path"] = json!(info.name);
                json["ok"] = json!(info.failure.is_none());
                (json, info.line(), info.failure)
            }
            Err(failure) => (
                results::failure_to_json(&path.to_string_lossy(), &failure),
                failure.message.clone(),
                Some(failure),
            ),
        };
        console.entry("plots", &json, &line)?;
        failures.extend(failure);
    }
    console.result(&json!({ "ok": failures.is_empty() }), &[])?;
    results::sum_up(&failures, paths.len(), "plot")
}

impl Info {
    fn of(path: &Path) -> Result<Self> {
        if let Some(unfinished) = Unfinished::named(path)? {
            return Ok(Self::unfinished(path, &unfinished, None));
        }
        if let Some(unfinished) = Unfinished::of(path)? {
            let message = format!(
                "{} is not finished: the same command with --resume continues it",
                path.display()
            );
            return Ok(Self::unfinished(
                path,
                &unfinished,
                Some(Failure::new(Status::System, message)),
            ));
        }
        let plot = Plot::open(files::source(path)?)?;
        let length = match plot.source().size() {
            Some(_) => plot.length()?,
            // Only the end of a stream tells its length.
            None => Some(Reader::new(&plot).verify(None)?)
                .filter(|report| report.is_sound())
                .and_then(|report| report.length),
        };
        let name = plot.source().name().to_owned();
        let message = format!("{name} is cut short or damaged: `sloth verify` says where");
        let failure = length.is_none().then(|| Failure::damaged(message));
        Ok(Self {
            name,
            parameters: *plot.scheme().parameters(),
            is_raw: false,
            length,
            done: None,
            failure,
        })
    }

    fn unfinished(path: &Path, unfinished: &Unfinished, failure: Option<Failure>) -> Self {
        let Unfinished { parameters, is_raw, done, length, .. } = *unfinished;
        Self {
            name: path.display().to_string(),
            parameters,
            is_raw,
            length,
            done: Some(done),
            failure,
        }
    }

    fn how_far(&self) -> Option<String> {
        let done = self.done?;
        let done = self
            .length
            .map_or_else(|| DecimalBytes(done).to_string(), |all| progress::share(done, all));
        Some(format!("{done} is done"))
    }

    fn lines(&self) -> Vec<String> {
        let Parameters { layers, base_iv, first_index } = self.parameters;
        let known = |show: fn(u64) -> String| self.length.map_or("unknown".into(), show);
        let mut lines = vec![
            format!(
                "format version  {}",
                if self.is_raw { "raw".into() } else { VERSION.to_string() }
            ),
            format!("length          {}", known(|n| format!("{n} bytes ({})", DecimalBytes(n)))),
            format!("pieces          {}", known(|length| pieces_in(length).to_string())),
            format!("layers          {layers}"),
            format!("first index     {first_index}"),
            format!("base IV         {}", hex::encode(base_iv)),
        ];
        lines.extend(self.how_far().map(|how_far| format!("unfinished      {how_far}")));
        lines
    }

    fn line(&self) -> String {
        let state = match (self.how_far(), self.length) {
            (Some(how_far), _) => format!("unfinished, {how_far}"),
            (None, Some(length)) => DecimalBytes(length).to_string(),
            (None, None) => "cut short or damaged".into(),
        };
        format!("{}: {state}, {}", self.name, results::describe(&self.parameters))
    }

    fn to_json(&self) -> Value {
        let mut fields = json!({ "version": VERSION, "length": self.length, "pieces": self.length.map(pieces_in) });
        if let Some(done) = self.done {
            fields["done_bytes"] = json!(done);
        }
        results::with_parameters(fields, &self.parameters, self.is_raw)
    }
}
