//! Caching programs and scores.

#[path = "../cl_support/mod.rs"]
mod cl_support;
mod damage;
mod headers;
#[cfg(unix)]
mod unix;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use cl_cache::{Built, Cache, ItemKind, Outcome, Rejection};
use cl_core::Context;
use cl_support::*;
use damage::damage_never_reaches_the_driver;
use workspace_tests::faults::{self, Action, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Sandbox, Setup, Test};

fn main() -> ExitCode {
    let pocl = || Setup::pocl().warm();
    let isolated = tests![isolated:
        // PoCL keeps no log of a successful build.
        a_second_build_is_a_hit: Setup::oclgrind().faults(),
        source_and_options_are_in_the_key: pocl(),
        twins_share_an_entry: Setup::pocl_twins().warm(),
        vendors_do_not_share_an_entry: Setup::pocl_and_oclgrind().warm(),
        damage_never_reaches_the_driver: pocl().faults(),
        a_refused_entry_is_replaced: pocl().faults(),
        an_entry_that_fails_its_test_is_replaced: pocl().faults(),
        a_failed_build_or_test_saves_nothing: pocl(),
        an_unusable_folder_fails_no_build: pocl(),
        the_least_recently_used_program_goes_first: pocl(),
        upkeep_touches_only_its_own_files: pocl(),
        scores_are_kept_for_each_device: Setup::pocl_twins(),
    ];
    let sandboxed = tests![sandboxed:
        the_driver_and_the_device_are_in_the_key: pocl().faults(),
        off_touches_no_file: pocl(),
        the_default_is_the_users_cache_folder: pocl(),
        many_processes_build_at_once: pocl(),
    ];
    let helper =
        Test::helper("build", || print!("{}", build(&Cache::default(), &context(), 1).outcome));
    let all = isolated.into_iter().chain(sandboxed).chain([helper]).chain(headers::tests());
    #[cfg(unix)]
    let all = all.chain(unix::tests());
    harness::run(all)
}

fn build(cache: &Cache, context: &Context, step: u32) -> Built {
    cache.build(context, SOURCE, &format!("-DSTEP={step}"), adds(step)).unwrap()
}

/// Without a self-test, so that only the cache's own checks stand between a bad entry and the
/// result.
#[track_caller]
fn assert_builds(context: &Context, source: &str, options: &str, step: u32, outcome: &str) {
    let built =
        Cache::default().build(context, source, options, |_| Ok::<_, cl_core::Error>(())).unwrap();
    assert_mentions(built.outcome, &[outcome]);
    assert_eq!(step_of(&built.program).unwrap(), step);
}

/// Builds a program, and gives the path of its new entry.
fn entry(cache: &Cache, context: &Context, step: u32) -> PathBuf {
    let before = paths(cache);
    build(cache, context, step);
    paths(cache).into_iter().find(|path| !before.contains(path)).unwrap()
}

fn paths(cache: &Cache) -> Vec<PathBuf> {
    cache.list().unwrap().into_iter().map(|item| item.path).collect()
}

fn a_second_build_is_a_hit() {
    let (cache, source) = (Cache::default(), format!("#warning take care\n{SOURCE}"));
    let [first, second] = [(); 2].map(|()| cache.build(&context(), &source, "", adds(1)).unwrap());
    assert!(matches!((first.outcome, second.outcome), (Outcome::Miss, Outcome::Hit)));
    assert_eq!(faults::stats().calls_of("clCreateProgramWithSource"), 1);
    assert_mentions(&second.log, &["take care"]);
    assert!(!first.timings.store.is_zero() && second.timings.store.is_zero());
    assert!(!second.timings.lookup.is_zero() && !second.timings.self_test.is_zero());
}

fn source_and_options_are_in_the_key() {
    for outcome in ["miss", "hit"] {
        assert_builds(&context(), SOURCE, "", 1, outcome);
        assert_builds(&context(), SOURCE, "-DSTEP=2", 2, outcome);
        assert_builds(&context(), &SOURCE.replace("STEP 1", "STEP 3"), "", 3, outcome);
    }
}

fn the_driver_and_the_device_are_in_the_key(sandbox: &Sandbox) {
    let (plain, all) = (Plan::default, Disguise::all);
    for (plan, outcome) in [
        (plain(), "miss"),
        (plain().disguise(all().uuid([1; 16]).pci(1)), "hit"),
        (plain().disguise(all().driver_version("9.9")), "miss"),
        (plain().disguise(all().name("Other")), "miss"),
        (plain().disguise(all().vendor("Other")), "miss"),
        (plain().disguise(all().opencl_version("OpenCL 2.0")), "miss"),
        (plain().platform(0, "Other", "The pocl project"), "miss"),
        (plain().platform_version(0, "OpenCL 2.0"), "miss"),
    ] {
        assert_eq!(
            sandbox.succeed(sandbox.replan(&mut sandbox.helper("build"), &plan)),
            outcome,
            "{plan:?}"
        );
    }
}

fn assert_outcomes(expected: [(usize, &str); 4]) {
    let devices = harness::devices();
    for (number, outcome) in expected {
        assert_builds(&Context::new(&devices[number]).unwrap(), SOURCE, "", 1, outcome);
    }
}

fn twins_share_an_entry() {
    assert_outcomes([(0, "miss"), (1, "hit"), (0, "hit"), (1, "hit")]);
}

fn vendors_do_not_share_an_entry() {
    assert_outcomes([(0, "miss"), (1, "miss"), (0, "hit"), (1, "hit")]);
}

fn rebuilt_after(fault: Fault) -> Outcome {
    let (cache, context) = (Cache::default(), context());
    build(&cache, &context, 1);
    faults::arm([fault]);
    let built = build(&cache, &context, 1);
    assert!(!built.timings.store.is_zero() && built.store_error.is_none());
    assert!(matches!(build(&cache, &context, 1).outcome, Outcome::Hit));
    built.outcome
}

fn a_refused_entry_is_replaced() {
    for function in ["clCreateProgramWithBinary", "clBuildProgram"] {
        let outcome = rebuilt_after(Fault::nth(1, Action::Fail(-42)).function(function));
        assert_mentions(outcome, &["refused", "CL_INVALID_BINARY"]);
    }
}

fn an_entry_that_fails_its_test_is_replaced() {
    let outcome = rebuilt_after(Fault::nth(1, Action::Skip).function("clEnqueueNDRangeKernel"));
    assert!(matches!(outcome, Outcome::Replaced(Rejection::SelfTest)));
}

fn a_failed_build_or_test_saves_nothing() {
    let cache = Cache::default();
    assert!(matches!(cache.build(&context(), SOURCE, "", adds(2)), Err(Failure::WrongAnswer)));
    assert!(matches!(cache.build(&context(), "nonsense", "", adds(1)), Err(Failure::OpenCl(_))));
    assert!(paths(&cache).is_empty());
}

fn an_unusable_folder_fails_no_build() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let below_a_file = Cache::at(file.path());
    let blocked = Cache::default();
    let path = entry(&blocked, &context(), 1);
    fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).unwrap();
    for cache in [below_a_file, blocked.clone()] {
        let devices = cache.resolve(&harness::selection()).unwrap();
        assert!(build(&cache, &Context::new(&devices[0]).unwrap(), 1).store_error.is_some());
        assert_eq!(cache.score(&devices[0], "speed", || Ok::<_, ()>(1.0)), Ok(1.0));
    }
    assert!(blocked.list().unwrap().iter().all(|item| item.kind == ItemKind::Score));
}

fn off_touches_no_file(sandbox: &Sandbox) {
    assert_eq!(
        sandbox.succeed(sandbox.helper("build").env("OPENCL_CACHE_DISABLE", "1")),
        "bypassed"
    );
    assert!(!sandbox.cache_dir().exists());
    assert!(Cache::off().dir().is_none() && Cache::off().clear().unwrap().is_empty());
}

fn the_default_is_the_users_cache_folder(sandbox: &Sandbox) {
    let mut command = sandbox.helper("build");
    command.env_remove("OPENCL_CACHE_DIR").env_remove("XDG_CACHE_HOME");
    assert_eq!(sandbox.succeed(command.env("HOME", sandbox.path())), "miss");
    assert_eq!(paths(&Cache::at(sandbox.path().join(".cache"))).len(), 1);
    assert_eq!(sandbox.succeed(command.env("HOME", "/dev/null")), "miss");
}

fn many_processes_build_at_once(sandbox: &Sandbox) {
    for process in [(); 8].map(|()| sandbox.spawn(&mut sandbox.helper("build"))) {
        assert!(["miss", "hit"].contains(&process.succeed().as_str()));
    }
    assert_eq!(sandbox.succeed(&mut sandbox.helper("build")), "hit");
    assert_eq!(paths(&Cache::at(sandbox.cache_dir())).len(), 1);
}

fn age(path: &PathBuf, hours: u64) {
    let time = SystemTime::now() - Duration::from_secs(3600 * hours);
    File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

fn the_least_recently_used_program_goes_first() {
    let (cache, context) = (Cache::default(), context());
    let [older, newer] = [1, 2].map(|step| entry(&cache, &context, step));
    age(&older, 2);
    age(&newer, 1);
    let cap = fs::metadata(&older).unwrap().len() * 5 / 2;
    let cache = cache.max_bytes(cap);
    build(&cache, &context, 1);
    let third = entry(&cache, &context, 3);
    assert!(older.exists() && !newer.exists() && third.exists());

    assert!(build(&cache.clone().max_bytes(100), &context, 2).store_error.is_some());
    assert_eq!(paths(&cache).len(), 2);
}

fn upkeep_touches_only_its_own_files() {
    let (cache, context) = (Cache::default(), context());
    let program = entry(&cache, &context, 1);
    let dir = cache.dir().unwrap();
    let foreign =
        [dir.join("notes.program"), program.with_extension("txt"), dir.with_file_name("other")];
    let (abandoned, in_progress) =
        (program.with_extension("a.unfinished"), program.with_extension("b.unfinished"));
    for path in foreign.iter().chain([&abandoned, &in_progress]) {
        fs::write(path, vec![0; 1 << 20]).unwrap();
        age(path, u64::from(*path != in_progress));
    }
    build(&cache.clone().max_bytes(1 << 20), &context, 2);
    assert!(program.exists() && in_progress.exists() && !abandoned.exists());

    let listed = cache.list().unwrap().into_iter().find(|item| item.path == program).unwrap();
    assert_eq!(
        (listed.kind, listed.bytes),
        (ItemKind::Program, fs::metadata(&program).unwrap().len())
    );
    assert_mentions(
        listed.label.unwrap(),
        &[&context.device().name, &context.device().driver_version],
    );
    assert_eq!(cache.clear().unwrap().len(), 3);
    assert!(paths(&cache).is_empty() && foreign.iter().all(|path| path.exists()));
}

fn scores_are_kept_for_each_device() {
    let (cache, devices) = (Cache::default(), harness::devices());
    let score = |number: usize, name, now| {
        cache.score(&devices[number], name, || Ok::<_, ()>(now)).unwrap()
    };
    assert_eq!(
        [score(0, "speed", 1.0), score(1, "speed", 2.0), score(0, "size", 3.0)],
        [1.0, 2.0, 3.0]
    );
    assert_eq!([score(0, "speed", 9.0), score(1, "speed", 9.0)], [1.0, 2.0]);
    assert_eq!(cache.rescore(&devices[0], "speed", || Err("failed")), Err("failed"));
    assert_eq!(score(0, "speed", 9.0), 1.0);
    assert_eq!(cache.rescore(&devices[0], "speed", || Ok::<_, ()>(4.0)), Ok(4.0));
    assert_eq!(score(0, "speed", 9.0), 4.0);
    paths(&cache).iter().for_each(|path| fs::write(path, "damaged").unwrap());
    assert_eq!(score(0, "speed", 5.0), 5.0);
}
