//! Everything that the user reads. Results go to standard output, the rest to standard error.
//!
//! Every write is whole lines, made while the progress bars are off the screen.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

use crate::interrupt;

const SPINNER_FRAMES: &str = r"|/-\ ";
const REDRAW: Duration = Duration::from_millis(100);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
/// Held while a part of the result is written.
static PRINTED: Mutex<Printed> = Mutex::new(Printed::Nothing);

/// How much of the command's one result is out.
#[derive(Clone, Copy, PartialEq)]
enum Printed {
    Nothing,
    /// Entries of the list with this key.
    Entries(&'static str),
    All,
}

/// The options `--json`, `--quiet` and `--verbose`.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
#[command(next_help_heading = "Messages", about = None)]
pub struct Verbosity {
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress, summary or warning
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Also print details, such as each device's share and the kernels that it loads
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

/// A handle to the process's output, which any thread may use. Control characters in text are
/// escaped, so that a file or device name cannot break a line or drive the terminal.
#[derive(Clone, Copy, Debug)]
pub struct Console {
    name: &'static str,
    verbosity: Verbosity,
    data_on_stdout: bool,
}

impl Console {
    /// `name` is the command's, and begins each warning and error.
    pub fn new(name: &'static str, verbosity: Verbosity) -> Self {
        Self { name, verbosity, data_on_stdout: false }
    }

    /// If data takes standard output, results go to standard error.
    #[must_use]
    pub fn with_data_on_stdout(self, data_on_stdout: bool) -> Self {
        Self { data_on_stdout, ..self }
    }

    /// The command's name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether `--json` was given.
    pub fn is_json(self) -> bool {
        self.verbosity.json
    }

    /// Whether `--quiet` was given.
    pub fn is_quiet(self) -> bool {
        self.verbosity.quiet
    }

    /// Whether `--verbose` was given.
    pub fn is_verbose(self) -> bool {
        self.verbosity.verbose
    }

    /// Adds a bar, which shows only on a terminal, and is cleared when it is dropped or the
    /// command ends. `length` is `None` for work of unknown size.
    pub fn progress(self, length: Option<u64>, style: ProgressStyle) -> ProgressBar {
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden());
        if self.verbosity.quiet || BARS.is_hidden() {
            return bar;
        }
        let style = style.progress_chars("=> ").tick_chars(SPINNER_FRAMES);
        let bar = BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear));
        let weak = bar.downgrade();
        // `enable_steady_tick` panics if its thread is refused. Without one, a bar still moves.
        let _ = thread::Builder::new().name("progress".into()).spawn(move || {
            loop {
                thread::sleep(REDRAW);
                match weak.upgrade() {
                    Some(bar) if !bar.is_finished() => bar.tick(),
                    _ => return,
                }
            }
        });
        bar
    }

    /// A spinner and a message, for work that has no measure.
    pub fn spinner(self) -> ProgressBar {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}");
        self.progress(None, style.expect("the template is valid"))
    }

    /// Prints one entry of a list at once, ahead of the rest of the result: `line`, or with
    /// `--json` the next `value` in the result's member `key`. A result has at most one such list.
    pub fn entry(self, key: &'static str, value: &Value, line: &str) -> io::Result<()> {
        interrupt::block_if_ending();
        let mut printed = PRINTED.lock().unwrap();
        let text = match *printed {
            Printed::All => return Ok(()),
            _ if !self.verbosity.json => printable(line),
            Printed::Nothing => format!("{{{}:[\n {value}\n", json!(key)),
            Printed::Entries(_) => format!(",{value}\n"),
        };
        *printed = Printed::Entries(key);
        self.write_result(&text)
    }

    /// The answer that a command exists to give: the object `value` with `--json`, else `lines`.
    /// Any [entries](Self::entry) take the place of their member of `value`.
    pub fn result(self, value: &Value, lines: &[String]) -> io::Result<()> {
        interrupt::block_if_ending();
        self.end(value, lines)
    }

    /// The result of a command that wrote a file: `value` with `--json`, else `line` as a note.
    pub fn summary(self, value: &Value, line: impl Display) -> io::Result<()> {
        self.result(value, &[])?;
        if !self.verbosity.json {
            self.note(line);
        }
        Ok(())
    }

    /// A line on standard error, unless `--quiet`.
    pub fn note(self, line: impl Display) {
        if !self.verbosity.quiet {
            to_stderr(line);
        }
    }

    /// A line on standard error, with `--verbose`.
    pub fn detail(self, line: impl Display) {
        if self.verbosity.verbose {
            to_stderr(line);
        }
    }

    /// A note that begins with the command's name.
    pub fn warn(self, line: impl Display) {
        self.note(format_args!("{}: {line}", self.name));
    }

    /// Reports an error. With `--json` it is also the result, unless there has been one.
    pub(crate) fn fail(self, message: &str, status: u8) {
        self.clear_progress();
        to_stderr(format_args!("{}: {message}", self.name));
        // The status already tells of a failure.
        let _ = self.end(&json!({ "error": message, "status": status }), &[]);
    }

    /// Does not wait for a result that is being written.
    pub(crate) fn has_ended(self) -> bool {
        PRINTED.try_lock().is_ok_and(|printed| *printed == Printed::All)
    }

    pub(crate) fn clear_progress(self) {
        let _ = BARS.clear();
        BARS.set_draw_target(ProgressDrawTarget::hidden());
    }

    fn end(self, value: &Value, lines: &[String]) -> io::Result<()> {
        self.clear_progress();
        let mut printed = PRINTED.lock().unwrap();
        let text = match *printed {
            Printed::All => return Ok(()),
            _ if !self.verbosity.json => lines.iter().map(|line| printable(line)).collect(),
            Printed::Nothing => format!("{value}\n"),
            Printed::Entries(key) => after_entries(key, value),
        };
        *printed = Printed::All;
        self.write_result(&text)
    }

    fn write_result(self, text: &str) -> io::Result<()> {
        BARS.suspend(|| {
            if self.data_on_stdout {
                io::stderr().write_all(text.as_bytes())
            } else {
                io::stdout().write_all(text.as_bytes())
            }
        })
    }
}

/// Closes the list `key`, and completes the object with the other members of `value`.
fn after_entries(key: &str, value: &Value) -> String {
    let others = value.as_object().into_iter().flatten().filter(|(name, _)| *name != key);
    let members: String = others.map(|(name, value)| format!(",{}:{value}", json!(name))).collect();
    format!("]{members}}}\n")
}

fn to_stderr(line: impl Display) {
    let line = printable(&line.to_string());
    // With standard error gone there is nobody left to tell.
    let _ = BARS.suspend(|| io::stderr().write_all(line.as_bytes()));
}

/// Escapes control characters, and ends the line.
fn printable(line: &str) -> String {
    let mut text = String::with_capacity(line.len() + 1);
    for character in line.chars() {
        if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text + "\n"
}

/// "1 piece", "2 pieces".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
