//! Development tasks of the workspace.

mod incumbent;
mod install;
mod lint;
mod test;
mod workspace;

use clap::Parser;

/// Development tasks. Each installs the tools that it lacks, after saying so.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test, on PoCL and Oclgrind; a missing driver is a failure.
    Test(test::Args),
    /// Compile every kernel for AMD, NVIDIA and Intel, and print what each takes.
    LintKernels(lint::Args),
}

fn main() -> anyhow::Result<()> {
    let task = Task::parse();
    let sh = workspace::shell()?;
    match task {
        Task::Test(args) => test::run(&sh, args),
        Task::LintKernels(args) => lint::run(&sh, args),
    }
}
