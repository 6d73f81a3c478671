use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const PIECE: usize = 4096;
pub(crate) const MIB: usize = 1 << 20;
/// A header and 256 pieces.
pub(crate) const GROUP: usize = PIECE + MIB;
pub(crate) const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

pub(crate) fn key_bytes() -> [u8; 32] {
    std::array::from_fn(|i| i as u8)
}

pub(crate) fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

/// Where `piece` starts in a plot with headers.
pub(crate) fn offset(piece: usize) -> usize {
    (piece + piece / 256 + 1) * PIECE
}

/// An entry of the JSON list of damage.
pub(crate) fn range(kind: &str, start: usize, end: usize) -> Value {
    serde_json::json!({ "kind": kind, "start": start, "end": end })
}

pub(crate) fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the command hangs");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A working folder, with a cache folder of its own.
pub(crate) struct Dir {
    work: TempDir,
    cache: TempDir,
}

impl Dir {
    pub(crate) fn new() -> Self {
        Self { work: TempDir::new().unwrap(), cache: TempDir::new().unwrap() }
    }

    /// A folder with `length` random bytes in `in`.
    pub(crate) fn with_input(length: usize) -> (Self, Vec<u8>) {
        let (dir, input) = (Self::new(), random(length));
        dir.write("in", &input);
        (dir, input)
    }

    /// Three full groups and ten and a bit pieces, in `in` and `plot`.
    pub(crate) fn plotted() -> (Self, Vec<u8>, Vec<u8>) {
        let (dir, input) = Self::with_input(3 * MIB + 10 * PIECE + 1);
        dir.run("encode in plot --iv KEY").ok();
        let plot = dir.read("plot");
        (dir, input, plot)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.work.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.work.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Waits until a run that writes `plot` has recorded some pieces as durable.
    pub(crate) fn wait_for_checkpoint(&self, plot: &str) {
        wait_until(|| {
            let record = fs::read(self.path(&format!("{plot}.sloth-resume"))).unwrap_or_default();
            String::from_utf8_lossy(&record)
                .split("\"pieces\":")
                .skip(1)
                .any(|n| !n.starts_with('0'))
        });
    }

    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.work.path()).env("SLOTH", env!("CARGO_BIN_EXE_sloth"));
        command.env("OPENCL_DISABLE", "1").env("OPENCL_CACHE_DIR", self.cache.path());
        command.env_remove("OPENCL_CACHE_DISABLE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `sloth` with the words of `line`, in which `KEY` stands for the test key.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_sloth"));
        command.args(line.replace("KEY", KEY).split_whitespace());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Run {
        self.pipe(line, &[])
    }

    pub(crate) fn pipe(&self, line: &str, input: &[u8]) -> Run {
        Run::feed(self.command(line).spawn().unwrap(), input)
    }

    /// Runs a shell line, in which `$SLOTH` is the command.
    #[cfg(unix)]
    pub(crate) fn shell(&self, line: &str) -> Run {
        Run::feed(self.program("sh").args(["-c", &line.replace("KEY", KEY)]).spawn().unwrap(), &[])
    }
}

pub(crate) struct Run(pub(crate) Output);

impl Run {
    pub(crate) fn feed(mut child: Child, input: &[u8]) -> Self {
        let stdin = child.stdin.take();
        thread::scope(|scope| {
            // The command may rightly stop reading early.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            Self(child.wait_with_output().unwrap())
        })
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.0.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert!(self.0.status.success(), "{}: {}", self.0.status, self.stderr());
        self
    }

    /// The standard output of a run that must succeed.
    #[track_caller]
    pub(crate) fn bytes(self) -> Vec<u8> {
        self.ok().0.stdout
    }

    /// Requires this status, and one line on standard error that names the `cause`.
    #[track_caller]
    pub(crate) fn fails(self, status: i32, cause: &str) -> Self {
        let stderr = self.stderr();
        assert_eq!(self.0.status.code(), Some(status), "{stderr}");
        assert!(stderr.starts_with("sloth: ") && stderr.lines().count() == 1, "{stderr}");
        assert!(stderr.contains(cause), "{cause:?} is not in: {stderr}");
        self
    }
}
