use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const LENGTH: usize = 7 * MIB + 5 * PIECE;

fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the command hangs");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Starts `line` on a pipe that stalls before its end, and waits for a durable point.
fn stalled(dir: &Dir, line: &str, input: &[u8]) -> Child {
    // The tests themselves may have been started with a signal ignored.
    let mut command = dir.program("env");
    command.args(["--default-signal", env!("CARGO_BIN_EXE_sloth")]).args(line.split(' '));
    let mut child = command.args(["--max-loss", "0.05"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&input[..5 * MIB]).unwrap();
    wait_until(|| {
        let journal = fs::read(dir.path("plot.sloth-resume")).unwrap_or_default();
        String::from_utf8_lossy(&journal).split("\"pieces\":").skip(1).any(|n| !n.starts_with('0'))
    });
    child
}

/// Sends `signal` and then ends the input, as Ctrl-C does to a whole pipeline.
fn signalled(child: Child, signal: Signal) -> Run {
    kill_process(Pid::from_child(&child), signal).unwrap();
    let run = Run::feed(child, &[]);
    assert_eq!(run.0.status.signal(), Some(signal.as_raw()), "{}", run.stderr());
    run
}

/// Runs `encode in plot` into a disk that fills after 5 MiB.
fn fill_the_disk(dir: &Dir, options: &str) {
    let line = format!("ulimit -f 10240; $SLOTH encode in plot {options}");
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
    for options in ["--layers 2", "--raw --indices indices", "--raw --shard 2/2"] {
        let length = if options.contains("shard") { 2 * LENGTH } else { LENGTH };
        let (dir, _) = Dir::with_input(length);
        dir.write("indices", &random(length / PIECE * 8));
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
        ("--iv KEY --first-index 1", "--first-index 0"),
        ("--iv KEY --raw", "no --raw"),
        ("--iv KEY --shard 1/2", "no --shard"),
    ];
    for (options, cause) in changes {
        dir.run(&format!("encode in plot --resume {options}")).fails(2, cause);
    }
    dir.run("encode in plot --iv KEY").fails(2, "encode --resume");
    dir.run("encode in plot --iv KEY --resume --devices gpu").fails(4, "OpenCL");
    expect_resumed(&dir, dir.run("encode in plot --iv KEY --resume --json"), "");
}

#[test]
fn a_changed_input_is_refused_even_if_its_time_is_put_back() {
    let (dir, input) = Dir::with_input(LENGTH);
    fill_the_disk(&dir, "");
    let modified = fs::metadata(dir.path("in")).unwrap().modified().unwrap();
    let replace = |bytes: &[u8], modified| {
        dir.write("new", bytes);
        File::open(dir.path("new")).unwrap().set_modified(modified).unwrap();
        fs::rename(dir.path("new"), dir.path("in")).unwrap();
    };
    let flipped = |at: usize| [&input[..at], &[!input[at]], &input[at + 1..]].concat();
    replace(&flipped(LENGTH - 1), modified + Duration::from_secs(1));
    dir.run("encode in plot --resume").fails(2, "input has changed");
    replace(&input[1..], modified);
    dir.run("encode in plot --resume").fails(2, "input has changed");
    replace(&flipped(0), modified);
    for _ in 0..2 {
        dir.run("encode in plot --resume").fails(2, "have changed");
    }
    dir.pipe("encode - plot --resume", &flipped(0)).fails(2, "have changed");
    dir.pipe("encode - plot --resume", &input[..100]).fails(2, "have changed");
    replace(&input, modified);
    expect_resumed(&dir, dir.run("encode in plot --resume --json"), "");
}

#[test]
fn a_torn_journal_slot_is_survived_and_a_cut_partial_file_is_not() {
    let (dir, _) = Dir::with_input(LENGTH);
    fill_the_disk(&dir, "");
    let (partial, journal) = (dir.read("plot.sloth-partial"), dir.read("plot.sloth-resume"));
    dir.write("plot.sloth-partial", &partial[..PIECE]);
    dir.run("encode in plot --resume").fails(2, "damaged");
    dir.write("plot.sloth-partial", &partial);
    let mut torn = dir.read("plot.sloth-resume");
    assert_eq!(torn.len(), journal.len());
    torn[30] ^= 1;
    dir.write("plot.sloth-resume", &torn);
    expect_resumed(&dir, dir.run("encode in plot --resume --json"), "");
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
