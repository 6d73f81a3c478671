//! The `ethash` command on an OpenCL driver.

use std::process::{Command, ExitCode};

use workspace_tests::harness::{self, Sandbox, Setup, Test};

fn main() -> ExitCode {
    let progress = |name, line: String| {
        Test::sandboxed(name, Setup::pocl().warm(), move |sandbox| dag_progress(sandbox, &line))
    };
    let search = format!("search --block 0 --header {} --difficulty 9 --first", "00".repeat(32));
    harness::run([
        Test::sandboxed("devices_are_listed_by_number", Setup::pocl_twins(), listing),
        progress("search_shows_the_progress_of_the_dag", search),
        progress("bench_shows_the_progress_of_the_dag", "bench".into()),
    ])
}

fn ethash(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(harness::binary("ethash-gpu", "ethash"));
    command.args(line.split(' '));
    command
}

fn listing(sandbox: &Sandbox) {
    let listing = sandbox.succeed(&mut ethash(sandbox, "devices"));
    assert!(listing.starts_with("cpu ") && listing.contains("--devices 1"), "{listing}");
}

/// Waits for the first line only: the whole DAG takes a CPU long.
fn dag_progress(sandbox: &Sandbox, line: &str) {
    let running = sandbox.spawn(&mut ethash(sandbox, &format!("{line} --devices 0 --verbose")));
    let has_progress = harness::eventually(|| running.output().contains("% of the DAG"));
    let output = running.output();
    let first = output.lines().find(|line| line.ends_with("% of the DAG"));
    assert!(has_progress && !first.unwrap().contains("100%"), "{output}");
}
