//! Progress bars and rates, in bytes.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use cl_cli::Console;
use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressState, ProgressStyle};

/// A log gets a line at the start of a stage, and then at doubling intervals between these.
const FIRST_LINE: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// Shows how far some work has got: as a bar on a terminal, and else as lines under `--verbose`.
pub(crate) struct Meter {
    console: Console,
    /// What tells this work from other work that is shown beside it.
    subject: Option<String>,
    writes_lines: bool,
    stage: Mutex<Option<Stage>>,
}

struct Stage {
    verb: &'static str,
    bar: ProgressBar,
    began: Instant,
    /// The bytes that were done by then.
    start: u64,
    /// Counted from `began`.
    next_line: Duration,
}

impl Meter {
    pub(crate) fn new(console: Console, subject: Option<&str>) -> Self {
        let writes_lines = console.is_verbose() && !io::stderr().is_terminal();
        Self { console, subject: subject.map(str::to_owned), writes_lines, stage: Mutex::new(None) }
    }

    /// A new `verb` begins a new stage.
    pub(crate) fn show(&self, verb: &'static str, done: u64, total: Option<u64>) {
        let label = || {
            self.subject
                .as_ref()
                .map_or(verb.into(), |subject| format!("{verb} {}", subject.escape_debug()))
        };
        let mut stage = self.stage.lock().unwrap();
        stage.take_if(|stage| stage.verb != verb);
        let stage = stage.get_or_insert_with(|| {
            let bar = bar(self.console, &label(), total, done);
            Stage { verb, bar, began: Instant::now(), start: done, next_line: Duration::ZERO }
        });
        stage.bar.set_position(done);
        if self.writes_lines && stage.began.elapsed() >= stage.next_line {
            let time = stage.began.elapsed();
            stage.next_line = time + time.clamp(FIRST_LINE, LONGEST_SILENCE);
            let line = line(done, total, done.saturating_sub(stage.start), time);
            self.console.detail(format_args!("{}: {line}", label()));
        }
    }

    pub(crate) fn show_writing(&self, progress: sloth_plot::Progress) {
        let verb = match progress.stage {
            sloth_plot::Stage::Checking => "checking",
            sloth_plot::Stage::Encoding => "encoding",
        };
        self.show(verb, progress.done, progress.total);
    }
}

/// "1.07 GB of 4.29 GB (25%), 223.20 MB/s, 14 seconds left". `gained` of `done` took `time`.
fn line(done: u64, total: Option<u64>, gained: u64, time: Duration) -> String {
    let mut line = total.map_or_else(|| DecimalBytes(done).to_string(), |total| share(done, total));
    if gained > 0 {
        let speed = gained as f64 / time.as_secs_f64();
        line += &format!(", {}", rate(speed));
        let left = total.map(|total| total.saturating_sub(done) as f64 / speed);
        if let Some(Ok(left)) = left.map(Duration::try_from_secs_f64) {
            line += &format!(", {} left", HumanDuration(left));
        }
    }
    line
}

/// "1.07 GB of 4.29 GB (25%)".
pub(crate) fn share(done: u64, total: u64) -> String {
    let percent = (u128::from(done) * 100).checked_div(total.into()).unwrap_or(100);
    format!("{} of {} ({percent}%)", DecimalBytes(done), DecimalBytes(total))
}

/// A bar that starts at `done` of `total` bytes.
fn bar(console: Console, verb: &str, total: Option<u64>, done: u64) -> ProgressBar {
    let template = match total {
        Some(_) => "{msg} [{wide_bar}] {decimal_bytes}/{decimal_total_bytes}, {rate}, {left}",
        None => "{msg} {spinner} {decimal_bytes}, {rate}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = console.progress(total, with_estimates(style, done));
    let bar = bar.with_message(verb.to_owned()).with_position(done);
    // The estimate takes the starting position in at a tick, and must not count it as speed.
    bar.tick();
    bar.reset_eta();
    bar
}

/// Adds `{rate}` and `{left}`, which claim nothing until there is progress beyond `start`.
fn with_estimates(style: ProgressStyle, start: u64) -> ProgressStyle {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_counts_only_this_runs_work_as_speed() {
        let resumed = line(3_000_000, Some(12_000_000), 1_000_000, Duration::from_secs(2));
        assert_eq!(resumed, "3.00 MB of 12.00 MB (25%), 500.00 kB/s, 18 seconds left");
        assert_eq!(line(0, None, 0, Duration::ZERO), "0 B");
    }
}
