//! The `ethash` command.

mod about;
mod arguments;
mod bench;
mod files;
mod hardware;
mod output;
mod progress;
mod search;
mod status;
mod values;
mod verify;

use anyhow::Result;
use cl_cli::Console;
use ethash_gpu::{Chain, Epoch, LightCache};

use crate::arguments::{Cli, Command, Hash};
use crate::output::HexSeal;

const NAME: &str = "ethash";

fn main() -> ! {
    let Cli { command, chain, verbosity } = cl_cli::parse(NAME);
    let console = Console::new(NAME, verbosity);
    cl_cli::run(console, || run(command, chain.into(), console), status::of_error)
}

fn run(command: Command, chain: Chain, console: Console) -> Result<u8> {
    match command {
        Command::Verify(arguments) => return verify::run(arguments, chain, console),
        Command::Search(arguments) => return search::run(arguments, chain, console),
        Command::Hash(Hash { block, header, nonce }) => {
            let seal = LightCache::new(Epoch::of_block(chain, block)?)?.hash(&header, nonce);
            output::print(&HexSeal::from(seal), console)?;
        }
        Command::Bench(arguments) => bench::run(arguments, chain, console)?,
        Command::Shared(shared) => shared.run::<Cli>(console, about::cpu, about::manual)?,
    }
    Ok(status::SUCCESS)
}
