use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const LENGTH: usize = 7 * MIB + 5 * PIECE;

/// Starts `line` on a pipe that stalls before its end, and waits for a durable point.
fn stalled(dir: &Dir, line: &str, input: &[u8]) -> Child {
    // The tests themselves may have been started with a signal ignored.
    let mut command = dir.program("env");
    command.args(["--default-signal", env!("CARGO_BIN_EXE_sloth")]).args(line.split(' '));
    let mut child = command.args(["--max-loss", "0.05"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&input[..5 * MIB]).unwrap();
    dir.wait_for_checkpoint("plot");
    child
}

/// Sends `signal` and then ends the input, as Ctrl-C does to a whole pipeline.
fn signalled(child: Child, signal: Signal) -> Run {
    kill_process(Pid::from_child(&child), signal).unwrap();
    let run = Run::feed(child, &[]);
    assert_eq!(run.0.status.signal(), Some(signal.as_raw()), "{}", run.stderr());
    run
}

/// Encodes `in` into a disk that fills after 5 MiB. A file would be refused at the start.
fn fill_the_disk(dir: &Dir, options: &str) {
    let line = format!("ulimit -f 10240; cat in | $SLOTH encode - plot {options}");
    dir.shell(&line).fails(1, "--resume continues after");
    assert!(!dir.path("plot").exists());
}

#[track_caller]
fn expect_resumed(dir: &Dir, run: Run, options: &str) {
    let result = run.ok().json();
    assert!(result["resumed_bytes"].as_u64().unwrap() > 0);
    let iv = result["base_iv"].as_str().unwrap();
    assert!(dir.read("plot") == dir.run(&format!("encode in - --iv {iv} {options}")).bytes());
    assert!(!dir.names().iter().any(|name| name.contains("sloth-")));
}

#[test]
fn a_killed_or_interrupted_run_resumes_to_the_same_bytes() {
    for signal in [Signal::KILL, Signal::INT, Signal::TERM, Signal::HUP] {
        let (dir, input) = Dir::with_input(LENGTH);
        let run = signalled(stalled(&dir, "encode - plot", &input), signal);
        assert_eq!(run.stderr().contains("--resume continues"), signal != Signal::KILL);
        assert_eq!(dir.names(), ["in", "plot.sloth-partial", "plot.sloth-resume"]);
        expect_resumed(&dir, dir.pipe("encode - plot --resume --json", &input), "");
    }
}

#[test]
fn a_run_that_filled_the_disk_resumes_to_the_same_bytes() {
    for options in ["--layers 2", "--raw --indices indices"] {
        let (dir, _) = Dir::with_input(LENGTH);
        dir.write("indices", &random(LENGTH / PIECE * 8));
        fill_the_disk(&dir, &format!("--iv KEY {options}"));
        fill_the_disk(&dir, &format!("--iv KEY {options} --resume"));
        expect_resumed(
            &dir,
            dir.run(&format!("encode in plot --iv KEY {options} --resume --json")),
            options,
        );
    }
}

#[test]
fn changed_parameters_are_refused_and_cost_nothing() {
    let (dir, _) = Dir::with_input(LENGTH);
    fill_the_disk(&dir, "--iv KEY");
    let changes = [
        ("", "another key"),
        ("--public-key KEY", "another key"),
        ("--iv KEY --layers 2", "--layers 1"),
        ("--iv KEY --first-index 1", "first index was 0"),
        ("--iv KEY --raw", "not raw"),
        ("--iv KEY --shard 1/2", "no shard"),
    ];
    for (options, cause) in changes {
        dir.run(&format!("encode in plot --resume {options}")).fails(2, cause);
    }
    dir.run("encode in plot --iv KEY").fails(2, "encode --resume");
    dir.run("encode in plot --iv KEY --resume --devices gpu").fails(4, "OpenCL");
    expect_resumed(&dir, dir.run("encode in plot --iv KEY --resume --json"), "");
}

#[test]
fn another_input_is_refused_and_a_copy_is_not() {
    let (dir, input) = Dir::with_input(LENGTH);
    fill_the_disk(&dir, "");
    let before = dir.read("plot.sloth-partial");
    for other in [&[&[!input[0]], &input[1..]].concat(), &input[1..], &input[..100]] {
        dir.write("other", other);
        dir.run("encode other plot --resume").fails(2, "does not match other");
        dir.pipe("encode - plot --resume", other).fails(2, "does not match standard input");
    }
    assert!(dir.read("plot.sloth-partial") == before);
    dir.write("copy", &input);
    expect_resumed(&dir, dir.run("encode copy plot --resume --json"), "");
}

#[test]
fn damage_in_an_unfinished_plot_is_encoded_again() {
    for (options, source) in [("", "in"), ("", "-"), ("--raw", "in"), ("--raw", "-")] {
        let (dir, input) = Dir::with_input(LENGTH);
        fill_the_disk(&dir, &format!("--iv KEY {options}"));
        let mut partial = dir.read("plot.sloth-partial");
        partial[3 * PIECE] ^= 1;
        partial[GROUP..][..PIECE].fill(0);
        partial.truncate(2 * GROUP + 5000);
        dir.write("plot.sloth-partial", &partial);
        let run =
            dir.pipe(&format!("encode {source} plot --resume --json --iv KEY {options}"), &input);
        assert!(run.stderr().contains("had to be encoded again"), "{}", run.stderr());
        expect_resumed(&dir, run, options);
    }
}

#[test]
fn a_torn_empty_or_missing_record_costs_no_work() {
    for source in ["in", "-"] {
        for size in [Some(2 * PIECE), Some(0), None] {
            let (dir, input) = Dir::with_input(LENGTH);
            fill_the_disk(&dir, "");
            let mut torn = dir.read("plot.sloth-resume");
            torn[30] ^= 1;
            match size {
                Some(size) => dir.write("plot.sloth-resume", &torn[..size]),
                None => fs::remove_file(dir.path("plot.sloth-resume")).unwrap(),
            }
            dir.run("encode in plot").fails(2, "partly written");
            dir.run("encode in plot --resume --layers 2").fails(2, "--layers 1");
            expect_resumed(
                &dir,
                dir.pipe(&format!("encode {source} plot --resume --json"), &input),
                "",
            );
        }
    }
}

#[test]
fn a_file_that_cannot_be_resumed_is_kept() {
    let (dir, _) = Dir::with_input(MIB);
    dir.write("plot.sloth-partial", &random(5 * PIECE));
    dir.run("encode in plot --resume").fails(2, "--force");
    assert!(dir.read("plot.sloth-partial") == random(5 * PIECE));
}

#[test]
fn a_finished_plot_is_accepted_only_if_it_is_this_jobs() {
    for options in ["", "--iv KEY --shard 2/3", "--iv KEY --raw"] {
        let (dir, mut input) = Dir::with_input(MIB);
        let line = format!("encode in plot --resume {options}");
        dir.run(&line).ok();
        let plot = dir.read("plot");
        assert!(dir.run(&line).ok().stderr().starts_with("finished already"));
        dir.run(&format!("{line} --layers 2")).fails(2, "cannot resume");
        dir.write("plot", &plot[..plot.len() - 1]);
        dir.run(&line).fails(3, "cut short");
        dir.write("plot", &plot);
        input[MIB / 2] ^= 1;
        dir.write("in", &input);
        dir.run(&line).fails(2, "does not match in");
        assert!(dir.read("plot") == plot);
        dir.run(&format!("{line} --force")).ok();
        dir.run(&format!("verify plot in {options}")).ok();
        assert_eq!(dir.names(), ["in", "plot"]);
    }
}

#[test]
fn info_says_how_far_an_unfinished_plot_got() {
    let (dir, input) = Dir::with_input(LENGTH);
    signalled(stalled(&dir, "encode - plot", &input), Signal::TERM);
    let done = |run: Run| run.json()["done_bytes"].as_u64().unwrap();
    let recorded = done(dir.run("info plot --json").fails(1, "--resume"));
    assert!(recorded > 0 && done(dir.run("info plot.sloth-partial --json").ok()) == recorded);
    assert!(dir.run("info plot.sloth-resume").ok().stdout().contains("B is done"));
    dir.run("encode in whole --iv KEY").ok();
    dir.write("other.sloth-partial", &dir.read("whole")[..3 * GROUP]);
    assert_eq!(done(dir.run("info other.sloth-partial --json").ok()), 3 * MIB as u64);
}

#[test]
fn a_run_touches_only_its_own_files() {
    let (dir, input) = Dir::with_input(LENGTH);
    let first = stalled(&dir, "encode - plot --force", &input);
    kill_process(Pid::from_child(&first), Signal::STOP).unwrap();
    dir.shell("rm plot.sloth-*").ok();
    let second = stalled(&dir, "encode - plot", &input);
    kill_process(Pid::from_child(&first), Signal::CONT).unwrap();
    Run::feed(first, &input[5 * MIB..]).fails(1, "deleted, replaced or cut");
    assert_eq!(dir.names(), ["in", "plot.sloth-partial", "plot.sloth-resume"]);
    Run::feed(second, &input[5 * MIB..]).ok();
    dir.run("verify plot in").ok();

    let third = stalled(&dir, "encode - plot --force", &input);
    dir.write("plot.sloth-partial", b"");
    Run::feed(third, &input[5 * MIB..]).fails(1, "deleted, replaced or cut");
    dir.run("verify plot in").ok();
}

#[test]
fn force_starts_over_and_resume_alone_starts_afresh() {
    let (dir, _) = Dir::with_input(LENGTH);
    fill_the_disk(&dir, "");
    dir.write("in", b"short");
    for line in ["encode in plot --force --json", "encode in other --resume --json"] {
        assert_eq!(dir.run(line).ok().json()["resumed_bytes"], 0);
    }
    dir.run("verify plot in").ok();
    assert_eq!(dir.names(), ["in", "other", "plot"]);
}

#[test]
fn an_earlier_runs_file_does_not_open_a_private_input_to_others() {
    let (dir, _) = Dir::with_input(LENGTH);
    let set_mode = |name, mode| fs::set_permissions(dir.path(name), Permissions::from_mode(mode));
    for option in ["--force", "--resume"] {
        fill_the_disk(&dir, "");
        set_mode("plot.sloth-partial", 0o644).unwrap();
        set_mode("in", 0o600).unwrap();
        dir.run(&format!("encode in plot {option}")).ok();
        assert_eq!(fs::metadata(dir.path("plot")).unwrap().permissions().mode() & 0o777, 0o600);
        fs::remove_file(dir.path("plot")).unwrap();
    }
}

#[test]
fn a_running_encode_keeps_others_out_and_replaces_no_newcomer() {
    let (dir, input) = Dir::with_input(LENGTH);
    let first = stalled(&dir, "encode - plot", &input);
    for line in ["encode in plot --force", "encode in plot --resume"] {
        dir.run(line).fails(2, "another sloth");
    }
    dir.write("plot", b"newcomer");
    Run::feed(first, &input[5 * MIB..]).fails(1, "created it meanwhile");
    assert_eq!(dir.read("plot"), b"newcomer");
}

#[test]
fn force_with_resume_replaces_another_file_from_a_pipe_too() {
    let (dir, input) = Dir::with_input(MIB);
    for old in [b"no plot".to_vec(), dir.pipe("encode - -", &input[1..]).bytes()] {
        dir.write("plot", &old);
        dir.pipe("encode - plot --resume --force", &input).ok();
        dir.run("verify plot in").ok();
    }
}
