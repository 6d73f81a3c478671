//! Development tasks of the workspace.

mod install;
mod test;
mod workspace;

use clap::Parser;

/// Development tasks. Each installs the tools that it lacks, after saying so.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test, on PoCL and Oclgrind; a missing driver is a failure.
    Test(test::Args),
}

fn main() -> anyhow::Result<()> {
    let task = Task::parse();
    let sh = workspace::shell()?;
    match task {
        Task::Test(args) => test::run(&sh, args),
    }
}
