//! `sloth-cpu`: each back end on one core, and the best one on all cores.

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE};

use crate::incumbent::NAME;
use crate::input::Input;
use crate::race::{Contender, Effort, Sample};
use crate::results::Row;
use crate::{Bench, Incumbent, machine};

#[derive(Clone, Copy)]
enum Job {
    Encode,
    Decode,
    Verify,
}

#[derive(Clone, Copy)]
enum Side {
    Ours(Backend),
    Theirs(Incumbent),
}

/// The job, its name, the pieces in a call, and the calls that are timed together.
const CASES: [(Job, &str, usize, usize); 7] = [
    (Job::Encode, "encode", 1, 16),
    (Job::Encode, "encode", 19, 1),
    (Job::Encode, "encode", 256, 1),
    (Job::Decode, "decode", 1, 32),
    (Job::Decode, "decode", 256, 1),
    (Job::Verify, "verify", 1, 32),
    (Job::Verify, "verify", 256, 1),
];

pub(super) fn one_core(bench: &Bench) -> Result<()> {
    one_thread()?.install(|| {
        let input = &Input::new(256);
        for (job, name, pieces, calls) in CASES {
            let id = |backend: Backend| format!("cpu/{name}/{pieces}/{backend}");
            let backends = Backend::available().filter(|&backend| bench.wants(&id(backend)));
            let backends: Vec<_> = backends.collect();
            if backends.is_empty() {
                continue;
            }
            let pieces = bench.cap(pieces);
            let encoded = &input.encoded(pieces * calls)?;
            let sides = backends.iter().copied().map(Side::Ours);
            let sides = sides.chain(bench.incumbent.map(Side::Theirs));
            let contender =
                |side: Side| Box::new(move || side.time(job, input, encoded, pieces)) as _;
            let measures = Effort::STEADY.race(sides.map(contender).collect())?;
            let measures: Vec<_> =
                measures.iter().map(|all| all.scaled(1.0 / calls as f64)).collect();
            for (&backend, &ours) in backends.iter().zip(&measures) {
                bench.record(Row {
                    id: id(backend),
                    machine: machine::cpu()?,
                    work: format!("{name}, {backend}"),
                    pieces,
                    layers: 1,
                    ours,
                    baseline: measures.get(backends.len()).map(|theirs| theirs.named(NAME)),
                })?;
            }
        }
        Ok(())
    })
}

pub(super) fn all_cores(bench: &Bench) -> Result<()> {
    let pieces = bench.cap(256);
    let (input, pool, threads) = (&Input::new(pieces), one_thread()?, rayon::current_num_threads());
    let encode = |pieces: &mut [u8], ivs: &[u8]| Ok(sloth_cpu::encode_batch(pieces, ivs, 1)?);
    let mut contenders: Vec<Contender> = vec![
        Box::new(|| input.encode(pieces, 1, |data, ivs| pool.install(|| encode(data, ivs)))),
        Box::new(|| input.encode(pieces, 1, encode)),
    ];
    if let Some(theirs) = bench.incumbent {
        let encode = move |pieces: &mut [u8], ivs: &[u8]| theirs.encode_batch(pieces, ivs, 1);
        contenders.push(Box::new(move || input.encode(pieces, 1, encode)));
    }
    let measures = Effort::STEADY.race(contenders)?;
    let ideal = measures[0].scaled(1.0 / threads as f64).named(format!("one core × {threads}"));
    let theirs =
        measures.get(2).map(|theirs| ("incumbent", theirs.named(format!("{NAME}, rayon"))));
    for (name, baseline) in [("ideal", ideal)].into_iter().chain(theirs) {
        bench.record(Row {
            id: format!("all-cores/{name}"),
            machine: machine::cpu()?,
            work: format!("encode, {}", Backend::best()),
            pieces,
            layers: 1,
            ours: measures[1],
            baseline: Some(baseline),
        })?;
    }
    Ok(())
}

fn one_thread() -> Result<ThreadPool> {
    Ok(ThreadPoolBuilder::new().num_threads(1).build()?)
}

impl Side {
    /// Does the job on as many pieces as `encoded` has. The incumbent has only one-piece calls.
    fn time(self, job: Job, input: &Input, encoded: &[u8], in_a_call: usize) -> Result<Sample> {
        let in_a_call = if matches!(self, Self::Theirs(_)) { 1 } else { in_a_call };
        let (bytes, iv_bytes) = (in_a_call * PIECE_SIZE, in_a_call * IV_SIZE);
        let in_place = |all: &mut [u8], ivs: &[u8]| {
            let mut calls = all.chunks_mut(bytes).zip(ivs.chunks(iv_bytes));
            calls.try_for_each(|(data, ivs)| match (job, self, in_a_call) {
                (Job::Encode, Self::Theirs(theirs), _) => (theirs.encode)(data, ivs, 1),
                (Job::Encode, Self::Ours(ours), 1) => Ok(ours.encode(data, ivs, 1)?),
                (Job::Encode, Self::Ours(ours), _) => Ok(ours.encode_batch(data, ivs, 1)?),
                (_, Self::Theirs(theirs), _) => (theirs.decode)(data, ivs, 1),
                (_, Self::Ours(ours), 1) => Ok(ours.decode(data, ivs, 1)?),
                (_, Self::Ours(ours), _) => Ok(ours.decode_batch(data, ivs, 1)?),
            })
        };
        match job {
            Job::Encode => input.encode(encoded.len() / PIECE_SIZE, 1, in_place),
            Job::Decode => input.decode(encoded, in_place),
            Job::Verify => input.verify(encoded, |encoded, originals, ivs| {
                let pairs = encoded.chunks(bytes).zip(originals.chunks(bytes));
                pairs.zip(ivs.chunks(iv_bytes)).try_for_each(
                    |((data, originals), ivs)| match self {
                        Self::Theirs(theirs) => theirs.verify(data, originals, ivs),
                        Self::Ours(ours) => Ok(ours.verify_batch(data, originals, ivs, 1)?),
                    },
                )
            }),
        }
    }
}
