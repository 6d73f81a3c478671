//! `sloth completions` and `sloth man`.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::args::Cli;
use crate::failure::{EXIT_STATUSES, Result};

pub(crate) fn completions(shell: Shell) -> Result<()> {
    // Into memory first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sloth", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// One page for the command and all its subcommands.
pub(crate) fn man_page() -> Result<()> {
    let cli = Cli::command().disable_help_subcommand(true);
    let man = Man::new(cli.clone());
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;

    writeln!(page, ".SH COMMANDS")?;
    for command in cli.get_subcommands() {
        describe(command, &mut page)?;
    }
    let mut roff = Roff::new();
    roff.control("SH", ["EXIT STATUS"]);
    for (status, meaning) in EXIT_STATUSES {
        item(&mut roff, status, meaning);
    }
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in cli.get_after_help().unwrap_or_default().to_string().lines().skip(1) {
        roff.text([roman(example.trim())]);
    }
    roff.control("fi", []).to_writer(&mut page)?;
    Ok(io::stdout().write_all(&page)?)
}

fn describe(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let name = format!("sloth {}", command.get_name());
    let mut command =
        command.clone().bin_name(name).disable_help_flag(true).disable_help_subcommand(true);
    let mut roff = Roff::new();
    roff.control("SS", [command.render_usage().to_string().trim_start_matches("Usage: ")]);
    roff.text([roman(format!("{}.", command.get_about().unwrap_or_default()))]);
    for action in command.get_subcommands() {
        item(&mut roff, action.get_name(), &action.get_about().unwrap_or_default().to_string());
    }
    roff.to_writer(page)?;
    // The options' own headings would end the section.
    let mut options = Vec::new();
    Man::new(command).render_options_section(&mut options)?;
    let lines = options.split_inclusive(|&byte| byte == b'\n');
    page.extend(lines.filter(|line| !line.starts_with(b".SH")).flatten());
    Ok(())
}

fn item(roff: &mut Roff, term: &str, meaning: &str) {
    roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
}
