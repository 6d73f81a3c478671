//! The subcommands that every command has.

use std::io::{self, Write};

use clap::{Command, CommandFactory, Subcommand};
use clap_complete::Shell;

use crate::cache::{self, CacheAction};
use crate::console::Console;
use crate::devices::{self, Cpu};
use crate::manual::ManPage;

/// Flatten this into a command's own subcommands.
#[derive(Subcommand, Clone, Copy, Debug)]
#[command(about = None)]
pub enum SharedCommand {
    /// List the OpenCL devices with the numbers that --devices takes
    Devices,
    /// List or clear the compiled GPU programs, or try a driver again
    Cache {
        /// What to do.
        #[command(subcommand)]
        action: CacheAction,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Print the man page
    Man,
}

impl SharedCommand {
    /// Runs it for the command line `C`. `cpu` heads the list of devices, and `manual` adds the
    /// command's own sections to its man page.
    pub fn run<C: CommandFactory>(
        self,
        console: Console,
        cpu: impl FnOnce() -> Cpu,
        manual: impl FnOnce(ManPage) -> ManPage,
    ) -> io::Result<()> {
        match self {
            Self::Devices => devices::run(console, cpu()),
            Self::Cache { action } => cache::run(action, console),
            Self::Completions { shell } => completions(shell, C::command(), console.name()),
            Self::Man => io::stdout().write_all(&manual(ManPage::new(C::command())).render()?),
        }
    }
}

fn completions(shell: Shell, mut command: Command, name: &str) -> io::Result<()> {
    // Into memory first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, name, &mut script);
    io::stdout().write_all(&script)
}
