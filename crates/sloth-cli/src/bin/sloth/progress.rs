//! Progress bars and rates, in bytes.

use std::time::Duration;

use cl_cli::Console;
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

/// A bar that starts at `done` of `total` bytes.
pub(crate) fn bar(console: Console, verb: &str, total: Option<u64>, done: u64) -> ProgressBar {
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
