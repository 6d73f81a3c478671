//! The `ethash` command.

mod arguments;
mod bench;
mod interrupt;
mod output;
mod search;
mod values;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use ethash_gpu::LightCache;

use crate::arguments::{Arguments, Command};
use crate::output::{HexSeal, note, print};
use crate::verify::Verdict;

const INVALID: u8 = 1;
/// The same status as clap gives for bad arguments.
const ERROR: u8 = 2;

fn main() -> ExitCode {
    run(Arguments::parse()).unwrap_or_else(|error| {
        // A reader such as `head` that has had enough needs no message.
        if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            note(format_args!("error: {error}"));
        }
        ERROR.into()
    })
}

fn run(Arguments { command, json, chain }: Arguments) -> Result<ExitCode> {
    let chain = chain.into();
    match command {
        Command::Hash { block, nonce } => {
            let seal = LightCache::new(block.epoch(chain)?)?.hash(&block.header, nonce);
            print(&HexSeal::from(seal), json)?;
        }
        Command::Verify { block, nonce, mix_digest, target } => {
            let cache = LightCache::new(block.epoch(chain)?)?;
            let rejection = cache.verify(&block.header, nonce, &mix_digest, target).err();
            let verdict = Verdict::new(cache.hash(&block.header, nonce), &mix_digest, rejection);
            print(&verdict, json)?;
            if !verdict.valid {
                return Ok(INVALID.into());
            }
        }
        Command::Search(arguments) => return search::run(arguments, chain, json),
        Command::Bench(arguments) => print(&bench::run(arguments, chain)?, json)?,
        Command::Completions { shell } => {
            // The generator panics if its writer fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ethash", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::Man => write_manual(&mut io::stdout())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// One page, with the options of every subcommand.
fn write_manual(out: &mut dyn Write) -> io::Result<()> {
    let mut command = Arguments::command().disable_help_subcommand(true);
    command.build();
    let page = clap_mangen::Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    for subcommand in command.get_subcommands() {
        let page = clap_mangen::Man::new(subcommand.clone());
        let mut sections = Vec::new();
        page.render_synopsis_section(&mut sections)?;
        page.render_description_section(&mut sections)?;
        page.render_options_section(&mut sections)?;
        writeln!(out, ".SH \"ETHASH {}\"", subcommand.get_name().to_uppercase())?;
        out.write_all(String::from_utf8_lossy(&sections).replace(".SH ", ".SS ").as_bytes())?;
    }
    page.render_extra_section(out)?;
    page.render_version_section(out)
}
