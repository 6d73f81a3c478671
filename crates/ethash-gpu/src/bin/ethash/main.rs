//! The `ethash` command.

mod about;
mod arguments;
mod bench;
mod output;
mod search;
mod status;
mod values;
mod verify;

use anyhow::Result;
use cl_cli::Console;
use ethash_gpu::LightCache;

use crate::arguments::{Arguments, Command};
use crate::output::{HexSeal, print};
use crate::verify::Verdict;

const NAME: &str = "ethash";

fn main() -> ! {
    let arguments: Arguments = cl_cli::parse(NAME);
    let console = Console::new(NAME, arguments.verbosity);
    cl_cli::run(console, || run(arguments, console), status::of_error)
}

fn run(Arguments { command, chain, .. }: Arguments, console: Console) -> Result<u8> {
    let chain = chain.into();
    match command {
        Command::Hash { block, nonce } => {
            let seal = LightCache::new(block.epoch(chain)?)?.hash(&block.header, nonce);
            print(&HexSeal::from(seal), console)?;
        }
        Command::Verify { block, nonce, mix_digest, target } => {
            let cache = LightCache::new(block.epoch(chain)?)?;
            let rejection = cache.verify(&block.header, nonce, &mix_digest, target).err();
            let verdict = Verdict::new(cache.hash(&block.header, nonce), &mix_digest, rejection);
            print(&verdict, console)?;
            if !verdict.valid {
                return Ok(status::INVALID);
            }
        }
        Command::Search(arguments) => return search::run(arguments, chain, console),
        Command::Bench(arguments) => print(&bench::run(arguments, chain, console)?, console)?,
        Command::Shared(shared) => shared.run::<Arguments>(console, about::cpu, about::manual)?,
    }
    Ok(status::SUCCESS)
}
