//! The kernels and the encoder against the reference. `TEST_DEVICES=gpu` runs these on real cards,
//! which is the only way to cover the PTX fields.

mod gpu_support;

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Duration;

use cl_cache::Cache;
use cl_core::{Buffer, Context, Device, Grid, Kernel, Queue, Vendor};
use opencl_kernels::{Dialect, Program, sloth};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sloth_cpu::{IV_SIZE, PIECE_SIZE, reference};
use sloth_gpu::{OpenCLEncodeError, OpenClEncoder};
use workspace_tests::faults::{Disguise, Plan};
use workspace_tests::harness::{self, Setup, Test};
use workspace_tests::samples::{Sample, make_unencodable};

/// Launches and slots of about eight pieces.
const SMALL_BUDGET: usize = 128 * (PIECE_SIZE + IV_SIZE);

fn main() -> ExitCode {
    let on_gpu = std::env::var_os("TEST_DEVICES").is_some();
    let portable: [(&str, fn()); 4] = [
        ("portable_field_matches_the_reference", || field_parity(sloth::PORTABLE, 1)),
        ("encoder_matches_the_reference_around_launch_sizes", launch_boundaries),
        ("encoder_matches_the_reference_over_many_layers", many_layers),
        ("encoder_names_the_lowest_piece_out_of_range", out_of_range),
    ];
    let nvidia: [(&str, fn()); 4] = [
        ("ptx_field_matches_the_reference", || field_parity(sloth::PTX, 1)),
        ("team_field_matches_the_reference", || field_parity(sloth::TEAM, sloth::TEAM_SIZE)),
        ("volta_team_field_matches_the_reference", || {
            field_parity(sloth::TEAM_VOLTA, sloth::TEAM_SIZE)
        }),
        ("encoder_matches_the_cpu_on_large_batches", large_batches),
    ];
    let test =
        |(name, body): (&str, fn())| Test::isolated(name, Setup::test_devices().warm(), body);
    let nvidia =
        nvidia.map(|each| test(each).only_if(on_gpu, "needs an NVIDIA GPU named by TEST_DEVICES"));
    // Posing as a GPU gets it the work-groups and launch sizes of Intel's cards.
    let intel = portable.map(|(name, body)| {
        let setup = Setup::intel().plan(Plan::default().disguise(Disguise::all().gpu()));
        let is_there = std::env::var_os("INTEL_OPENCL_LIBRARY").is_some();
        Test::isolated(format!("intel::{name}"), setup, body)
            .only_if(is_there, "run by `cargo xtask intel`")
    });
    harness::run(portable.map(test).into_iter().chain(nvidia).chain(intel))
}

fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(189);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

/// A program driven directly, so that no check or fallback can hide a fault.
struct Field {
    queue: Queue,
    kernel: RefCell<Kernel>,
    team: usize,
}

impl Field {
    fn new(device: &Device, program: Program, team: usize) -> Self {
        let context = Context::new(device).unwrap();
        let accept = |_: &_| Ok::<_, cl_core::Error>(());
        let built = Cache::off().build(&context, &program.source(), program.options, accept);
        let kernel = built.unwrap().program.kernel("encode_layer").unwrap().into();
        Self { queue: Queue::new(&context).unwrap(), kernel, team }
    }

    #[allow(unsafe_code)]
    fn matches(&self, sample: &Sample, layers: usize) -> bool {
        let staged = [&sample.originals[..], &sample.ivs].concat();
        let buffer = Buffer::from_slice(self.queue.context(), &staged).unwrap();
        let count = sample.ivs.len() / IV_SIZE;
        for layer in 0..layers {
            let (grid, is_first) = (Grid::new(count * self.team).group(32), u32::from(layer == 0));
            let kernel = &mut self.kernel.borrow_mut();
            // SAFETY: the buffer holds `count` pieces and their IVs.
            unsafe { self.queue.launch(kernel, grid, &[&buffer, &(count as u32), &is_first]) }
                .unwrap();
        }
        let staged = self.queue.read(&buffer, .., Duration::from_secs(300)).unwrap();
        staged == [&sample.encodings[..], &sample.ivs].concat()
    }
}

fn field_parity(program: Program, team: usize) {
    let mut devices = harness::devices();
    devices.retain(|device| program.dialect != Dialect::Ptx || device.vendor == Vendor::Nvidia);
    if program.name == sloth::TEAM_VOLTA.name {
        devices
            .retain(|device| device.compute_capability.is_some_and(|version| version.major >= 7));
    }
    assert!(!devices.is_empty(), "no selected device runs {}", program.name);
    for device in devices {
        let field = Field::new(&device, program, team);
        assert!(field.matches(&Sample::near_zero_and_p(1), 1));
        let cases = (any::<u64>(), prop::sample::select(vec![1, 2, 3, 31, 32, 33]), 1..4_usize);
        let result = runner(if std::env::var_os("TEST_DEVICES").is_some() { 200 } else { 10 }).run(
            &cases,
            |case| {
                let (seed, count, layers) = case;
                prop_assert!(field.matches(&Sample::carry_heavy(seed, count, layers), layers));
                prop_assert!(field.matches(&Sample::random(seed, count, layers), layers));
                Ok(())
            },
        );
        result.unwrap();
    }
}

fn encoder(budget: usize) -> OpenClEncoder {
    OpenClEncoder::builder().devices(harness::selection()).memory_budget(budget).build().unwrap()
}

fn check(encoder: &OpenClEncoder, sample: &Sample, layers: usize) {
    let mut pieces = sample.originals.clone();
    encoder.encode(&mut pieces, &sample.ivs, layers).unwrap();
    assert!(pieces == sample.encodings, "{} pieces", sample.ivs.len() / IV_SIZE);
    pieces.fill(0);
    gpu_support::stream(encoder, &sample.originals, &sample.ivs, layers, 4096, &mut pieces)
        .unwrap();
    assert!(pieces == sample.encodings, "{} streamed pieces", sample.ivs.len() / IV_SIZE);
}

/// The check would otherwise hide a wrong kernel behind a retry.
fn assert_no_fault(encoder: &OpenClEncoder) {
    for worker in encoder.report().workers {
        assert!(worker.last_fault.is_none() && worker.dropped.is_none(), "{worker:?}");
    }
}

fn launch_boundaries() {
    let small = encoder(SMALL_BUDGET);
    for count in [0, 1, 7, 8, 9, 63, 64, 65, 95, 96, 97, 105] {
        check(&small, &Sample::carry_heavy(count as u64, count, 1), 1);
    }
    let large = encoder(1 << 30);
    for count in [127, 128, 129, 255, 256, 257] {
        check(&large, &Sample::random(count as u64, count, 1), 1);
    }
    assert_no_fault(&small);
    assert_no_fault(&large);
}

fn many_layers() {
    let encoder = encoder(1 << 30);
    for layers in [0, 2, 3, 16, 17, 128] {
        check(&encoder, &Sample::random(layers as u64, 3, layers), layers);
    }
    assert_no_fault(&encoder);
}

fn out_of_range() {
    let encoder = encoder(SMALL_BUDGET);
    let cases =
        (prop::collection::btree_set(0..40_usize, 1..4), 0..2_usize, 0..127_usize, 0..189_u8);
    let result = runner(8).run(&cases, |(bad, layer, block, excess)| {
        let Sample { mut originals, ivs, .. } = Sample::random(block as u64, 40, 2);
        for &index in &bad {
            let piece = &mut originals.as_chunks_mut::<PIECE_SIZE>().0[index];
            make_unencodable(piece, &ivs[index * IV_SIZE..][..IV_SIZE], layer, block, excess);
        }
        let mut pieces = originals.clone();
        let Err(OpenCLEncodeError::DataBiggerThanPrime { piece }) =
            encoder.encode(&mut pieces, &ivs, 2)
        else {
            return Err(TestCaseError::fail("the batch was not refused"));
        };
        prop_assert_eq!(Some(&piece), bad.first());
        prop_assert!(pieces == originals);
        Ok(())
    });
    result.unwrap();
    assert_no_fault(&encoder);
}

fn large_batches() {
    let encoder = encoder(1 << 30);
    for (count, layers) in [(1000, 1), (1101, 2), (5000, 1), (8449, 9), (120_001, 1)] {
        let originals = workspace_tests::samples::random_bytes(count as u64, count * PIECE_SIZE);
        let ivs = sloth_cpu::iv::for_pieces(&[7; IV_SIZE], 0..count as u64);
        let mut encodings = originals.clone();
        sloth_cpu::encode_batch(&mut encodings, &ivs, layers).unwrap();
        let mut first = originals[..PIECE_SIZE].to_vec();
        reference::encode(&mut first, &ivs[..IV_SIZE], layers).unwrap();
        assert!(encodings.starts_with(&first));
        check(&encoder, &Sample { originals, ivs, encodings }, layers);
    }
    assert_no_fault(&encoder);
}
