//! What Windows does differently: pipes, `NUL`, locks, and files that are open.

use std::io::Write;

use crate::support::*;

const LENGTH: usize = 7 * MIB + 5 * PIECE + 3;

#[test]
fn a_pipe_ends_where_reading_ends_whatever_size_it_claims() {
    let (dir, input) = Dir::with_input(LENGTH);
    let plot = dir.pipe("encode - - --iv KEY", &input).bytes();
    dir.run("encode in plot --iv KEY").ok();
    assert!(plot == dir.read("plot"));
    assert!(dir.pipe("decode - -", &plot).bytes() == input);
}

#[test]
fn the_null_device_takes_a_plot_and_gives_an_empty_input() {
    let (dir, _) = Dir::with_input(LENGTH);
    for null in ["NUL", "nul", r"\\.\NUL"] {
        assert_eq!(dir.run(&format!("encode in {null} --json")).ok().json()["bytes"], LENGTH);
    }
    assert_eq!(dir.run("encode NUL -").bytes().len(), PIECE);
    assert_eq!(dir.names(), ["in"]);
}

#[test]
fn a_live_run_keeps_others_out_and_a_killed_one_resumes() {
    let (dir, input) = Dir::with_input(LENGTH);
    let mut child = dir.command("encode - plot --iv KEY --max-loss 0.05").spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&input[..5 * MIB]).unwrap();
    dir.wait_for_checkpoint("plot");
    dir.run("encode in plot --iv KEY --resume").fails(2, "is writing");
    child.kill().unwrap();
    child.wait().unwrap();

    dir.run("encode in plot --iv KEY").fails(2, "--resume");
    let resumed = dir.run("encode in plot --iv KEY --resume --json").ok().json();
    assert!(resumed["resumed_bytes"].as_u64().unwrap() > 0);
    assert!(dir.read("plot") == dir.run("encode in - --iv KEY").bytes());
    assert_eq!(dir.names(), ["in", "plot"]);
}

#[test]
fn an_input_under_another_letter_case_is_not_overwritten() {
    let (dir, input) = Dir::with_input(PIECE);
    assert_eq!(dir.run("encode in IN --force").0.status.code(), Some(2));
    assert!(dir.read("in") == input);
}

#[test]
#[ignore = "needs an OpenCL device"]
fn a_device_gives_the_plot_that_the_cpu_gives() {
    let (dir, _) = Dir::with_input(100 * PIECE + 1);
    let mut command = dir.command("encode in plot --iv KEY --layers 2 --devices 0 --json");
    let result = Run::feed(command.env_remove("OPENCL_DISABLE").spawn().unwrap(), &[]).ok().json();
    let device = &result["devices"][0];
    assert!(device["number"] == 0 && device["pieces"] == 101 && device["retried"] == 0, "{device}");
    assert!(dir.read("plot") == dir.run("encode in - --iv KEY --layers 2").bytes());
}
