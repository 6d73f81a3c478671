//! The `sloth` command.

mod args;
mod bench;
mod cache;
mod checkpoint;
mod console;
mod decode;
mod devices;
mod encode;
mod engine;
mod exit;
mod failure;
mod info;
mod input;
mod journal;
mod manual;
mod output;
mod plot;
mod resume;
mod staged;
mod values;
mod verify;

use args::{Cli, Command};
use console::Console;
use failure::Result;

fn main() -> ! {
    let (console, result) = match Cli::from_command_line() {
        Ok(cli) => {
            let console = Console::new(cli.verbosity, cli.command.writes_data_to_stdout());
            (console, run(cli.command, console))
        }
        Err(failure) => (Console::default(), Err(failure)),
    };
    exit::now(result.map_or_else(|failure| console.fail(&failure), |()| 0))
}

fn run(command: Command, console: Console) -> Result<()> {
    exit::handle_signals()?;
    match command {
        Command::Encode(args) => encode::run(&args, console),
        Command::Decode(args) => decode::run(&args, console),
        Command::Verify(args) => verify::run(&args, console),
        Command::Info { plot } => info::run(&plot, console),
        Command::Devices => devices::run(console),
        Command::Bench(args) => bench::run(&args, console),
        Command::Cache { action } => cache::run(action, console),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man_page(),
    }
}
