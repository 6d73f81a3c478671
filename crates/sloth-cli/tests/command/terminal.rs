use std::fs::File;
use std::io::{Read, Write};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::*;

/// The side that a user reads, and the side that a program writes.
fn terminal() -> (File, File) {
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let tty = rustix::fs::open(ptsname(&screen, []).unwrap(), flags, Mode::empty()).unwrap();
    (screen.into(), tty.into())
}

#[test]
fn binary_data_is_not_written_to_a_terminal() {
    let (dir, _) = Dir::with_input(10);
    dir.run("encode in plot").ok();
    for line in ["encode in -", "decode plot -", "decode plot /dev/stdout --force"] {
        let (_screen, tty) = terminal();
        Run::feed(dir.command(line).stdout(tty).spawn().unwrap(), &[]).fails(2, "terminal");
    }
}

#[test]
fn a_terminal_shows_progress_with_the_rate_and_the_time_left() {
    let (dir, _) = Dir::with_input(8 * MIB);
    let plot = dir.run("encode in -").bytes();
    dir.write("plot", &plot);
    let (mut screen, tty) = terminal();
    // The original stalls half-way, which holds the bar on the screen.
    let mut child = dir.command("verify plot -").env("TERM", "xterm").stderr(tty).spawn().unwrap();
    let input = dir.read("in");
    child.stdin.as_mut().unwrap().write_all(&input[..4 * MIB]).unwrap();
    let mut shown = String::new();
    while !shown.contains(" left") {
        let mut bytes = [0; 1024];
        let count = screen.read(&mut bytes).unwrap();
        shown += &String::from_utf8_lossy(&bytes[..count]);
        assert!(count > 0 && shown.len() < 100_000, "{shown}");
    }
    assert!(
        shown.contains("verifying [") && shown.contains("/8.39 MB") && shown.contains("B/s"),
        "{shown}"
    );
    Run::feed(child, &input[4 * MIB..]).ok();
}
