//! The `sloth` command on OpenCL drivers, sound and faulty.

use std::fs;
use std::process::{Command, ExitCode};

use serde_json::Value;
use workspace_tests::faults::{Action, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Sandbox, Setup, Test};

const IV: &str = "5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e";

fn main() -> ExitCode {
    let on = |plan: Plan| Setup::pocl().warm().plan(plan);
    let hanging = || gpu().fault(Fault::always(Action::Hang).function("clCreateContext"));
    harness::run([
        Test::sandboxed("any_devices_give_the_same_plot", Setup::pocl_twins().warm(), same_plot),
        Test::sandboxed("devices_are_listed_by_number", Setup::pocl_twins(), listing),
        Test::sandboxed("small_files_and_decoding_load_no_driver", on(gpu()), no_driver),
        Test::sandboxed("wrong_results_never_reach_a_plot", on(corrupting()), wrong_results),
        Test::sandboxed("a_starting_driver_is_not_waited_for", on(hanging()), starting_driver),
        Test::sandboxed("a_signal_in_a_driver_is_no_crash", on(hanging()), interrupted_driver)
            .only_if(cfg!(unix), "needs signals"),
        Test::sandboxed("a_crashed_driver_can_be_retried", on(gpu()), crashed_driver),
        Test::sandboxed("the_libraries_log_shows", on(gpu()), library_log),
        Test::sandboxed("bench_measures_and_fills_the_cache", on(gpu()), bench_and_cache),
    ])
}

fn gpu() -> Plan {
    Plan::default().disguise(Disguise::all().gpu().name("Test Card").unified_memory(false))
}

fn corrupting() -> Plan {
    gpu().fault(Fault::always(Action::Corrupt).function("clEnqueueReadBuffer"))
}

fn sloth(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(harness::binary("sloth-cli", "sloth"));
    command.args(line.replace("IV", IV).split_whitespace()).current_dir(sandbox.path());
    command
}

fn run(sandbox: &Sandbox, line: &str) -> String {
    sandbox.succeed(&mut sloth(sandbox, line))
}

fn json(sandbox: &Sandbox, line: &str) -> Value {
    let output = run(sandbox, &format!("{line} --json --quiet"));
    serde_json::from_str(&output).unwrap_or_else(|_| panic!("{output}"))
}

fn write_input(sandbox: &Sandbox, length: usize) {
    let mut input = vec![0; length];
    fastrand::Rng::with_seed(7).fill(&mut input);
    fs::write(sandbox.path().join("in"), input).unwrap();
}

fn same_plot(sandbox: &Sandbox) {
    write_input(sandbox, 70 * 4096 + 1);
    let plot = |devices: &str| {
        let result =
            json(sandbox, &format!("encode in plot -f --iv IV --layers 2 --devices {devices}"));
        (fs::read(sandbox.path().join("plot")).unwrap(), result)
    };
    let (expected, _) = plot("cpu");
    for devices in ["0,1", "cpu,0"] {
        assert!(plot(devices).0 == expected, "{devices}");
    }
    let (bytes, result) = plot("1");
    assert!(bytes == expected);
    let worker = result["devices"].as_array().unwrap().iter().find(|w| w["number"] == 1).unwrap();
    assert_eq!(worker["pieces"], 71);
    let summary = run(sandbox, "encode in plot -f --devices 1");
    assert!(summary.contains(worker["name"].as_str().unwrap()), "{summary}");
}

fn listing(sandbox: &Sandbox) {
    let listed = json(sandbox, "devices");
    let devices = listed["devices"].as_array().unwrap();
    assert_eq!(devices.iter().map(|device| &device["number"]).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(devices[0]["default"], false);
    assert!(run(sandbox, "devices").contains("used only with --devices 1"));
    write_input(sandbox, 1);
    let mut missing = sandbox.spawn(&mut sloth(sandbox, "encode in plot --devices 2"));
    assert_eq!(missing.wait().code(), Some(4));
    assert!(
        missing.output().contains(devices[0]["name"].as_str().unwrap()),
        "{}",
        missing.output()
    );
    assert_eq!(missing.output().lines().count(), 1);
}

fn no_driver(sandbox: &Sandbox) {
    write_input(sandbox, 1 << 20);
    for line in ["encode in plot", "decode plot out --devices gpu", "verify plot in", "cache list"]
    {
        run(sandbox, line);
    }
    assert!(!sandbox.opencl_was_called() && !sandbox.cache_dir().exists());
}

fn wrong_results(sandbox: &Sandbox) {
    write_input(sandbox, 40 * 4096);
    let mut alone = sandbox.spawn(&mut sloth(sandbox, "encode in plot --devices gpu"));
    assert_eq!(alone.wait().code(), Some(4), "{}", alone.output());
    assert!(alone.output().contains("Test Card"), "{}", alone.output());
    assert!(!sandbox.fired().is_empty());
    for name in ["plot", "plot.sloth-partial", "plot.sloth-resume"] {
        assert!(!sandbox.path().join(name).exists(), "{name}");
    }
}

/// The driver never returns, so ending at all shows that nothing waited for it.
fn starting_driver(sandbox: &Sandbox) {
    write_input(sandbox, 4 << 20);
    for _ in 0..2 {
        run(sandbox, "encode in plot -f --devices cpu,0 --layers 8");
    }
    run(sandbox, "verify plot in");
    assert_eq!(json(sandbox, "cache list")["items"], Value::Array(Vec::new()));
}

fn interrupted_driver(sandbox: &Sandbox) {
    write_input(sandbox, 1);
    let mut running = sandbox.spawn(&mut sloth(sandbox, "encode in plot --devices gpu"));
    assert!(harness::eventually(|| !sandbox.fired().is_empty()));
    sandbox.succeed(sandbox.command("sh").args(["-c", &format!("kill -TERM {}", running.id())]));
    assert!(!running.wait().success());
    assert_eq!(json(sandbox, "cache list")["items"], Value::Array(Vec::new()));
    assert!(!sandbox.path().join("plot.sloth-partial").exists());
}

fn crashed_driver(sandbox: &Sandbox) {
    write_input(sandbox, 1);
    let crashing = gpu().fault(Fault::always(Action::Crash).function("clCreateContext"));
    for _ in 0..2 {
        let mut command = sloth(sandbox, "encode in plot --devices gpu");
        assert!(!sandbox.spawn(sandbox.replan(&mut command, &crashing)).wait().success());
    }
    assert_eq!(json(sandbox, "devices")["devices"][0]["default"], false);
    assert!(run(sandbox, "devices").contains("sloth cache retry"));
    let warned = run(sandbox, "encode - stream");
    assert!(warned.contains("Test Card") && warned.contains("sloth cache retry"), "{warned}");
    assert!(run(sandbox, "cache list").contains("crash"));
    assert!(run(sandbox, "cache retry").contains("Test Card"));
    assert_eq!(json(sandbox, "devices")["devices"][0]["default"], true);
    assert!(run(sandbox, "encode in plot --devices gpu").contains("Test Card"));
}

fn library_log(sandbox: &Sandbox) {
    write_input(sandbox, 1);
    // A file in the cache folder's place makes the cache warn.
    fs::write(sandbox.cache_dir(), "").unwrap();
    let encode = |option| run(sandbox, &format!("encode in plot -f --devices gpu {option}"));
    let (warning, detail) = ("was not cached", "no crash guard");
    let (quiet, default, verbose) = (encode("--quiet"), encode(""), encode("--verbose"));
    assert_eq!(quiet, "");
    assert!(default.contains(warning) && !default.contains(detail), "{default}");
    assert!(verbose.contains(warning) && verbose.contains(detail), "{verbose}");
}

fn bench_and_cache(sandbox: &Sandbox) {
    let bench = json(sandbox, "bench --seconds 0.01");
    let results = bench["results"].as_array().unwrap();
    assert_eq!(results.len(), 4, "the CPU, the card, both, and decoding: {bench}");
    assert!(results[1]["name"].as_str().unwrap().contains("Test Card"));
    assert!(results.iter().all(|row| row["bytes_per_second"].as_f64().unwrap() > 0.0));

    let listed = run(sandbox, "cache list");
    assert!(listed.contains("program") && listed.contains("Test Card"), "{listed}");
    run(sandbox, "cache retry");
    assert!(run(sandbox, "cache clear").starts_with("removed 1 file "));
    assert!(run(sandbox, "cache list").starts_with("0 files"));
}
