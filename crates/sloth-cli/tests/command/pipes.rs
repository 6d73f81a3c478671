//! Pipes that are slow, stalled or non-blocking.

use std::io::{Read, Write, pipe};
use std::thread;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::support::*;

/// Each answer is read before more is sent, so a command that waited for more would hang.
#[test]
fn a_slow_pipe_gets_its_pieces_encoded_as_they_come() {
    let (dir, input) = Dir::with_input(3 * PIECE);
    let expected = dir.run("encode in - --raw --iv KEY").bytes();
    let mut child = dir.command("encode - - --raw --iv KEY").spawn().unwrap();
    let sent = [&input[..PIECE + 7], &input[PIECE + 7..2 * PIECE], &input[2 * PIECE..]];
    for (bytes, expected) in sent.into_iter().zip(expected.chunks(PIECE)) {
        child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
        let mut piece = [0; PIECE];
        child.stdout.as_mut().unwrap().read_exact(&mut piece).unwrap();
        assert!(piece == expected);
    }
    assert!(Run::feed(child, &[]).bytes().is_empty());
}

/// Standard input stays open and silent until the command has ended.
#[test]
fn an_error_ends_the_run_while_the_input_stalls() {
    let (dir, _, mut plot) = Dir::plotted();
    plot[offset(3)] ^= 1;
    let unencodable = format!("encode - out --iv {}", "0".repeat(64));
    let cases = [
        (&*unencodable, &[0xff; PIECE][..], 2, "piece 0"),
        ("decode - out", &plot[..GROUP], 3, "pieces 3..4"),
        ("rekey - out", &plot[..GROUP], 3, "pieces 3..4"),
        #[cfg(target_os = "linux")]
        ("encode - /dev/full", &plot[..MIB], 1, "No space left"),
    ];
    for (line, sent, status, cause) in cases {
        let mut child = dir.command(line).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(sent).unwrap();
        Run::feed(child, &[]).fails(status, cause);
    }
    assert_eq!(dir.names(), ["in", "plot"]);
}

#[test]
fn non_blocking_pipes_are_waited_for() {
    let (dir, input, plot) = Dir::plotted();
    let ((stdin, mut to_child), (mut from_child, stdout)) = (pipe().unwrap(), pipe().unwrap());
    fcntl_setfl(&stdin, OFlags::NONBLOCK).unwrap();
    fcntl_setfl(&stdout, OFlags::NONBLOCK).unwrap();
    let child = dir.command("encode - - --iv KEY").stdin(stdin).stdout(stdout).spawn().unwrap();
    thread::scope(|scope| {
        // A group is more than the pipe holds, and nothing follows it until its plot has come.
        to_child.write_all(&input[..MIB]).unwrap();
        let mut received = vec![0; GROUP];
        from_child.read_exact(&mut received).unwrap();
        scope.spawn(move || to_child.write_all(&input[MIB..]));
        from_child.read_to_end(&mut received).unwrap();
        assert!(received == plot);
    });
    Run::feed(child, &[]).ok();
}
