//! A command's start and end.

use std::fmt::Display;
use std::io::{self, Write};

use clap::Parser;
use clap::error::ErrorKind;

use crate::console::{Console, Verbosity};
use crate::{interrupt, logger, signals};

/// The exit status for a command line that is refused.
pub const USAGE: u8 = 2;
/// The exit status that a shell reports for a program that SIGPIPE ended. It prints no message.
pub const CLOSED_PIPE: u8 = 141;

/// Parses the command line. A bad one ends the process with one line and [`USAGE`].
pub fn parse<P: Parser>(name: &'static str) -> P {
    P::try_parse().unwrap_or_else(|error| match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.exit(),
        _ => {
            Console::new(name, Verbosity::default()).fail(&one_line(&error.to_string()), USAGE);
            exit(USAGE)
        }
    })
}

/// The cause and the tips of a clap error, without its usage paragraphs.
fn one_line(error: &str) -> String {
    let lines = error.trim_start_matches("error: ").lines().map(str::trim);
    let lines =
        lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ").replace(" tip:", "; tip:")
}

/// Shows the libraries' log, handles signals, does `work`, and exits with the status that it
/// gives. An error is reported in one line, and exits with `status_of` it.
pub fn run<E: Display + From<io::Error>>(
    console: Console,
    work: impl FnOnce() -> Result<u8, E>,
    status_of: impl FnOnce(&E) -> u8,
) -> ! {
    logger::install(console);
    let result = signals::install(console).map_err(E::from).and_then(|()| work());
    interrupt::disarm();
    exit(result.unwrap_or_else(|error| {
        let status = status_of(&error);
        if status == CLOSED_PIPE {
            console.clear_progress();
        } else {
            console.fail(&error.to_string(), status);
        }
        status
    }))
}

/// [`CLOSED_PIPE`] if that is what `error` is, or else `otherwise`.
pub fn io_status(error: &io::Error, otherwise: u8) -> u8 {
    if error.kind() == io::ErrorKind::BrokenPipe { CLOSED_PIPE } else { otherwise }
}

/// Skips the C exit handlers, which would unload a driver while another thread is starting it.
fn exit(status: u8) -> ! {
    cl_cache::exiting();
    // Whatever could not be written has been reported already.
    let _ = io::stdout().flush();
    signal_hook::low_level::exit(status.into())
}
