//! The `sloth` command: options and words over `sloth-plot` and `sloth-gpu`.

mod about;
mod args;
mod bench;
mod decode;
mod encode;
mod engine;
mod failure;
mod files;
mod info;
mod join;
mod progress;
mod repair;
mod results;
mod values;
mod verify;

use args::{Cli, Command};
use cl_cli::Console;
use failure::Result;

const NAME: &str = "sloth";

fn main() -> ! {
    let Cli { command, verbosity } = cl_cli::parse(NAME);
    let data_on_stdout = command.output().is_some_and(files::is_stdout);
    let console = Console::new(NAME, verbosity).with_data_on_stdout(data_on_stdout);
    cl_cli::run(console, || run(command, console).map(|()| 0), |failure| failure.status as u8)
}

fn run(command: Command, console: Console) -> Result<()> {
    match command {
        Command::Encode(args) => encode::encode(&args, console),
        Command::Decode(args) => decode::decode(&args, console),
        Command::Verify(args) => verify::run(&args, console),
        Command::Info { plots } => info::run(&plots, console),
        Command::Extract(args) => decode::extract(&args, console),
        Command::Repair(args) => repair::run(&args, console),
        Command::Rekey(args) => encode::rekey(&args, console),
        Command::Join(args) => join::run(&args, console),
        Command::Bench(args) => bench::run(&args, console),
        Command::Shared(shared) => Ok(shared.run::<Cli>(console, about::cpu, about::manual)?),
    }
}
