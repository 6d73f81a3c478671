//! The Ethash searcher on devices that are small, lost, wrong or hung.

mod ethash_support;

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::process::ExitCode;
use std::time::Duration;

use ethash_gpu::{DeviceError, Epoch, Error, LightCache, Outcome, Progress, Searcher};
use ethash_support::{Sample, builder, search};
use workspace_tests::faults::{self, Action, DEVICE_LOST, Disguise, Fault, OUT_OF_MEMORY, Plan};
use workspace_tests::harness::{self, Setup, Test};

const LAUNCH: &str = "clEnqueueNDRangeKernel";
const READ: &str = "clEnqueueReadBuffer";
const WRITE: &str = "clEnqueueWriteBuffer";
/// Room for one DAG of 2003 rows, and not for two.
const MEMORY: u64 = 400_000;

const _: () = {
    const fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    unwind_safe::<Searcher>();
};

fn main() -> ExitCode {
    let (one, twins) = (|| Setup::pocl().warm().faults(), || Setup::pocl_twins().warm().faults());
    let posing = |disguise| Setup::pocl().warm().plan(Plan::default().disguise(disguise));
    let small = || posing(Disguise::all().global_memory(MEMORY).max_allocation(MEMORY / 4));
    harness::run([
        Test::isolated("a_change_of_epoch_frees_the_old_dag_first", small(), epoch_changes),
        Test::isolated("a_small_device_is_refused_with_both_sizes", small(), too_small),
        Test::isolated("memory_that_fails_at_launch_is_split_further", one(), late_allocation),
        Test::isolated("a_wrong_dag_fails_its_spot_check", one(), wrong_dag),
        Test::isolated("a_wrong_kernel_fails_its_self_test", one(), wrong_kernel),
        Test::isolated("any_call_may_fail", one(), every_call_fails),
        Test::isolated("a_stop_waits_for_no_device", one(), stop_while_hung),
        Test::isolated("a_dag_shows_its_progress_and_can_be_stopped", one(), dag_progress),
        Test::isolated("solutions_are_told_while_the_search_runs", one(), early_solutions),
        Test::isolated("two_launches_are_in_flight", one(), double_buffering),
        Test::isolated("twins_search_disjoint_ranges", twins(), twins_share),
        Test::isolated("a_failed_devices_range_goes_to_another", twins(), failover),
        Test::isolated("a_hung_devices_range_goes_to_another", twins(), hang),
        Test::isolated("the_cpu_stands_by_for_a_gpu", posing(Disguise::all().gpu()), standby),
        Test::sandboxed("cpu_work_loads_no_driver", one(), |sandbox| {
            sandbox.succeed(&mut sandbox.helper("cpu_work"));
            assert!(!sandbox.opencl_was_called() && !sandbox.cache_dir().exists());
        }),
        Test::helper("cpu_work", || {
            let mut searcher = Searcher::builder().devices("cpu".parse().unwrap()).build().unwrap();
            sample().check(&mut searcher, &search(7, 0, 300));
        }),
    ])
}

fn sample() -> Sample {
    Sample::new(1, 31, 101)
}

fn prepared(sample: &Sample) -> Searcher {
    let mut searcher = builder().build().unwrap();
    searcher.prepare(&sample.cache).unwrap();
    searcher
}

fn failure(result: Result<(), Error>) -> DeviceError {
    let Err(Error::NoDeviceLeft { mut devices, .. }) = result else { panic!("{result:?}") };
    devices.remove(0).failure.unwrap()
}

/// Lets what is hung go ahead once `condition` holds.
fn release_when(condition: fn(Progress) -> bool) -> impl Fn(Progress) -> ControlFlow<()> {
    move |progress| {
        if condition(progress) {
            faults::release();
        }
        Continue(())
    }
}

fn epoch_changes() {
    let mut searcher = builder().build().unwrap();
    for (seed, rows) in [(1, 1999), (2, 2003), (1, 1999), (3, 1999)] {
        Sample::new(seed, 31, rows).check(&mut searcher, &search(7, 0, 200));
        assert_eq!(searcher.reports()[0].dataset.unwrap().buffers, 4);
    }
    assert!(faults::stats().peak_bytes < 2003 * 128 + 30_000);
    drop(searcher);
    faults::assert_no_leak();
}

fn too_small() {
    let mut searcher = builder().build().unwrap();
    let error = searcher.search(&Sample::new(1, 10, 3125).cache, &search(7, 0, 9)).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("is 400000 bytes, and it has room for 399360"), "{message}");
    sample().check(&mut searcher, &search(7, 0, 200));

    let mut searcher = builder().buffer_limit(12 * 128).build().unwrap();
    let error = failure(searcher.prepare(&sample().cache));
    assert!(matches!(error, DeviceError::TooSmall { dataset_size: 12_928, room: 12_288 }));
}

fn late_allocation() {
    let (mut searcher, other) = (prepared(&sample()), Sample::new(2, 31, 101));
    faults::arm([Fault::nth(1, Action::Fail(OUT_OF_MEMORY)).function(LAUNCH)]);
    other.check(&mut searcher, &search(7, 0, 200));
    assert_eq!(searcher.reports()[0].dataset.unwrap().buffers, 2);

    faults::arm([Fault::always(Action::Fail(OUT_OF_MEMORY)).function(LAUNCH)]);
    let error = failure(searcher.prepare(&sample().cache));
    assert!(matches!(error, DeviceError::OutOfMemory { dataset_size: 12_928, .. }), "{error}");
}

fn wrong_dag() {
    for (action, function) in [(Action::Corrupt, "clCreateBuffer"), (Action::Skip, LAUNCH)] {
        let mut searcher = prepared(&sample());
        faults::arm([Fault::always(action).function(function)]);
        let error = failure(searcher.prepare(&Sample::new(2, 31, 101).cache));
        assert!(error.to_string().contains("a row of its DAG"), "{error}");
        faults::disarm();
    }
}

fn wrong_kernel() {
    // The self-test generates two parts, and then searches.
    faults::arm([Fault::nth(3, Action::Skip).function(LAUNCH)]);
    let error = failure(builder().build().unwrap().prepare(&sample().cache));
    assert!(matches!(error, DeviceError::WrongResult("a hash")), "{error}");
}

/// Every kind of call, at its first, a middle and its last use.
fn every_call_fails() {
    let (sample, search) = (Sample::new(1, 3, 2), search(7, 0, 60));
    let run = || builder().build().unwrap().search(&sample.cache, &search);
    // The first run finds the devices and fills the program cache, which later ones do not repeat.
    assert_eq!(run().unwrap(), sample.outcome(&search));
    faults::arm([]);
    assert_eq!(run().unwrap(), sample.outcome(&search));
    let mut fatal = BTreeSet::new();
    for (function, calls) in faults::stats().calls {
        for nth in BTreeSet::from([1, calls.div_ceil(2), calls]) {
            faults::arm([Fault::nth(nth, Action::Fail(DEVICE_LOST)).function(&function)]);
            match run() {
                Ok(outcome) => assert_eq!(outcome, sample.outcome(&search), "{function} {nth}"),
                Err(Error::NoDeviceLeft { .. }) => _ = fatal.insert(function.clone()),
                Err(error) => panic!("{function} {nth}: {error}"),
            }
            faults::assert_no_leak();
            // Only a first call is sure to come again: the number of launches follows their speed.
            assert!(nth > 1 || !faults::stats().fired.is_empty(), "{function}");
        }
    }
    // A fault in the self-test of a cached program is cured by compiling again.
    for function in ["clCreateContext", "clCreateBuffer", WRITE, LAUNCH, READ] {
        assert!(fatal.contains(function), "{function} is not in {fatal:?}");
    }
}

fn stop_while_hung() {
    let (sample, search) = (sample(), search(7, 5, 1000));
    // While generating, and while searching.
    for first in [Sample::new(2, 31, 101), self::sample()] {
        let mut searcher = prepared(&first);
        faults::arm([Fault::nth(1, Action::Hang).function(LAUNCH)]);
        let stop =
            |_: Progress| if faults::stats().fired.is_empty() { Continue(()) } else { Break(()) };
        let outcome = searcher.search_with(&sample.cache, &search, stop);
        let Ok(Outcome::Stopped(partial)) = outcome else { panic!("{outcome:?}") };
        assert_eq!((partial.solutions, partial.remaining), (vec![], search.nonces));
        faults::disarm();
        sample.check(&mut searcher, &search);
    }
}

fn dag_progress() {
    let (mut searcher, epoch) =
        (prepared(&sample()), Epoch::custom([2; 32], 31 * 64, 100_003 * 128));
    let cache = LightCache::new(epoch.unwrap()).unwrap();
    faults::arm([Fault::nth(2, Action::Hang).function(LAUNCH)]);
    let stop =
        |_: Progress| if faults::stats().fired.is_empty() { Continue(()) } else { Break(()) };
    assert_eq!(searcher.prepare_with(&cache, stop).unwrap(), Break(()));
    let report = &searcher.reports()[0];
    assert_eq!((report.dataset_rows, report.dataset), (100_003, None));
    assert!((1..100_003).contains(&report.dataset_rows_done));

    faults::disarm();
    assert_eq!(searcher.prepare_with(&cache, |_| Continue(())).unwrap(), Continue(()));
    assert_eq!(searcher.reports()[0].dataset_rows_done, 100_003);
}

fn early_solutions() {
    let (sample, endless) = (sample(), search(7, 5, u64::MAX));
    let mut told = Vec::new();
    let outcome = prepared(&sample).search_with(&sample.cache, &endless, |progress| {
        told = progress.solutions.to_vec();
        if told.len() < 20 { Continue(()) } else { Break(()) }
    });
    let Ok(Outcome::Stopped(partial)) = outcome else { panic!("{outcome:?}") };
    assert!(partial.solutions.starts_with(&told));
    assert_eq!(told, sample.solutions(&search(7, 5, told.last().unwrap().nonce - 4)));
}

fn double_buffering() {
    let (sample, search) = (sample(), search(u64::MAX, 0, 1 << 40));
    let mut searcher = prepared(&sample);
    faults::arm([Fault::always(Action::Stall).function(LAUNCH)]);
    let outcome = searcher.search_with(&sample.cache, &search, |progress| {
        assert!(progress.devices[0].hashes == 0 && progress.devices[0].failure.is_none());
        if faults::stats().calls_of(READ) < 2 { Continue(()) } else { Break(()) }
    });
    assert!(matches!(outcome, Ok(Outcome::Stopped(_))));
    assert_eq!(faults::disarm().calls_of(LAUNCH), 2);
}

/// A range of several first launches, whatever the number of cores.
fn long_search() -> ethash_gpu::Search {
    search(50, u64::MAX - 99, 64 * 8 * u64::from(harness::devices()[0].compute_units))
}

fn twins_share() {
    let (sample, search) = (sample(), long_search());
    let mut searcher = prepared(&sample);
    // Each is held with its first span until the other has one too.
    faults::arm([0, 1].map(|device| Fault::nth(1, Action::Hang).function(WRITE).device(device)));
    let both_hold_one = release_when(|_| faults::stats().fired.len() == 2);
    let outcome = searcher.search_with(&sample.cache, &search, both_hold_one).unwrap();
    assert_eq!(outcome, sample.outcome(&search));
    let [a, b] = [0, 1].map(|device| searcher.reports()[device].hashes);
    assert!(a > 0 && b > 0 && a + b == search.nonces.count, "{a} and {b}");
}

fn failover() {
    let (sample, search) = (sample(), long_search());
    let expected = sample.outcome(&search);
    for (action, function) in [
        (Action::Fail(DEVICE_LOST), LAUNCH),
        (Action::FailLater(DEVICE_LOST), LAUNCH),
        (Action::Skip, LAUNCH),
        (Action::Skip, READ),
        (Action::Corrupt, READ),
        (Action::Scramble, WRITE),
    ] {
        let mut searcher = prepared(&sample);
        // Device 1 is held until device 0 has failed, so that it cannot take all the work.
        let held = Fault::nth(1, Action::Hang).function(WRITE).device(1);
        faults::arm([held, Fault::nth(2, action).function(function).device(0)]);
        let failed = release_when(|progress| progress.devices[0].failure.is_some());
        assert_eq!(searcher.search_with(&sample.cache, &search, failed).unwrap(), expected);

        faults::disarm();
        searcher.prepare(&sample.cache).unwrap();
        let failed = searcher.reports().iter().map(|report| report.failure.is_some());
        assert_eq!(Vec::from_iter(failed), [true, false], "{action:?} of {function}");
    }
}

fn hang() {
    let (sample, search) = (sample(), long_search());
    // Compiles the kernels, which must not count against the short timeout.
    drop(prepared(&sample));
    let mut searcher = builder().timeout(Duration::from_secs(5)).build().unwrap();
    searcher.prepare(&sample.cache).unwrap();
    faults::arm([Fault::nth(1, Action::Hang).function(LAUNCH).device(0)]);
    // Device 1 may take a whole search before device 0 has a span to hang on.
    while faults::stats().fired.is_empty() {
        sample.check(&mut searcher, &search);
    }
    assert!(matches!(searcher.reports()[0].failure, Some(DeviceError::Stalled(_))));
    // A later search has it out from the start.
    let endless = self::search(u64::MAX, 0, u64::MAX);
    let outcome = searcher.search_with(&sample.cache, &endless, |progress| {
        assert!(progress.devices[0].failure.is_some());
        Break(())
    });
    assert!(matches!(outcome, Ok(Outcome::Stopped(_))));
    drop(searcher);
    faults::disarm();
    faults::assert_no_leak();
}

fn standby() {
    let (sample, search) = (sample(), search(7, 0, 500));
    let hashes = |searcher: &Searcher| Vec::from_iter(searcher.reports().iter().map(|r| r.hashes));
    let mut searcher = builder().devices("auto".parse().unwrap()).build().unwrap();
    sample.check(&mut searcher, &search);
    assert_eq!(hashes(&searcher), [500, 0]);
    faults::arm([Fault::always(Action::Fail(DEVICE_LOST)).function(LAUNCH)]);
    sample.check(&mut searcher, &search);
    assert_eq!(hashes(&searcher), [0, 500]);
}
