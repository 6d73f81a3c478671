//! What the crash guard counts, and what it does not.

#[path = "../cl_support/mod.rs"]
mod cl_support;
#[cfg(unix)]
mod terminal;

use std::process::{Command, ExitCode};
use std::time::Duration;

use cl_cache::{Cache, ItemKind};
use cl_core::{Context, Device, Discovery};
use cl_support::*;
use workspace_tests::faults::{self, Action, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Running, Sandbox, Setup, Test};

const SELECTION_VARIABLE: &str = "SELECTION";

fn main() -> ExitCode {
    let gpus = || Setup::pocl_twins().warm().plan(plan([]));
    let sandboxed = tests![sandboxed:
        two_crashes_leave_a_device_out: gpus(),
        a_success_in_between_clears_the_count: gpus(),
        a_driver_update_clears_the_count: gpus(),
        an_exit_from_inside_the_driver_counts: gpus(),
        a_hang_that_is_killed_counts: gpus(),
        a_hang_that_outlasts_the_limit_counts: gpus(),
        an_orderly_end_does_not_count: gpus(),
        a_bystander_is_not_blamed: gpus(),
        a_crashing_loader_is_left_out: gpus(),
        a_crashing_platform_hides_no_other: Setup::pocl_and_oclgrind().plan(plan([])),
        a_hanging_loader_is_remembered: gpus(),
    ];
    let helpers = [
        Test::helper("choose", || drop(choose(&Cache::default()))),
        Test::helper("choose hastily", || {
            choose(
                &Cache::default()
                    .discovery(Discovery::default().timeout(Duration::from_millis(500))),
            );
        }),
        Test::helper("set up", || {
            choose(&Cache::default()).iter().for_each(|device| set_up(&Cache::default(), device))
        }),
        Test::helper("set up together", set_up_together),
        Test::helper("return", || abandon_a_set_up(Cache::default())),
        Test::helper("return late", || {
            abandon_a_set_up(Cache::default().hang_limit(Duration::ZERO))
        }),
        Test::helper("interrupt", || {
            abandon_a_set_up(Cache::default());
            // What a Ctrl-C handler does: it ends the process without exit handlers.
            cl_cache::exiting();
            std::process::abort();
        }),
    ];
    let all = sandboxed.into_iter().chain(helpers);
    #[cfg(unix)]
    let all = all.chain(terminal::tests(gpus()));
    harness::run(all)
}

fn choose(cache: &Cache) -> Vec<Device> {
    let selection = std::env::var(SELECTION_VARIABLE).map(|list| list.parse().unwrap());
    let chosen = cache.resolve(&selection.unwrap_or_default());
    match &chosen {
        Ok(devices) => print!("{:?}", Vec::from_iter(devices.iter().map(|device| device.number))),
        Err(error) => print!("{error}"),
    }
    chosen.unwrap_or_default()
}

fn set_up(cache: &Cache, device: &Device) {
    let _guard = cache.guard(device);
    let context = Context::new(device).unwrap();
    cache.build(&context, SOURCE, "", adds(1)).unwrap();
    // After the build's own guard has ended.
    cl_core::Queue::new(&context).unwrap().finish(LONG).unwrap();
}

fn abandon_a_set_up(cache: Cache) {
    let device = choose(&cache).remove(0);
    faults::arm([Fault::always(Action::Hang)]);
    std::thread::spawn(move || set_up(&cache, &device));
    assert!(harness::eventually(|| !faults::stats().fired.is_empty()));
}

/// Device 1 starts while device 0 is in the middle of its set-up, if the guard lets it.
fn set_up_together() {
    let (cache, devices) = (Cache::default(), harness::devices());
    let guard = cache.guard(&devices[0]);
    std::thread::scope(|scope| {
        scope.spawn(|| set_up(&cache, &devices[1]));
        if cache.list().unwrap().iter().all(|item| item.kind != ItemKind::Crash) {
            std::thread::park();
        }
        std::thread::sleep(10 * SHORT);
        drop(guard);
    });
}

fn plan(faults: impl IntoIterator<Item = Fault>) -> Plan {
    faults.into_iter().fold(Plan::default().disguise(Disguise::all().gpu()), Plan::fault)
}

/// Strikes the last command of device 1's set-up.
fn late_in_set_up(action: Action) -> Fault {
    Fault::always(action).device(1).function("clEnqueueMarkerWithWaitList")
}

fn with_fault(sandbox: &Sandbox, helper: &str, fault: Fault) -> Command {
    let mut command = sandbox.helper(helper);
    sandbox.replan(&mut command, &plan([fault]));
    command
}

fn die(sandbox: &Sandbox, times: usize, helper: &str, fault: Fault) {
    for _ in 0..times {
        let fired = sandbox.fired().len();
        assert!(!sandbox.spawn(&mut with_fault(sandbox, helper, fault.clone())).wait().success());
        assert_eq!(sandbox.fired().len(), fired + 1);
    }
}

fn chosen(sandbox: &Sandbox, list: &str) -> String {
    sandbox.succeed(sandbox.helper("choose").env(SELECTION_VARIABLE, list))
}

fn two_crashes_leave_a_device_out(sandbox: &Sandbox) {
    for expected in ["[0, 1]", "[0]"] {
        die(sandbox, 1, "set up", late_in_set_up(Action::Crash));
        assert_eq!(chosen(sandbox, "auto"), expected);
    }
    assert_eq!(
        sandbox.succeed(&mut with_fault(sandbox, "set up", late_in_set_up(Action::Crash))),
        "[0]"
    );
    let cache = Cache::at(sandbox.cache_dir());
    let remedies =
        ["crashed or hung", "select it by its number, 1", cache.dir().unwrap().to_str().unwrap()];
    assert_mentions(chosen(sandbox, "gpu,-0"), &remedies);
    assert_eq!(chosen(sandbox, "1"), "[1]");

    assert_eq!(cache.forget_crashes().unwrap().len(), 2);
    assert_eq!(cache.list().unwrap()[0].kind, ItemKind::Program);
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
}

fn a_success_in_between_clears_the_count(sandbox: &Sandbox) {
    die(sandbox, 2, "set up", late_in_set_up(Action::Crash));
    sandbox.succeed(sandbox.helper("set up").env(SELECTION_VARIABLE, "1"));
    die(sandbox, 1, "set up", late_in_set_up(Action::Crash));
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
}

fn a_driver_update_clears_the_count(sandbox: &Sandbox) {
    die(sandbox, 2, "set up", late_in_set_up(Action::Crash));
    let updated = plan([]).disguise(Disguise::all().driver_version("99"));
    assert_eq!(sandbox.succeed(sandbox.replan(&mut sandbox.helper("choose"), &updated)), "[0, 1]");
}

fn an_exit_from_inside_the_driver_counts(sandbox: &Sandbox) {
    die(sandbox, 2, "set up", late_in_set_up(Action::Exit));
    assert_eq!(chosen(sandbox, "auto"), "[0]");
}

fn a_hang_that_is_killed_counts(sandbox: &Sandbox) {
    let hung: [Running; 2] = [1, 2].map(|count| {
        let running =
            sandbox.spawn(&mut with_fault(sandbox, "set up", late_in_set_up(Action::Hang)));
        assert!(harness::eventually(|| sandbox.fired().len() == count));
        running
    });
    // Live processes do not count, and their records are not the cache's to clear.
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
    assert!(Cache::at(sandbox.cache_dir()).forget_crashes().unwrap().is_empty());
    drop(hung);
    assert_eq!(chosen(sandbox, "auto"), "[0]");
}

fn a_hang_that_outlasts_the_limit_counts(sandbox: &Sandbox) {
    for expected in ["[0, 1]", "[1]"] {
        sandbox.succeed(&mut sandbox.helper("return late"));
        assert_eq!(chosen(sandbox, "auto"), expected);
    }
}

fn an_orderly_end_does_not_count(sandbox: &Sandbox) {
    for (round, helper) in ["return", "interrupt", "return", "interrupt"].into_iter().enumerate() {
        sandbox.spawn(&mut sandbox.helper(helper)).wait();
        assert_eq!(sandbox.fired().len(), round + 1);
        assert!(Cache::at(sandbox.cache_dir()).list().unwrap().is_empty(), "{helper}");
    }
}

fn a_bystander_is_not_blamed(sandbox: &Sandbox) {
    die(sandbox, 2, "set up together", Fault::always(Action::Crash).function("clCreateContext"));
    assert_eq!(chosen(sandbox, "auto"), "[0]");
}

fn a_crashing_loader_is_left_out(sandbox: &Sandbox) {
    for action in [Action::Crash, Action::Exit] {
        die(sandbox, 1, "choose", Fault::always(action));
    }
    let output = sandbox.succeed(&mut with_fault(sandbox, "choose", Fault::always(Action::Crash)));
    assert_mentions(output, &["crashed or hung", "select a device by its number"]);
    assert_eq!(chosen(sandbox, "1"), "[1]");
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
}

fn a_crashing_platform_hides_no_other(sandbox: &Sandbox) {
    die(sandbox, 2, "choose", Fault::always(Action::Crash).function("clGetDeviceIDs"));
    assert_eq!(chosen(sandbox, "auto"), "[0]");
    assert_mentions(chosen(sandbox, "oclgrind"), &["Oclgrind: its last 2 set-ups crashed"]);
    Cache::at(sandbox.cache_dir()).clear().unwrap();
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
}

fn a_hanging_loader_is_remembered(sandbox: &Sandbox) {
    for _ in 0..2 {
        let mut command = with_fault(sandbox, "choose hastily", Fault::always(Action::Hang));
        assert_mentions(sandbox.succeed(&mut command), &["did not finish"]);
    }
    assert_mentions(chosen(sandbox, "auto"), &["crashed or hung"]);
}
