//! Development tasks of the workspace.

mod bench;
mod incumbent;
mod install;
mod intel;
mod lint;
mod portability;
mod release;
mod test;
mod toolchain;
mod windows;
mod workspace;

use clap::Parser;

/// Development tasks. Each installs the tools that it lacks, after saying so.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the test suite, on PoCL and Oclgrind; a missing driver is a failure.
    Test(test::Args),
    /// Compile every kernel for AMD, NVIDIA and Intel, and print what each takes.
    LintKernels(lint::Args),
    /// Check the minimum Rust and Windows; run Sloth in WebAssembly, on aarch64 and on older x86.
    Portability,
    /// Build for Windows, and run the command's and the plot library's tests under Wine.
    Windows,
    /// Run the parity tests on Intel's OpenCL compiler, whose CPU runtime poses as a GPU.
    Intel,
    /// Measure the workspace beside the published crate sloth256-189.
    Bench(bench::Args),
    /// Merge measurements into benches/results.json, and make the tables and the chart from it.
    BenchReport(bench::ProgramArgs),
    /// Package the crates and the commands into target/dist, test them from outside, and tag.
    Release(release::Args),
}

fn main() -> anyhow::Result<()> {
    let task = Task::parse();
    let sh = workspace::shell()?;
    match task {
        Task::Test(args) => test::run(&sh, args),
        Task::LintKernels(args) => lint::run(&sh, args),
        Task::Portability => portability::run(&sh),
        Task::Windows => windows::run(&sh),
        Task::Intel => intel::run(&sh),
        Task::Bench(args) => bench::run(&sh, args),
        Task::BenchReport(args) => bench::report(&sh, args),
        Task::Release(args) => release::run(&sh, args),
    }
}
