//! `OpenClEncoder::encode` from ordinary memory to ordinary memory, with its devices started.

use std::env;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use sloth_cpu::{Backend, PIECE_SIZE};
use sloth_gpu::OpenClEncoder;

use super::GIB;
use crate::incumbent::{GPU_MULTIPLE, NAME};
use crate::input::Input;
use crate::race::{Contender, Effort, Sample};
use crate::results::{Baseline, Measure, Row};
use crate::{Bench, GpuEncoder, machine};

/// Pieces and layers. Sizes that the incumbent pads alike are neighbours: it calibrates again
/// whenever the size changes, which takes up to 35 s.
const SIZES: [(usize, usize); 11] = [
    (256, 1),
    (300, 1),
    (1024, 1),
    (1101, 1),
    (4096, 1),
    (5000, 1),
    (16_384, 1),
    (77_777, 1),
    (GIB, 1),
    (4 * GIB, 1),
    (GIB, 8),
];
const SIZES_ON_FOUR_CORES: [(usize, usize); 5] =
    [(256, 1), (1024, 1), (4096, 1), (16_384, 1), (GIB, 1)];

const SIZES_ON_ONE_QUEUE: [(usize, usize); 2] = [(4096, 1), (GIB, 1)];

/// Beyond this many pieces the incumbent's CPU path is plainly slower than its GPU path.
const MOST_FOR_ITS_CPU_PATH: usize = 2048;

/// The changing batch takes these twelfths of its largest size.
const TWELFTHS: [usize; 12] = [7, 1, 12, 4, 9, 2, 11, 5, 8, 3, 10, 6];
const LARGEST_CHANGING: usize = 15_000;

struct Arena<'a> {
    bench: &'a Bench,
    machine: String,
    input: Input,
    ours: OpenClEncoder,
    theirs: Option<GpuEncoder>,
}

pub(super) fn on_defaults(bench: &Bench) -> Result<()> {
    let changing = bench.wants("encoder/changing").then(|| bench.cap(LARGEST_CHANGING));
    let mut arena = Arena::new(bench, "encoder", &SIZES, Backend::best(), changing)?;
    arena.race_sizes("encoder", &SIZES, "encode")?;
    changing.map_or(Ok(()), |largest| arena.race_changing(largest))
}

pub(super) fn hold_to_four_cores(bench: &Bench) -> Result<()> {
    let mut taskset = Command::new("taskset");
    run_held(bench, "four-cores", taskset.args(["--cpu-list", "0-3"]).arg(env::current_exe()?))
}

/// NVIDIA's driver then runs one launch at a time, as Intel's does.
pub(super) fn hold_to_one_queue(bench: &Bench) -> Result<()> {
    let mut again = Command::new(env::current_exe()?);
    run_held(bench, "one-queue", again.env("CUDA_DEVICE_MAX_CONNECTIONS", "1"))
}

/// Runs this program again, so that every thread and driver sees the limit from the start.
fn run_held(bench: &Bench, group: &str, command: &mut Command) -> Result<()> {
    let status = command.args(["--held", group]).args(env::args_os().skip(1)).status();
    let status = status.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "the held process ended with {status}");
    bench.recorded.store(true, Relaxed);
    Ok(())
}

pub(crate) fn held(bench: &Bench, group: &str) -> Result<()> {
    let (sizes, backend, work): (&[_], _, _) = match group {
        "four-cores" => (&SIZES_ON_FOUR_CORES, "avx2".parse()?, "encode, avx2"),
        _ => (&SIZES_ON_ONE_QUEUE, Backend::best(), "encode"),
    };
    Arena::new(bench, group, sizes, backend, None)?.race_sizes(group, sizes, work)
}

pub(super) fn kernel_alone(bench: &Bench) -> Result<()> {
    for device in bench.args.devices.resolve()? {
        let a_gib = || {
            let rate = sloth_gpu::kernel_rate(&device).map_err(anyhow::Error::from_boxed)?;
            Ok(Sample { seconds: (GIB * PIECE_SIZE) as f64 / rate, memory: None })
        };
        bench.record(Row {
            id: format!("kernel/{}", device.number),
            machine: machine::with_devices(&bench.args.devices)?,
            work: format!("the kernel's rate on device {}, as the time for 1 GiB", device.number),
            pieces: GIB,
            layers: 1,
            ours: Effort::rounds(3).measure(a_gib)?,
            baseline: None,
        })?;
    }
    Ok(())
}

/// Our encoder with its devices ready.
pub(super) fn start(bench: &Bench, backend: Backend) -> Result<OpenClEncoder> {
    let builder = OpenClEncoder::builder().devices(bench.args.devices.clone());
    let encoder = builder.cpu_backend(backend).build()?;
    encoder.wait_for_devices();
    ensure_none_dropped(&encoder)?;
    Ok(encoder)
}

/// The encoder carries on without a failed device, and a row would then misname its machine.
pub(super) fn ensure_none_dropped(encoder: &OpenClEncoder) -> Result<()> {
    for worker in encoder.report().workers {
        if let Some(reason) = worker.dropped {
            anyhow::bail!("{} was dropped: {reason}", worker.name);
        }
    }
    Ok(())
}

fn id(group: &str, (pieces, layers): (usize, usize)) -> String {
    format!("{group}/{pieces}x{layers}")
}

impl<'a> Arena<'a> {
    fn new(
        bench: &'a Bench,
        group: &str,
        sizes: &[(usize, usize)],
        backend: Backend,
        changing: Option<usize>,
    ) -> Result<Self> {
        let wanted = sizes.iter().filter(|&&size| bench.wants(&id(group, size)));
        let largest = wanted.map(|&(pieces, _)| bench.cap(pieces)).chain(changing).max();
        let theirs = bench.incumbent.map(|incumbent| (incumbent.open_gpu)(None)).transpose();
        Ok(Self {
            bench,
            machine: machine::with_devices(&bench.args.devices)?,
            input: Input::new(largest.context("no such row")?.next_multiple_of(GPU_MULTIPLE)),
            ours: start(bench, backend)?,
            theirs: theirs.with_context(|| format!("{NAME} cannot start; try --no-incumbent"))?,
        })
    }

    fn race_sizes(&mut self, group: &str, sizes: &[(usize, usize)], work: &str) -> Result<()> {
        for &size in sizes.iter().filter(|&&size| self.bench.wants(&id(group, size))) {
            let (pieces, layers) = (self.bench.cap(size.0), size.1);
            let (ours, baseline) = self.race(pieces, layers)?;
            self.record(id(group, size), work, (pieces, layers), ours, baseline)?;
        }
        Ok(())
    }

    /// Measures us and the incumbent's faster path.
    fn race(&mut self, pieces: usize, layers: usize) -> Result<(Measure, Option<Baseline>)> {
        let Self { input, ours, theirs, .. } = self;
        let (input, padded) = (&*input, pieces.next_multiple_of(GPU_MULTIPLE));
        let mut contenders: Vec<Contender> = vec![Box::new(|| time(input, ours, pieces, layers))];
        let mut names = Vec::new();
        if let Some(gpu) = theirs {
            names.push(format!("{NAME}, GPU{}", if padded > pieces { ", padded" } else { "" }));
            contenders.push(Box::new(|| {
                input.encode(padded, layers, |data, ivs| gpu(data, ivs, layers))
            }));
        }
        if let Some(cpu) = self.bench.incumbent.filter(|_| pieces * layers <= MOST_FOR_ITS_CPU_PATH)
        {
            names.push(format!("{NAME}, rayon"));
            let encode = move |data: &mut [u8], ivs: &[u8]| cpu.encode_batch(data, ivs, layers);
            contenders.push(Box::new(move || input.encode(pieces, layers, encode)));
        }
        let measures = Effort::STEADY.race(contenders)?;
        let paths = measures[1..].iter().zip(names).map(|(measure, name)| measure.named(name));
        Ok((measures[0], paths.min_by(|a, b| a.measure.seconds.total_cmp(&b.measure.seconds))))
    }

    /// Twelve calls of twelve sizes, beside the same calls when each repeats the one before it.
    fn race_changing(&mut self, largest: usize) -> Result<()> {
        let (input, ours, step) = (&self.input, &self.ours, largest / TWELFTHS.len());
        // Sizes move down and up in pairs, so each round has new ones with the same sum.
        let sizes = |round: usize| {
            let shift = round % (step / 2);
            let shifts = [shift, step / 2 - shift].into_iter().cycle();
            Vec::from_iter(TWELFTHS.iter().zip(shifts).map(|(part, shift)| part * step - shift))
        };
        let contender = |calls: usize| -> Contender {
            let mut round = 0;
            Box::new(move || {
                round += 1;
                total(sizes(2 * round + calls), |pieces| {
                    (1..calls).try_for_each(|_| time(input, ours, pieces, 1).map(drop))?;
                    time(input, ours, pieces, 1)
                })
            })
        };
        let measures = Effort::STEADY.race(vec![contender(1), contender(2)])?;
        let mut baselines = vec![("repeated", measures[1].named("ours, each size a second time"))];
        if let Some(gpu) = &mut self.theirs {
            let mut call = |pieces: usize| {
                input
                    .encode(pieces.next_multiple_of(GPU_MULTIPLE), 1, |data, ivs| gpu(data, ivs, 1))
            };
            let theirs = Effort::rounds(1).measure(|| total(sizes(0), &mut call))?;
            baselines.push(("incumbent", theirs.named(format!("{NAME}, GPU, padded"))));
        }
        for (name, baseline) in baselines {
            let (id, size) = (format!("encoder/changing/{name}"), (sizes(0).iter().sum(), 1));
            self.record(id, "12 calls, each of a new size", size, measures[0], Some(baseline))?;
        }
        Ok(())
    }

    fn record(
        &self,
        id: String,
        work: &str,
        (pieces, layers): (usize, usize),
        ours: Measure,
        baseline: Option<Baseline>,
    ) -> Result<()> {
        ensure_none_dropped(&self.ours)?;
        let (machine, work) = (self.machine.clone(), work.into());
        self.bench.record(Row { id, machine, work, pieces, layers, ours, baseline })
    }
}

pub(super) fn time(
    input: &Input,
    ours: &OpenClEncoder,
    pieces: usize,
    layers: usize,
) -> Result<Sample> {
    input.encode(pieces, layers, |data, ivs| Ok(ours.encode(data, ivs, layers)?))
}

fn total(sizes: Vec<usize>, mut call: impl FnMut(usize) -> Result<Sample>) -> Result<Sample> {
    let seconds = sizes.into_iter().map(|pieces| Ok(call(pieces)?.seconds));
    Ok(Sample { seconds: seconds.sum::<Result<_>>()?, memory: None })
}
