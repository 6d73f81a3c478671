//! A private folder and environment for the processes of one test.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

use super::{CHILD_VARIABLE, DEVICES_VARIABLE, Setup, artifacts};
use crate::faults::Plan;
use crate::faults::protocol::{LOG_VARIABLE, PLAN_VARIABLE};

const FAULT_LOG: &str = "faults.log";
const OCLGRIND_LOG: &str = "oclgrind.log";

/// Settings of the developer's shell that would change a test's result.
const UNINHERITED: [&str; 6] = [
    "OPENCL_CACHE_DISABLE",
    "OPENCL_DISABLE",
    "OPENCL_DYLIB_PATH",
    "POCL_DEVICES",
    CHILD_VARIABLE,
    DEVICES_VARIABLE,
];

/// A temporary folder with its own drivers, driver cache and program cache.
pub struct Sandbox {
    root: TempDir,
    /// `None` unsets a variable. Later entries win.
    environment: Vec<(String, Option<OsString>)>,
    timeout: Duration,
}

/// A process in a [`Sandbox`], killed on drop.
pub struct Running {
    child: Child,
    output: NamedTempFile,
    deadline: Instant,
}

impl Sandbox {
    /// `Err` names something that the machine lacks.
    pub(super) fn new(setup: Setup) -> Result<Self, String> {
        let root = tempfile::tempdir().expect("a temporary folder");
        let environment = UNINHERITED.map(|name| (name.to_owned(), None)).into();
        let mut sandbox = Self { root, environment, timeout: setup.timeout };
        if let Some(drivers) = &setup.drivers {
            let vendors = sandbox.path().join("vendors");
            fs::create_dir(&vendors).unwrap();
            for (index, driver) in drivers.iter().enumerate() {
                fs::write(vendors.join(format!("{index}.icd")), driver.library()?).unwrap();
            }
            sandbox.set("OCL_ICD_VENDORS", vendors);
            sandbox.environment.push(("OCL_ICD_FILENAMES".to_owned(), None));
        }
        if let Some(plan) = &setup.plan {
            sandbox.set("OPENCL_DYLIB_PATH", artifacts::fault_library()?);
            sandbox.set(LOG_VARIABLE, sandbox.path().join(FAULT_LOG));
            sandbox.set(PLAN_VARIABLE, serde_json::to_string(plan).unwrap());
        }
        let shared = std::env::current_exe().unwrap().with_file_name("pocl-cache");
        sandbox
            .set("POCL_CACHE_DIR", if setup.warm { shared } else { sandbox.path().join("pocl") });
        sandbox.set("OPENCL_CACHE_DIR", sandbox.cache_dir());
        sandbox.set("OCLGRIND_LOG", sandbox.path().join(OCLGRIND_LOG));
        sandbox.set("OCLGRIND_DATA_RACES", "1");
        for (name, value) in setup.environment {
            sandbox.set(&name, value);
        }
        Ok(sandbox)
    }

    /// The folder, for the test's own files too.
    pub fn path(&self) -> &Path {
        self.root.path()
    }

    /// What `OPENCL_CACHE_DIR` names. It does not exist at first.
    pub fn cache_dir(&self) -> PathBuf {
        self.path().join("cache")
    }

    /// A command with the sandbox's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// A command that runs a [`Test::helper`](super::Test::helper) of this executable.
    pub fn helper(&self, name: &str) -> Command {
        self.helper_in(&std::env::current_exe().unwrap(), name)
    }

    /// The same, with a copy of this executable.
    pub fn helper_in(&self, executable: &Path, name: &str) -> Command {
        let mut command = self.command(executable);
        command.env(CHILD_VARIABLE, name);
        command
    }

    /// Gives one command another plan than the set-up's.
    pub fn replan<'a>(&self, command: &'a mut Command, plan: &Plan) -> &'a mut Command {
        command.env(PLAN_VARIABLE, serde_json::to_string(plan).unwrap())
    }

    /// Starts a command, with its two outputs going to one file.
    pub fn spawn(&self, command: &mut Command) -> Running {
        let output = NamedTempFile::new_in(self.path()).unwrap();
        let file = || output.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(file()).spawn().unwrap();
        Running { child, output, deadline: Instant::now() + self.timeout }
    }

    /// Runs a command that must succeed, and returns all that it printed.
    #[track_caller]
    pub fn succeed(&self, command: &mut Command) -> String {
        self.spawn(command).succeed()
    }

    /// The function that each fault struck so far, in all processes.
    pub fn fired(&self) -> Vec<String> {
        self.log(FAULT_LOG).lines().map(str::to_owned).collect()
    }

    /// Whether any process has called the fault-injecting library.
    pub fn opencl_was_called(&self) -> bool {
        self.path().join(FAULT_LOG).exists()
    }

    /// Takes what Oclgrind has found in the latest process; anything left fails the test.
    pub fn take_findings(&self) -> String {
        let findings = self.log(OCLGRIND_LOG);
        fs::write(self.path().join(OCLGRIND_LOG), "").unwrap();
        findings
    }

    pub(super) fn assert_no_findings(&self) {
        let findings = self.take_findings();
        assert!(findings.trim().is_empty(), "Oclgrind found:\n{findings}");
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap_or_default()
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.push((name.to_owned(), Some(value.into())));
    }
}

impl Running {
    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// Waits for its end, and panics at the set-up's timeout.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return status;
            }
            assert!(Instant::now() < self.deadline, "timed out after printing:\n{}", self.output());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits for it to succeed, and returns all that it printed.
    #[track_caller]
    pub fn succeed(mut self) -> String {
        let status = self.wait();
        assert!(status.success(), "{status}, after printing:\n{}", self.output());
        self.output()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
