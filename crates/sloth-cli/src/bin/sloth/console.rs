//! Everything that the user reads. Results go to standard output, the rest to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

use crate::args::Verbosity;
use crate::failure::{Failure, Result, Status};

const TICKS: &str = r"|/-\ ";
const REDRAW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default)]
pub(crate) struct Console {
    verbosity: Verbosity,
    stdout_is_taken: bool,
}

impl Console {
    pub(crate) fn new(verbosity: Verbosity, stdout_is_taken: bool) -> Self {
        Self { verbosity, stdout_is_taken }
    }

    pub(crate) fn is_quiet(self) -> bool {
        self.verbosity.quiet
    }

    /// A bar that shows only on a terminal, and clears itself when dropped.
    pub(crate) fn progress(self, verb: &str, total: Option<u64>, done: u64) -> ProgressBar {
        let bar = match total {
            _ if self.verbosity.quiet => return ProgressBar::hidden(),
            Some(total) => ProgressBar::new(total),
            None => ProgressBar::no_length(),
        };
        if bar.is_hidden() {
            return bar;
        }
        let template = match total {
            Some(_) => "{msg} [{wide_bar}] {decimal_bytes}/{decimal_total_bytes}, {rate}, {left}",
            None => "{msg} {spinner} {decimal_bytes}, {rate}",
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let style = style.progress_chars("=> ").tick_chars(TICKS);
        let bar = bar.with_style(with_estimates(style, done)).with_message(verb.to_owned());
        let bar = bar.with_position(done).with_finish(ProgressFinish::AndClear);
        // The estimate takes the starting position in at a tick, and must not count it as speed.
        bar.tick();
        bar.reset_eta();
        bar.enable_steady_tick(REDRAW);
        bar
    }

    /// The same for work that has no size.
    pub(crate) fn spinner(self) -> ProgressBar {
        if self.verbosity.quiet {
            return ProgressBar::hidden();
        }
        let style =
            ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
        let spinner = ProgressBar::new_spinner().with_style(style.tick_chars(TICKS));
        spinner.enable_steady_tick(REDRAW);
        spinner
    }

    /// The answer that a command exists to give: `value` with `--json`, else `lines`.
    pub(crate) fn result(self, value: &Value, lines: &[String]) -> Result<()> {
        if self.verbosity.json {
            return self.json(value);
        }
        let mut stdout = io::stdout().lock();
        Ok(lines.iter().try_for_each(|line| writeln!(stdout, "{}", printable(line)))?)
    }

    /// What a command that wrote a file did: `value` with `--json`, else `line`.
    pub(crate) fn summary(self, value: &Value, line: impl Display) -> Result<()> {
        if self.verbosity.json {
            return self.json(value);
        }
        if !self.verbosity.quiet {
            to_stderr(line);
        }
        Ok(())
    }

    pub(crate) fn detail(self, line: impl Display) {
        if self.verbosity.verbose {
            to_stderr(line);
        }
    }

    pub(crate) fn warn(self, line: impl Display) {
        if !self.verbosity.quiet {
            to_stderr(format_args!("sloth: {line}"));
        }
    }

    /// Reports `failure` and returns its exit status.
    pub(crate) fn fail(self, failure: &Failure) -> i32 {
        let status = failure.status as i32;
        if failure.status != Status::ClosedPipe {
            to_stderr(format_args!("sloth: {}", failure.message));
            if self.verbosity.json && !failure.in_result {
                // The status already tells of a failure.
                let _ = self.json(&json!({ "error": failure.message, "status": status }));
            }
        }
        status
    }

    fn json(self, value: &Value) -> Result<()> {
        if self.stdout_is_taken {
            Ok(writeln!(io::stderr(), "{value}")?)
        } else {
            Ok(writeln!(io::stdout(), "{value}")?)
        }
    }
}

/// Adds `{rate}` and `{left}`, which claim nothing until there is progress beyond `start`.
fn with_estimates(style: ProgressStyle, start: u64) -> ProgressStyle {
    use indicatif::{HumanDuration, ProgressState};
    let estimate = move |show: fn(&ProgressState) -> String, until_then: &'static str| {
        move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let text = if state.pos() > start { show(state) } else { until_then.into() };
            let _ = out.write_str(&text);
        }
    };
    style
        .with_key("rate", estimate(|state| rate(state.per_sec()), "starting"))
        .with_key("left", estimate(|state| format!("{} left", HumanDuration(state.eta())), "..."))
}

fn to_stderr(line: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = io::stderr().write_all((printable(&line.to_string()) + "\n").as_bytes());
}

/// File and device names must not break a line or drive the terminal.
fn printable(line: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    line.chars().map(escape).collect()
}

pub(crate) fn rate(bytes_per_second: f64) -> String {
    format!("{}/s", DecimalBytes(bytes_per_second as u64))
}

/// "1.07 GB in 4.81 s (223.20 MB/s)".
pub(crate) fn throughput(bytes: u64, time: Duration) -> String {
    let seconds = time.as_secs_f64();
    let time = match time.as_secs() {
        0..120 => format!("{seconds:.2} s"),
        whole => format!("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60),
    };
    format!("{} in {time} ({})", DecimalBytes(bytes), rate(bytes as f64 / seconds))
}

/// "1 piece", "2 pieces".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
