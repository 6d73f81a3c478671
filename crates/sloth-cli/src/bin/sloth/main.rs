//! The `sloth` command.

mod about;
mod args;
mod bench;
mod checkpoint;
mod decode;
mod encode;
mod engine;
mod failure;
mod info;
mod input;
mod journal;
mod output;
mod plot;
mod progress;
mod resume;
mod staged;
mod values;
mod verify;

use args::{Cli, Command};
use cl_cli::Console;
use failure::Result;

const NAME: &str = "sloth";

fn main() -> ! {
    let Cli { command, verbosity } = cl_cli::parse(NAME);
    let console =
        Console::new(NAME, verbosity).with_data_on_stdout(command.writes_data_to_stdout());
    cl_cli::run(console, || run(command, console).map(|()| 0), |failure| failure.status as u8)
}

fn run(command: Command, console: Console) -> Result<()> {
    match command {
        Command::Encode(args) => encode::run(&args, console),
        Command::Decode(args) => decode::run(&args, console),
        Command::Verify(args) => verify::run(&args, console),
        Command::Info { plot } => info::run(&plot, console),
        Command::Bench(args) => bench::run(&args, console),
        Command::Shared(shared) => Ok(shared.run::<Cli>(console, about::cpu, about::manual)?),
    }
}
