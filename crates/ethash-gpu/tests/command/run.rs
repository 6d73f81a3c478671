//! Running the command with OpenCL switched off.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Output};

use serde_json::Value;

pub(crate) const HEADER: &str =
    "0x00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

/// In `line`, `HEADER` stands for the test's seal hash, and `␣` for a space within an argument.
pub(crate) fn command(line: &str) -> Command {
    command_through(&[], line)
}

/// The same, started by the program and options in `wrapper`.
pub(crate) fn command_through(wrapper: &[&str], line: &str) -> Command {
    let start = [wrapper, &[env!("CARGO_BIN_EXE_ethash")]].concat();
    let mut command = Command::new(start[0]);
    command.args(&start[1..]);
    command.args(line.split(' ').map(|word| word.replace("HEADER", HEADER).replace('␣', " ")));
    command.env("OPENCL_DISABLE", "1").env("OPENCL_CACHE_DISABLE", "1");
    command
}

/// Gives stdout and stderr.
pub(crate) fn run(line: &str, status: i32) -> [String; 2] {
    let Output { status: found, stdout, stderr } = command(line).output().unwrap();
    let streams = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(found.code(), Some(status), "{line}: {streams:?}");
    streams
}

pub(crate) fn answer(line: &str, status: i32) -> Value {
    serde_json::from_str(&run(&format!("{line} --json"), status)[0]).unwrap()
}

pub(crate) fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap()
}

/// Reads nothing past the line.
pub(crate) fn first_line(stream: impl Read) -> String {
    BufReader::with_capacity(1, stream).lines().next().unwrap().unwrap()
}
