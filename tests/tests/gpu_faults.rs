//! `Ok` means right and `Err` means untouched, whatever the driver does.

mod gpu_support;

use std::process::ExitCode;
use std::time::Duration;

use sloth_gpu::{EncoderBuilder, OpenCLEncodeError, OpenClEncoder, WorkerReport};
use workspace_tests::faults::{self, Action, DEVICE_LOST, Fault, OUT_OF_MEMORY};
use workspace_tests::harness::{self, Setup, Test, eventually};
use workspace_tests::samples::Sample;

const LAUNCH: &str = "clEnqueueNDRangeKernel";
/// Launches and slots of two to four pieces.
const BUDGET: usize = 32 * (4096 + 32);

fn main() -> ExitCode {
    let twins = || Setup::pocl_twins().warm().faults();
    let actions = [
        ("fails", Action::Fail(DEVICE_LOST)),
        ("fails_later", Action::FailLater(DEVICE_LOST)),
        ("runs_out_of_memory", Action::Fail(OUT_OF_MEMORY)),
        ("corrupts", Action::Corrupt),
        ("is_skipped", Action::Skip),
        ("hangs", Action::Hang),
        ("never_completes", Action::Stall),
    ];
    let sweeps = actions.map(|(name, action)| {
        Test::isolated(format!("the_nth_call_{name}"), twins(), move || sweep(action))
    });
    harness::run(sweeps.into_iter().chain([
        Test::isolated("a_device_that_keeps_failing_is_dropped", twins(), keeps_failing),
        Test::isolated("named_devices_that_all_fail_give_an_error", twins(), all_fail),
        Test::isolated("running_out_of_memory_is_no_fault", twins(), out_of_memory),
        Test::isolated("a_late_answer_touches_nothing", twins(), late_answer),
        Test::isolated("the_process_ends_while_a_driver_hangs", twins(), ends_while_hung),
        Test::isolated("a_wrong_self_test_drops_the_device", twins(), wrong_self_test),
    ]))
}

fn builder(devices: &str) -> EncoderBuilder {
    OpenClEncoder::builder().devices(devices.parse().unwrap()).memory_budget(BUDGET)
}

fn ready(builder: EncoderBuilder) -> OpenClEncoder {
    let encoder = builder.build().unwrap();
    encoder.wait_for_devices();
    encoder
}

/// Encodes, and holds the call to its promise.
fn encode(encoder: &OpenClEncoder, sample: &Sample) -> Result<Vec<u8>, OpenCLEncodeError> {
    let mut pieces = sample.originals.clone();
    let result = encoder.encode(&mut pieces, &sample.ivs, 2);
    assert!(pieces == *if result.is_ok() { &sample.encodings } else { &sample.originals });
    result.map(|()| pieces)
}

/// Streams, and checks whatever comes back.
fn stream(encoder: &OpenClEncoder, sample: &Sample) -> Result<(), OpenCLEncodeError> {
    let mut encodings = vec![0; sample.originals.len()];
    gpu_support::stream(encoder, &sample.originals, &sample.ivs, 2, 2, &mut encodings)?;
    assert!(encodings == sample.encodings);
    Ok(())
}

fn device(encoder: &OpenClEncoder, number: usize) -> WorkerReport {
    encoder.report().workers.into_iter().find(|worker| worker.device == Some(number)).unwrap()
}

/// One fault, on each call of each device in turn, from start-up to the last transfer. The other
/// device is sound, so a call and a stream that share the encoder must both succeed.
fn sweep(action: Action) {
    let sample = Sample::random(1, 6, 2);
    encode(&ready(builder("0,1")), &sample).unwrap();
    for number in 0..2 {
        let (mut nth, mut misses) = (1, 0);
        // How the work is shared varies, and with it the number of calls.
        while misses < 3 {
            faults::arm([Fault::nth(nth, action).device(number)]);
            let encoder = builder("0,1").build().unwrap();
            let is_settled = |worker: &WorkerReport| worker.memory > 0 || worker.dropped.is_some();
            assert!(eventually(|| {
                !faults::stats().fired.is_empty() || encoder.report().workers.iter().all(is_settled)
            }));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    stream(&encoder, &sample).unwrap_or_else(|e| panic!("call {nth}: {e}"))
                });
                encode(&encoder, &sample).unwrap_or_else(|error| panic!("call {nth}: {error}"));
            });
            (nth, misses) =
                if faults::disarm().fired.is_empty() { (nth, misses + 1) } else { (nth + 1, 0) };
        }
        assert!(nth > 2, "only {} calls were struck", nth - 1);
    }
}

fn keeps_failing() {
    let sample = Sample::random(2, 24, 2);
    for action in [Action::Fail(DEVICE_LOST), Action::Skip] {
        let encoder = ready(builder("0,1"));
        faults::arm([Fault::always(action).device(0).function(LAUNCH)]);
        assert!(eventually(|| {
            encode(&encoder, &sample).unwrap();
            device(&encoder, 0).dropped.is_some()
        }));
        let (bad, good) = (device(&encoder, 0), device(&encoder, 1));
        assert!(bad.dropped.unwrap().contains("keeps failing") && bad.retried > 0);
        assert!(bad.pieces == 0 && good.pieces > 0 && good.bytes_per_second() > 0.0);
        faults::disarm();
        encoder.destroy().unwrap();
        faults::assert_no_leak();
    }
}

fn all_fail() {
    let sample = Sample::random(3, 60, 2);
    let encoder = ready(builder("0,1"));
    // Late enough that finished pieces must be undone.
    faults::arm([Fault::from_nth(36, Action::Fail(DEVICE_LOST)).function(LAUNCH)]);
    for _ in 0..2 {
        let Err(OpenCLEncodeError::DevicesFailed(reasons)) = encode(&encoder, &sample) else {
            panic!("the call did not fail");
        };
        assert!(reasons.len() == 2 && reasons.iter().all(|reason| reason.contains(LAUNCH)));
    }
    assert!(matches!(stream(&encoder, &sample), Err(OpenCLEncodeError::DevicesFailed(_))));
    assert!(encoder.report().workers.iter().all(|worker| worker.device.is_some()));

    faults::arm([Fault::always(Action::Fail(DEVICE_LOST)).function(LAUNCH)]);
    encode(&ready(builder("0,1,cpu")), &sample).unwrap();
}

fn out_of_memory() {
    let encoder = ready(builder("0").memory_budget(1 << 30));
    for round in 1..=4 {
        // Each call is long enough for launches to grow again, once the back-off has passed.
        let sample = Sample::random(4, 64, 2);
        assert!(eventually(|| {
            faults::arm([]);
            encode(&encoder, &sample).unwrap();
            faults::stats().calls_of(LAUNCH) <= 2 * 64 / 4
        }));
        faults::arm([Fault::nth(1, Action::Fail(OUT_OF_MEMORY)).function(LAUNCH)]);
        encode(&encoder, &sample).unwrap();
        let report = device(&encoder, 0);
        assert!(report.dropped.is_none() && report.retried >= 2 * round, "{report:?}");
    }
}

fn late_answer() {
    let sample = Sample::random(5, 24, 2);
    let encoder = ready(builder("0,1"));
    faults::arm([Fault::always(Action::Stall).device(0).function("clEnqueueWriteBuffer")]);
    let mut pieces = Vec::new();
    assert!(eventually(|| {
        pieces = encode(&encoder, &sample).unwrap();
        device(&encoder, 0).late > 0
    }));
    pieces.fill(0);
    faults::disarm();
    // The device is used again once it has caught up.
    assert!(eventually(|| encode(&encoder, &sample).is_ok() && device(&encoder, 0).pieces > 0));
    assert!(pieces.iter().all(|&byte| byte == 0));
}

/// The hang is never released, so any wait for it would end in the harness's timeout.
fn ends_while_hung() {
    let encoder = ready(builder("0").device_timeout(Duration::from_secs(1)));
    faults::arm([Fault::always(Action::Hang).function(LAUNCH)]);
    let error = encode(&encoder, &Sample::random(6, 4, 2)).unwrap_err();
    assert!(error.to_string().contains("stopped answering"), "{error}");
}

fn wrong_self_test() {
    // The first start fills the cache, so the second shows that a hit is tested too.
    for _ in 0..2 {
        faults::arm([Fault::always(Action::Corrupt).device(0).function("clEnqueueReadBuffer")]);
        let encoder = ready(builder("0,1"));
        assert!(device(&encoder, 0).dropped.unwrap().contains("self-test"));
        encode(&encoder, &Sample::random(7, 4, 2)).unwrap();
    }
}
