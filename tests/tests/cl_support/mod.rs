//! A small kernel and the steps that the tests of `cl-core` and `cl-cache` share.
#![allow(unsafe_code)]
#![allow(dead_code, unused_imports, unused_macros, reason = "each test file uses its own part")]

use std::time::Duration;

use cl_core::{Buffer, Context, Event, Grid, Kernel, KernelArg, Program, Queue};
use workspace_tests::harness;

/// A deadline that only a hang misses.
pub(crate) const LONG: Duration = Duration::from_secs(120);
/// A deadline for commands that are made to hang.
pub(crate) const SHORT: Duration = Duration::from_millis(20);

/// Adds `STEP`, a build option, to each of `n` numbers.
pub(crate) const SOURCE: &str = "
#ifndef STEP
#define STEP 1
#endif
kernel void add(global uint *x, uint n) {
    size_t i = get_global_id(0);
    if (i < n) x[i] += STEP;
}";

/// Lists tests as `function: setup`, each under its function's name.
macro_rules! tests {
    ($kind:ident: $($function:ident: $setup:expr),* $(,)?) => {
        [$(workspace_tests::harness::Test::$kind(stringify!($function), $setup, $function)),*]
    };
}
pub(crate) use tests;

/// Lists isolated tests, each for the devices under test and for Oclgrind.
macro_rules! on_each_driver {
    ($($function:ident),* $(,)?) => {{
        use workspace_tests::harness::{Setup, Test};
        let drivers = [("device", Setup::test_devices().warm()), ("oclgrind", Setup::oclgrind())];
        drivers.into_iter().flat_map(|(driver, setup)| {
            [$(Test::isolated(format!("{driver}::{}", stringify!($function)), setup.clone(), $function)),*]
        })
    }};
}
pub(crate) use on_each_driver;

#[derive(Debug)]
pub(crate) enum Failure {
    OpenCl(cl_core::Error),
    WrongAnswer,
}

impl From<cl_core::Error> for Failure {
    fn from(error: cl_core::Error) -> Self {
        Self::OpenCl(error)
    }
}

pub(crate) fn context() -> Context {
    Context::new(&harness::devices()[0]).unwrap()
}

pub(crate) fn queue() -> Queue {
    Queue::new(&context()).unwrap()
}

pub(crate) fn queue_and_buffer(len: usize) -> (Queue, Buffer<u8>) {
    let queue = queue();
    let buffer = Buffer::from_slice(queue.context(), &vec![0; len]).unwrap();
    (queue, buffer)
}

pub(crate) fn add_kernel(context: &Context) -> Kernel {
    Program::from_source(context, SOURCE, "").unwrap().kernel("add").unwrap()
}

/// Launches [`SOURCE`]'s kernel on `memory`, which must hold `len` numbers.
pub(crate) fn add(
    queue: &Queue,
    kernel: &mut Kernel,
    memory: &dyn KernelArg,
    len: usize,
) -> cl_core::Result<Event> {
    // SAFETY: the kernel stays below `len`.
    unsafe { queue.launch(kernel, Grid::new(len), &[memory, &(len as u32)]) }
}

/// The `STEP` that a program really adds.
pub(crate) fn step_of(program: &Program) -> cl_core::Result<u32> {
    let context = program.context();
    let (queue, buffer) = (Queue::new(context)?, Buffer::from_slice(context, &[0_u32])?);
    add(&queue, &mut program.kernel("add")?, &buffer, 1)?;
    Ok(queue.read(&buffer, .., LONG)?[0])
}

pub(crate) fn adds(step: u32) -> impl Fn(&Program) -> Result<(), Failure> {
    move |program| if step_of(program)? == step { Ok(()) } else { Err(Failure::WrongAnswer) }
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
