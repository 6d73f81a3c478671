//! What the crash guard counts, and what it does not.

#[path = "../cl_support/mod.rs"]
mod cl_support;
#[cfg(target_os = "linux")]
mod signals;

use std::fs::{self, File};
use std::process::{Command, ExitCode};
use std::time::{Duration, SystemTime};

use cl_cache::{Cache, ItemKind};
use cl_core::{Context, Device, Discovery, Selection};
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
        a_ban_binds_only_its_program: gpus(),
        a_ban_lapses: gpus(),
        every_way_of_choosing_obeys_a_ban: gpus(),
        an_exit_never_counts: gpus(),
        deaths_that_overlap_count_once: gpus(),
        a_hang_that_is_killed_counts: gpus(),
        a_hang_that_outlasts_the_limit_counts: gpus(),
        an_orderly_end_does_not_count: gpus(),
        a_crashing_loader_is_left_out: gpus(),
        a_crashing_platform_hides_no_other: Setup::pocl_and_oclgrind().plan(plan([])),
        a_hanging_loader_is_remembered: gpus(),
    ];
    let helpers = [
        Test::helper("choose", || drop(choose(&Cache::default()))),
        Test::helper("choose hastily", || {
            choose(&Cache::default().discovery(Discovery::default().timeout(SHORT)));
        }),
        Test::helper("set up", || {
            choose(&Cache::default()).iter().for_each(|device| set_up(&Cache::default(), device))
        }),
        Test::helper("require", || match Cache::default().inventory().unwrap().require_device() {
            Ok(device) => print!("{}", device.number),
            Err(error) => print!("{error}"),
        }),
        Test::helper("bans", || {
            let left_out = Cache::default().resolution(&selection()).bans;
            print!("{} on record", Cache::default().bans().len());
            left_out.iter().for_each(|ban| print!("; {ban}"));
        }),
        Test::helper("exit in the self-test", || {
            let exit = |_: &_| -> cl_core::Result<()> { std::process::exit(3) };
            Cache::default().build(&context(), SOURCE, "", exit).unwrap();
        }),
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
    #[cfg(target_os = "linux")]
    let all = all.chain(signals::tests(gpus()));
    harness::run(all)
}

fn selection() -> Selection {
    std::env::var(SELECTION_VARIABLE).map(|list| list.parse().unwrap()).unwrap_or_default()
}

fn choose(cache: &Cache) -> Vec<Device> {
    let chosen = cache.resolve(&selection());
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

fn a_ban_binds_only_its_program(sandbox: &Sandbox) {
    die(sandbox, 2, "set up", late_in_set_up(Action::Crash));
    // A link needs no file to be open for writing while other tests start processes.
    let this = std::env::current_exe().unwrap();
    let folder = tempfile::tempdir_in(this.parent().unwrap()).unwrap();
    let other = folder.path().join(this.file_name().unwrap());
    fs::hard_link(this, &other).unwrap();
    assert_eq!(sandbox.succeed(&mut sandbox.helper_in(&other, "set up")), "[0, 1]");
    assert_eq!(sandbox.succeed(&mut sandbox.helper_in(&other, "bans")), "0 on record");
    assert_eq!(chosen(sandbox, "auto"), "[0]");
}

fn a_ban_lapses(sandbox: &Sandbox) {
    die(sandbox, 2, "set up", late_in_set_up(Action::Crash));
    let cache = Cache::at(sandbox.cache_dir());
    for (hours, expected) in [(23, "[0]"), (25, "[0, 1]")] {
        let time = SystemTime::now() - Duration::from_secs(3600 * hours);
        for item in cache.list().unwrap() {
            File::options().write(true).open(item.path).unwrap().set_modified(time).unwrap();
        }
        assert_eq!(chosen(sandbox, "auto"), expected);
    }
    assert!(cache.forget_crashes().unwrap().is_empty());
}

fn every_way_of_choosing_obeys_a_ban(sandbox: &Sandbox) {
    let crash = |device| Fault::always(Action::Crash).device(device).function("clCreateContext");
    let bans = |list| sandbox.succeed(sandbox.helper("bans").env(SELECTION_VARIABLE, list));
    die(sandbox, 2, "set up", crash(0));
    assert_eq!(sandbox.succeed(&mut sandbox.helper("require")), "1");
    assert_mentions(bans("auto"), &["1 on record; device 0 (", "is left out: its last 2"]);
    assert_eq!([bans("0"), bans("-0")], ["1 on record"; 2]);
    die(sandbox, 2, "set up", crash(1));
    assert_mentions(sandbox.succeed(&mut sandbox.helper("require")), &["crashed or hung"]);
    assert_mentions(bans("auto"), &["2 on record; device 0 (", "; device 1 ("]);
}

fn an_exit_never_counts(sandbox: &Sandbox) {
    let records = || Cache::at(sandbox.cache_dir()).forget_crashes().unwrap();
    die(sandbox, 1, "set up", late_in_set_up(Action::Exit));
    assert_eq!(records(), []);
    die(sandbox, 1, "choose", Fault::always(Action::Exit));
    assert_eq!(records(), []);
    assert_eq!(sandbox.spawn(&mut sandbox.helper("exit in the self-test")).wait().code(), Some(3));
    assert_eq!(records(), []);
}

/// A process whose set-up of device 1 has hung. Dropping it kills it.
fn hang(sandbox: &Sandbox) -> Running {
    let fired = sandbox.fired().len();
    let running = sandbox.spawn(&mut with_fault(sandbox, "set up", late_in_set_up(Action::Hang)));
    assert!(harness::eventually(|| sandbox.fired().len() > fired));
    running
}

fn deaths_that_overlap_count_once(sandbox: &Sandbox) {
    for expected in ["[0, 1]", "[0]"] {
        drop([(); 3].map(|()| hang(sandbox)));
        assert_eq!(chosen(sandbox, "auto"), expected);
    }
    assert_mentions(chosen(sandbox, "gpu,-0"), &["its last 2 set-ups"]);
}

fn a_hang_that_is_killed_counts(sandbox: &Sandbox) {
    let first = hang(sandbox);
    // The record of a live process is not the cache's to clear.
    assert!(Cache::at(sandbox.cache_dir()).forget_crashes().unwrap().is_empty());
    drop(first);
    let second = hang(sandbox);
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
    drop(second);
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

fn a_crashing_loader_is_left_out(sandbox: &Sandbox) {
    die(sandbox, 2, "choose", Fault::always(Action::Crash));
    let output = sandbox.succeed(&mut with_fault(sandbox, "choose", Fault::always(Action::Crash)));
    assert_mentions(output, &["crashed or hung", "name a device"]);
    assert_eq!(chosen(sandbox, "1"), "[1]");
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
}

fn a_crashing_platform_hides_no_other(sandbox: &Sandbox) {
    die(sandbox, 2, "choose", Fault::always(Action::Crash).function("clGetDeviceIDs"));
    assert_eq!(chosen(sandbox, "auto"), "[0]");
    assert_mentions(sandbox.succeed(&mut sandbox.helper("bans")), &["Oclgrind is left out"]);
    // Naming another driver's device leaves the ban alone.
    assert_eq!([chosen(sandbox, "pocl"), chosen(sandbox, "auto")], ["[0]"; 2]);
    assert_eq!(chosen(sandbox, "oclgrind"), "[1]");
    assert_eq!(chosen(sandbox, "auto"), "[0, 1]");
}

fn a_hanging_loader_is_remembered(sandbox: &Sandbox) {
    for _ in 0..2 {
        let mut command = with_fault(sandbox, "choose hastily", Fault::always(Action::Hang));
        assert_mentions(sandbox.succeed(&mut command), &["did not finish"]);
    }
    assert_mentions(chosen(sandbox, "auto"), &["crashed or hung"]);
}
