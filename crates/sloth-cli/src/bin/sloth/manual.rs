//! `sloth completions` and `sloth man`.

use std::io::{self, Write};

use clap::CommandFactory;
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
    let mut cli = Cli::command().disable_help_subcommand(true);
    let man = Man::new(cli.clone());
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;

    let mut roff = Roff::new();
    roff.control("SH", ["COMMANDS"]);
    for command in cli.get_subcommands_mut() {
        let name = format!("sloth {}", command.get_name());
        *command =
            command.clone().bin_name(&name).disable_help_flag(true).disable_help_subcommand(true);
        let usage = command.render_usage().to_string();
        roff.control("SS", [usage.trim_start_matches("Usage: ")]);
        roff.text([roman(format!("{}.", command.get_about().unwrap_or_default()))]);
        for action in command.get_subcommands() {
            item(&mut roff, action.get_name(), &action.get_about().unwrap_or_default().to_string());
        }
        for argument in command.get_arguments() {
            let short = argument.get_short().map_or(String::new(), |short| format!("-{short}, "));
            let mut help = argument.get_help().unwrap_or_default().to_string();
            if argument.get_action().takes_values() {
                let values = argument.get_possible_values();
                let values: Vec<_> = values.iter().map(|value| value.get_name()).collect();
                if !values.is_empty() {
                    help += &format!(" [one of: {}]", values.join(", "));
                }
                if let [default] = argument.get_default_values() {
                    help += &format!(" [default: {}]", default.display());
                }
            }
            item(&mut roff, &format!("{short}{argument}"), &help);
        }
    }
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

fn item(roff: &mut Roff, term: &str, meaning: &str) {
    roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
}
