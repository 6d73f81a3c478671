//! Starting a device on its own thread, and exiting while drivers are at work.
#![allow(unsafe_code)]

mod cl_support;

use std::process::ExitCode;
use std::sync::{OnceLock, mpsc};
use std::thread;

use cl_cache::Cache;
use cl_core::{Buffer, Code, Context, Error, Queue};
use cl_support::*;
use sloth_gpu::{OpenClBatch, OpenClEncoder};
use workspace_tests::faults::{self, Action, DEVICE_LOST, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Sandbox, Setup, Test};

/// How a helper ends the process.
const EXIT_VARIABLE: &str = "EXIT";
const STATUS: i32 = 7;
const LAUNCH: &str = "clEnqueueNDRangeKernel";

fn main() -> ExitCode {
    let gpu = || Setup::pocl().warm().plan(plan([]));
    let isolated = tests![isolated:
        the_self_tests_kernel_is_run_on_a_named_thread: gpu(),
        a_failure_is_told_before_the_device_is_released: gpu(),
        a_panic_is_an_error_and_frees_nothing: gpu(),
    ];
    let sandboxed = tests![sandboxed:
        an_encoder_may_be_alive_at_exit: gpu(),
        a_running_device_allows_a_clean_exit: gpu(),
        a_failed_device_allows_a_clean_exit: gpu(),
        destructors_run_when_no_driver_is_at_work: gpu(),
    ];
    let has_glibc = cfg!(all(target_os = "linux", target_env = "gnu"));
    let sandboxed = sandboxed.map(|test| test.only_if(has_glibc, "the safe exit needs glibc"));
    let helpers = [
        Test::helper("encoder", leave_an_encoder_alive),
        Test::helper("running", leave_a_kernel_running),
        Test::helper("failed", || {
            start_and_wait(|_| Err(Error::Busy));
            exit();
        }),
        Test::helper("finished", || {
            start_and_wait(|_| Ok(()));
            exit();
        }),
    ];
    harness::run(isolated.into_iter().chain(sandboxed).chain(helpers))
}

fn plan(faults: impl IntoIterator<Item = Fault>) -> Plan {
    faults.into_iter().fold(Plan::default().disguise(Disguise::all().gpu()), Plan::fault)
}

fn destructor_in(function: &str) -> Fault {
    Fault::nth(1, Action::AbortAtExit).function(function)
}

/// Gives the error, if there was one.
fn start_and_wait(run: fn(&mut Queue) -> cl_core::Result<()>) -> Option<Error> {
    let (sender, errors) = mpsc::channel();
    let failed = move |error| sender.send(error).unwrap();
    let device = &harness::devices()[0];
    assert!(Cache::default().start("card", device, Queue::new, run, failed).unwrap().wait(LONG));
    errors.try_recv().ok()
}

fn the_self_tests_kernel_is_run_on_a_named_thread() {
    let (sender, results) = mpsc::channel();
    let open = |context: &Context| {
        let built = Cache::default().build(context, SOURCE, "", |program| program.kernel("add"))?;
        Ok((Queue::new(context)?, built.tested))
    };
    let run = move |(queue, kernel): &mut (Queue, _)| {
        let buffer = Buffer::from_slice(queue.context(), &[4_u32])?;
        add(queue, kernel, &buffer, 1)?;
        let name = thread::current().name().unwrap().to_owned();
        sender.send((name, queue.read(&buffer, .., LONG)?)).unwrap();
        Ok(())
    };
    let failed = |error: Error| panic!("{error}");
    let thread = Cache::default().start("card", &harness::devices()[0], open, run, failed).unwrap();
    assert_eq!(results.recv().unwrap(), ("card".to_owned(), vec![5]));
    assert!(thread.wait(LONG));
    assert_eq!(faults::stats().calls_of("clCreateKernel"), 1);
    faults::assert_no_leak();
}

fn a_failure_is_told_before_the_device_is_released() {
    faults::arm([Fault::always(Action::Fail(DEVICE_LOST)).function("clCreateContext")]);
    assert_eq!(start_and_wait(|_| unreachable!()).unwrap().code(), Some(Code(DEVICE_LOST)));

    faults::arm([Fault::always(Action::Hang).function("clReleaseCommandQueue")]);
    let (sender, errors) = mpsc::channel();
    let failed = move |error| sender.send(error).unwrap();
    let device = &harness::devices()[0];
    let thread = Cache::default().start("card", device, Queue::new, |_| Err(Error::Busy), failed);
    assert_eq!(errors.recv_timeout(LONG), Ok(Error::Busy));
    let thread = thread.unwrap();
    assert!(harness::eventually(|| !faults::stats().fired.is_empty()) && !thread.wait(SHORT));
    faults::disarm();
    assert!(thread.wait(LONG));
}

fn a_panic_is_an_error_and_frees_nothing() {
    let error = start_and_wait(|_| panic!("on {}", "purpose"));
    assert_eq!(error, Some(Error::Panicked { message: "on purpose".to_owned() }));
    assert_eq!(faults::stats().live["queue"], 1);
}

/// Leaves text in C's buffer from an exit handler, and ends the process as the test asks.
fn exit() {
    extern "C" fn say_goodbye() {
        // SAFETY: a string with its NUL.
        unsafe { libc::puts(c"goodbye".as_ptr()) };
    }
    // SAFETY: the handler has the right signature.
    unsafe { libc::atexit(say_goodbye) };
    match std::env::var(EXIT_VARIABLE).unwrap().as_str() {
        "return" => {}
        "exit" => std::process::exit(STATUS),
        _ => thread::spawn(|| std::process::exit(STATUS)).join().unwrap(),
    }
}

#[track_caller]
fn assert_clean_exit(sandbox: &Sandbox, helper: &str, how: &str, faults: &[Fault]) {
    let (mut command, fired) = (sandbox.helper(helper), sandbox.fired().len());
    sandbox.replan(command.env(EXIT_VARIABLE, how), &plan(faults.to_vec()));
    let mut running = sandbox.spawn(&mut command);
    let (status, expected) = (running.wait(), if how == "return" { 0 } else { STATUS });
    assert_eq!(status.code(), Some(expected), "{status} on {how} with {faults:?}");
    assert_eq!(running.output(), "goodbye\n");
    assert!(sandbox.fired().len() >= fired + faults.len());
    assert!(Cache::at(sandbox.cache_dir()).forget_crashes().unwrap().is_empty());
}

fn leave_an_encoder_alive() {
    static ENCODER: OnceLock<OpenClEncoder> = OnceLock::new();
    let hint = OpenClBatch { size: 1 << 30, layers: 1 };
    // The main thread never calls the libraries.
    let make = move || _ = ENCODER.get_or_init(|| OpenClEncoder::new(Some(hint)).unwrap());
    thread::spawn(make).join().unwrap();
    assert!(harness::eventually(|| faults::stats().fired.len() >= 2));
    exit();
}

fn an_encoder_may_be_alive_at_exit(sandbox: &Sandbox) {
    for (earlier, nth, action, function) in [
        ("clGetPlatformIDs", 2, Action::Hang, "clGetPlatformIDs"),
        ("clGetPlatformInfo", 1, Action::Hang, "clGetDeviceIDs"),
        ("clCreateProgramWithSource", 1, Action::Hang, "clBuildProgram"),
        ("clSetKernelArg", 1, Action::Stall, LAUNCH),
    ] {
        let faults = [destructor_in(earlier), Fault::nth(nth, action).function(function)];
        for how in ["return", "exit"] {
            assert_clean_exit(sandbox, "encoder", how, &faults);
        }
    }
}

fn leave_a_kernel_running() {
    let (sender, launched) = mpsc::channel();
    let run = move |queue: &mut Queue| {
        let buffer = Buffer::from_slice(queue.context(), &[0_u32])?;
        let event = add(queue, &mut add_kernel(queue.context()), &buffer, 1)?;
        sender.send(()).unwrap();
        event.wait(LONG)
    };
    let start = || Cache::default().start("card", &harness::devices()[0], Queue::new, run, drop);
    thread::spawn(start).join().unwrap().unwrap();
    launched.recv().unwrap();
    exit();
}

fn a_running_device_allows_a_clean_exit(sandbox: &Sandbox) {
    let stall = Fault::always(Action::Stall).function(LAUNCH);
    for how in ["return", "exit"] {
        assert_clean_exit(
            sandbox,
            "running",
            how,
            &[destructor_in("clSetKernelArg"), stall.clone()],
        );
    }
    assert_clean_exit(
        sandbox,
        "running",
        "other thread",
        &[destructor_in("clGetDeviceIDs"), stall],
    );
}

fn a_failed_device_allows_a_clean_exit(sandbox: &Sandbox) {
    assert_clean_exit(sandbox, "failed", "exit", &[destructor_in("clCreateContext")]);
}

/// Also shows that the injected destructor is fatal.
fn destructors_run_when_no_driver_is_at_work(sandbox: &Sandbox) {
    let mut command = sandbox.helper("finished");
    sandbox.replan(command.env(EXIT_VARIABLE, "exit"), &plan([destructor_in("clCreateContext")]));
    assert_eq!(sandbox.spawn(&mut command).wait().code(), None);
}
