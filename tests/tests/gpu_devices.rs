//! Which devices an encoder uses, and how it keeps to their limits.

use std::process::ExitCode;
use std::time::Duration;

use sloth_gpu::{OpenCLEncodeError, OpenClBatch, OpenClEncoder, Report};
use workspace_tests::faults::{self, Action, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Setup, Test, eventually};
use workspace_tests::samples::Sample;

fn main() -> ExitCode {
    let posing = |disguise| Setup::pocl().warm().plan(Plan::default().disguise(disguise));
    let gpu = || Disguise::all().gpu().unified_memory(false);
    let nvidia = Plan::default().disguise(gpu().vendor("NVIDIA Corporation"));
    let nvidia = Setup::pocl().plan(nvidia.platform(0, "NVIDIA CUDA", "NVIDIA Corporation"));
    let small = gpu().max_allocation(20_000).max_work_group_size(2);
    let machine = Setup::test_devices();
    let is_mixed = std::env::var("TEST_DEVICES").is_ok_and(|list| list.contains(','));
    harness::run([
        Test::plain("bad_shapes_and_options_are_refused", refusals),
        Test::isolated("without_opencl_the_cpu_works", Setup::no_platform(), cpu_alone),
        Test::isolated("a_cpu_driver_is_used_only_when_named", Setup::pocl(), cpu_alone),
        Test::isolated("drivers_start_when_the_work_repays_it", posing(gpu()), lazy_start),
        Test::isolated("the_cpu_works_while_a_device_starts", posing(gpu()), slow_start),
        Test::isolated("a_failing_vendor_field_falls_back", nvidia, falls_back),
        Test::isolated("limits_are_kept", posing(small), keeps_limits),
        Test::isolated("a_device_holds_no_more_than_the_budget", posing(gpu()), keeps_budget),
        Test::isolated(
            "pocl_and_oclgrind_share_one_call",
            Setup::pocl_and_oclgrind().warm().faults(),
            with_oclgrind,
        ),
        Test::isolated("two_vendors_share_one_call", machine, two_vendors)
            .only_if(is_mixed, "needs two devices named by TEST_DEVICES"),
    ])
}

fn check(encoder: &OpenClEncoder, count: usize, layers: usize) -> Report {
    let Sample { mut originals, ivs, encodings } = Sample::random(count as u64, count, layers);
    encoder.encode(&mut originals, &ivs, layers).unwrap();
    assert!(originals == encodings);
    encoder.report()
}

fn on(devices: &str) -> OpenClEncoder {
    let encoder = OpenClEncoder::builder().devices(devices.parse().unwrap()).build().unwrap();
    encoder.wait_for_devices();
    encoder
}

fn refusals() {
    use OpenCLEncodeError::*;
    fn shareable(encoder: OpenClEncoder) -> impl Send + Sync {
        encoder
    }
    let encoder = on("cpu");
    let encode = |pieces, ivs| encoder.encode(&mut vec![0; pieces], &vec![0; ivs], 1);
    assert!(matches!(encode(4097, 32), Err(InvalidPieces(4097))));
    assert!(matches!(encode(4096, 33), Err(InvalidIVs(33))));
    assert!(matches!(encode(8192, 32), Err(InvalidPiecesIVs(2, 1))));
    assert!(encode(0, 0).is_ok());
    shareable(encoder);
    let hint = OpenClBatch { size: 100, layers: 1 };
    assert!(matches!(OpenClEncoder::new(Some(hint)), Err(InvalidPieces(100))));
    let starved = OpenClEncoder::builder().memory_budget(4096).build();
    assert!(matches!(starved, Err(BudgetTooSmall { .. })));
}

fn cpu_alone() {
    let encoder = OpenClEncoder::new(Some(OpenClBatch { size: 1 << 20, layers: 1 })).unwrap();
    encoder.wait_for_devices();
    let report = check(&encoder, 50, 2);
    assert!(report.no_gpu.is_some());
    assert!(matches!(&report.workers[..], [cpu] if cpu.device.is_none() && cpu.pieces == 50));

    assert!(OpenClEncoder::builder().require_gpu(true).build().is_err());
    let only_gpus = OpenClEncoder::builder().devices("gpu".parse().unwrap()).build();
    assert!(matches!(only_gpus, Err(OpenCLEncodeError::NoDevice(_))));
}

fn lazy_start() {
    let encoder = OpenClEncoder::new(None).unwrap();
    assert_eq!(check(&encoder, 8, 1).workers.len(), 1);
    assert_eq!(faults::stats().calls_of("clGetPlatformIDs"), 0);
    assert!(eventually(|| check(&encoder, 200, 1).workers.len() == 2));
    encoder.wait_for_devices();
    assert_eq!(encoder.report().workers[1].programs, ["sloth-portable"]);
}

fn slow_start() {
    faults::arm([Fault::always(Action::Hang).function("clCreateContext")]);
    let encoder = OpenClEncoder::new(Some(OpenClBatch { size: 0, layers: 1 })).unwrap();
    assert!(eventually(|| !faults::stats().fired.is_empty()));
    assert_eq!(check(&encoder, 50, 1).workers[0].pieces, 50);
    faults::disarm();
    encoder.wait_for_devices();
    assert!(encoder.report().workers[1].dropped.is_none());
}

fn falls_back() {
    // A CPU compiler can abort on PTX, so the builds of both vendor fields are made to fail.
    let refuse = |nth| Fault::nth(nth, Action::Fail(-11)).function("clBuildProgram");
    faults::arm([refuse(1), refuse(3)]);
    let report = check(&on("gpu"), 5, 1);
    assert_eq!(report.workers[0].programs, ["sloth-portable"]);
    assert_eq!(faults::stats().fired.len(), 2);
}

fn keeps_limits() {
    let device = &check(&on("gpu"), 70, 1).workers[0];
    assert!(device.last_fault.is_none() && device.memory > 0, "{device:?}");

    let budget = 3 * (4096 + 32);
    let builder = OpenClEncoder::builder().devices("0".parse().unwrap()).memory_budget(budget);
    let device = &check(&builder.build().unwrap(), 20, 1).workers[0];
    assert!(device.last_fault.is_none() && device.memory <= budget, "{device:?}");
}

fn keeps_budget() {
    let budget = 32 * (4096 + 32);
    let builder = OpenClEncoder::builder().devices("gpu".parse().unwrap()).memory_budget(budget);
    check(&builder.build().unwrap(), 70, 1);
    // Pinned memory is a buffer too.
    let peak = faults::stats().peak_bytes;
    assert!(peak <= 2 * budget as u64, "{peak} bytes");
}

/// The harness fails the test if Oclgrind logs anything. It is so slow that it would rightly get
/// no work, so PoCL fails after two of three pieces.
fn with_oclgrind() {
    let builder = OpenClEncoder::builder().devices("0,1".parse().unwrap());
    let builder = builder.memory_budget(2 * (4096 + 32)).device_timeout(Duration::from_secs(600));
    let encoder = builder.build().unwrap();
    encoder.wait_for_devices();
    let fault = Fault::from_nth(3, Action::Fail(faults::DEVICE_LOST));
    faults::arm([fault.device(1).function("clEnqueueNDRangeKernel")]);
    let report = check(&encoder, 3, 1);
    assert_eq!(report.workers.iter().map(|device| device.pieces).collect::<Vec<_>>(), [1, 2]);
}

fn two_vendors() {
    let encoder = OpenClEncoder::builder().devices(harness::selection()).build().unwrap();
    encoder.wait_for_devices();
    // Long enough for a device that is a thousand times slower to be worth using.
    let (count, layers) = (250_000, 8);
    let originals = workspace_tests::samples::random_bytes(1, count * 4096);
    let ivs = sloth_cpu::iv::for_pieces(&[7; 32], 0..count as u64);
    let mut pieces = originals.clone();
    encoder.encode(&mut pieces, &ivs, layers).unwrap();
    sloth_cpu::verify_batch(&pieces, &originals, &ivs, layers).unwrap();
    let report = encoder.report();
    println!("{report:#?}");
    assert!(report.workers.len() > 1 && report.workers.iter().all(|device| device.pieces > 0));
}
