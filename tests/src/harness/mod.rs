//! Runs tests that need an OpenCL driver, each in a process and an environment of its own.
//!
//! A test file has `harness = false` and a `main` that calls [`run`]. A test whose driver is
//! missing is reported as ignored, with the reason; with `REQUIRE_OPENCL=1` it fails.

mod artifacts;
mod sandbox;
mod setup;

use std::process::ExitCode;
use std::time::{Duration, Instant};

pub use artifacts::binary;
use cl_core::{Device, Selection};
use libtest_mimic::{Arguments, Completion, Trial};
pub use sandbox::{Running, Sandbox};
pub use setup::Setup;

/// Names the test that a re-executed test binary is to run.
const CHILD_VARIABLE: &str = "WORKSPACE_TESTS_CHILD";
const DEVICES_VARIABLE: &str = "TEST_DEVICES";

/// One test, or a helper process for tests. It fails by panicking.
pub struct Test {
    name: String,
    body: Body,
    skip: Option<String>,
}

enum Body {
    Plain(Box<dyn FnOnce() + Send>),
    Isolated(Setup, Box<dyn FnOnce() + Send>),
    Sandboxed(Setup, Box<dyn FnOnce(&Sandbox) + Send>),
    Helper(Box<dyn FnOnce() + Send>),
}

impl Test {
    /// Runs in this process, and must not load OpenCL.
    pub fn plain(name: impl Into<String>, body: impl FnOnce() + Send + 'static) -> Self {
        Self::new(name, Body::Plain(Box::new(body)))
    }

    /// Runs in a process of its own, inside a [`Sandbox`].
    pub fn isolated(
        name: impl Into<String>,
        setup: Setup,
        body: impl FnOnce() + Send + 'static,
    ) -> Self {
        Self::new(name, Body::Isolated(setup, Box::new(body)))
    }

    /// Runs in this process, and starts commands or helpers inside a [`Sandbox`].
    pub fn sandboxed(
        name: impl Into<String>,
        setup: Setup,
        body: impl FnOnce(&Sandbox) + Send + 'static,
    ) -> Self {
        Self::new(name, Body::Sandboxed(setup, Box::new(body)))
    }

    /// Not a test, but the `main` of the processes that [`Sandbox::helper`] starts.
    pub fn helper(name: impl Into<String>, body: impl FnOnce() + Send + 'static) -> Self {
        Self::new(name, Body::Helper(Box::new(body)))
    }

    /// Reports the test as ignored unless `condition` holds, even under `REQUIRE_OPENCL`.
    pub fn only_if(self, condition: bool, reason: &str) -> Self {
        Self { skip: self.skip.or((!condition).then(|| reason.to_owned())), ..self }
    }

    fn new(name: impl Into<String>, body: Body) -> Self {
        Self { name: name.into(), body, skip: None }
    }

    /// `Err` names something that the machine lacks.
    fn execute(self) -> Result<(), String> {
        match self.body {
            Body::Plain(body) | Body::Helper(body) => body(),
            Body::Isolated(setup, _) => {
                let sandbox = Sandbox::new(setup)?;
                let output = sandbox.succeed(&mut sandbox.helper(&self.name));
                if Arguments::from_args().nocapture {
                    print!("{output}");
                }
                sandbox.assert_no_findings();
            }
            Body::Sandboxed(setup, body) => {
                let sandbox = Sandbox::new(setup)?;
                body(&sandbox);
                sandbox.assert_no_findings();
            }
        }
        Ok(())
    }

    fn into_trial(mut self) -> Trial {
        Trial::ignorable_test(self.name.clone(), move || {
            if let Some(reason) = self.skip.take() {
                return Ok(Completion::ignored_with(reason));
            }
            match self.execute() {
                Ok(()) => Ok(Completion::Completed),
                Err(missing) if cl_core::switch_is_set("REQUIRE_OPENCL") => Err(missing.into()),
                Err(missing) => Ok(Completion::ignored_with(missing)),
            }
        })
    }
}

/// The whole of a test file's `main`.
pub fn run(tests: impl IntoIterator<Item = Test>) -> ExitCode {
    let mut tests = tests.into_iter();
    if let Ok(name) = std::env::var(CHILD_VARIABLE) {
        match tests.find(|test| test.name == name).map(|test| test.body) {
            Some(Body::Isolated(_, body) | Body::Helper(body)) => body(),
            _ => panic!("there is no isolated test or helper named {name}"),
        }
        return ExitCode::SUCCESS;
    }
    let listed = tests.filter(|test| !matches!(test.body, Body::Helper(_)));
    libtest_mimic::run(&Arguments::from_args(), listed.map(Test::into_trial).collect()).exit_code()
}

/// Inside a sandbox: what `TEST_DEVICES` names under [`Setup::test_devices`], or else every device
/// by its number. The host is not included.
pub fn selection() -> Selection {
    let every_number = || {
        let count = cl_core::discover().expect("OpenCL").devices().len();
        (0..count).map(|number| number.to_string()).collect::<Vec<_>>().join(",")
    };
    std::env::var(DEVICES_VARIABLE).unwrap_or_else(|_| every_number()).parse().expect("a device")
}

/// The devices of [`selection`].
pub fn devices() -> Vec<Device> {
    selection().resolve().unwrap_or_else(|error| panic!("{error}"))
}

/// Polls until `condition` holds; `false` if it still does not after a minute.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > Duration::from_secs(60) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}
