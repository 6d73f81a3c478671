use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const SIGNALS: [(Signal, &str); 3] =
    [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::HUP, "HUP")];
/// More than a pipe holds, so once it is written the command is at work.
const SENT: usize = 2 * GROUP;

/// Starts a decode through `env` with `option`, and gives it the first part of `plot`.
fn stalled_decode(dir: &Dir, option: &str, plot: &[u8]) -> Child {
    let mut command = dir.program("env");
    command.args([option, env!("CARGO_BIN_EXE_sloth"), "decode", "-", "out", "--json", "--force"]);
    let mut child = command.spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&plot[..SENT]).unwrap();
    child
}

#[test]
fn every_signal_cleans_up_and_reports_in_json() {
    let (dir, _) = Dir::with_input(3 * MIB);
    let plot = dir.run("encode in -").bytes();
    for (signal, name) in SIGNALS {
        let child = stalled_decode(&dir, &format!("--default-signal={name}"), &plot);
        kill_process(Pid::from_child(&child), signal).unwrap();
        // Ends the input too, as Ctrl-C does to a whole pipeline.
        let run = Run::feed(child, &[]);
        assert_eq!(run.0.status.signal(), Some(signal.as_raw()), "{}", run.stderr());
        assert_eq!(run.stderr(), format!("sloth: interrupted by SIG{name}\n"));
        assert_eq!(run.json()["status"], 128 + signal.as_raw());
        assert_eq!(dir.names(), ["in"]);
    }
}

#[test]
fn ignored_signals_stay_ignored() {
    let (dir, input) = Dir::with_input(3 * MIB);
    let plot = dir.run("encode in -").bytes();
    for (signal, name) in SIGNALS {
        let child = stalled_decode(&dir, &format!("--ignore-signal={name}"), &plot);
        kill_process(Pid::from_child(&child), signal).unwrap();
        Run::feed(child, &plot[SENT..]).ok();
        assert!(dir.read("out") == input);
    }
}

#[test]
fn a_refused_thread_is_one_line() {
    let dir = Dir::new();
    // No system can give a thread a stack of 2^60 bytes.
    let child = dir.command("devices").env("RUST_MIN_STACK", (1_u64 << 60).to_string()).spawn();
    Run::feed(child.unwrap(), &[]).fails(1, "cannot start a thread");
}
