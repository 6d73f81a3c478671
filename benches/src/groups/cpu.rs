//! `sloth-cpu`: each back end on one core, and the batch calls on all cores. Everything is called
//! from an ordinary thread, outside rayon's pool.

use anyhow::Result;
use rayon::prelude::*;
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE};

use self::Operation::{Decode, Encode, Verify};
use crate::incumbent::NAME;
use crate::input::Input;
use crate::race::{Contender, Effort, Sample};
use crate::results::{Measure, Row};
use crate::{Bench, Incumbent, machine};

#[derive(Clone, Copy)]
enum Operation {
    Encode,
    Decode,
    Verify,
}

/// Who does the work, through which calls.
#[derive(Clone, Copy)]
enum Side {
    Serial(Backend),
    Batch,
    Incumbent(Incumbent),
    IncumbentUnderRayon(Incumbent),
}

/// An operation, and the pieces in a call.
type Case = (Operation, usize);

const ON_ONE_CORE: [Case; 7] = [
    (Encode, 1),
    (Encode, 19),
    (Encode, 256),
    (Decode, 1),
    (Decode, 256),
    (Verify, 1),
    (Verify, 256),
];

const ON_ALL_CORES: [Case; 9] = [
    (Encode, 16),
    (Encode, 256),
    (Decode, 1),
    (Decode, 128),
    (Decode, 256),
    (Decode, 1024),
    (Decode, 16_384),
    (Verify, 256),
    (Verify, 16_384),
];

/// From this many pieces on, rayon speeds up the baseline too.
const RAYON_PIECES: usize = 256;

/// One piece is too quick for the clock, so this many such calls are timed together.
const SINGLE_CALLS: usize = 16;

pub(super) fn one_core(bench: &Bench) -> Result<()> {
    for (operation, size) in ON_ONE_CORE {
        let id = |backend: Backend| format!("cpu/{}/{size}/{backend}", operation.name());
        let backends = Backend::available().filter(|&backend| bench.wants(&id(backend)));
        let backends: Vec<_> = backends.collect();
        if backends.is_empty() {
            continue;
        }
        let pieces = bench.cap(size);
        let ours = backends.iter().copied().map(Side::Serial);
        let measures = race(operation, pieces, ours.chain(bench.incumbent.map(Side::Incumbent)))?;
        for (&backend, &ours) in backends.iter().zip(&measures) {
            bench.record(Row {
                id: id(backend),
                machine: machine::cpu()?,
                work: format!("{}, {backend}", operation.name()),
                pieces,
                layers: 1,
                ours,
                baseline: measures.get(backends.len()).map(|theirs| theirs.named(NAME)),
            })?;
        }
    }
    Ok(())
}

pub(super) fn all_cores(bench: &Bench) -> Result<()> {
    for (operation, size) in ON_ALL_CORES {
        let id = |key: &str| format!("all-cores/{}/{size}/{key}", operation.name());
        // The last part of the row's id, the baseline's name, and its calls.
        let mut baselines =
            vec![("serial", "our serial call".into(), Side::Serial(Backend::best()))];
        if let Some(theirs) = bench.incumbent {
            if size >= RAYON_PIECES {
                let side = Side::IncumbentUnderRayon(theirs);
                baselines.push(("rayon", format!("{NAME}, rayon"), side));
            }
            // Last in a round, so that the pool is asleep when our batch call opens the next.
            baselines.push(("incumbent", NAME.into(), Side::Incumbent(theirs)));
        }
        baselines.retain(|(key, ..)| bench.wants(&id(key)));
        if baselines.is_empty() {
            continue;
        }
        let pieces = bench.cap(size);
        let sides = [Side::Batch].into_iter().chain(baselines.iter().map(|&(.., side)| side));
        let measures = race(operation, pieces, sides)?;
        for ((key, name, _), baseline) in baselines.into_iter().zip(&measures[1..]) {
            bench.record(Row {
                id: id(key),
                machine: machine::cpu()?,
                work: format!("{}_batch, {}", operation.name(), Backend::best()),
                pieces,
                layers: 1,
                ours: measures[0],
                baseline: Some(baseline.named(name)),
            })?;
        }
    }
    Ok(())
}

/// The time of one call of so many pieces, for each side.
fn race(
    operation: Operation,
    pieces: usize,
    sides: impl Iterator<Item = Side>,
) -> Result<Vec<Measure>> {
    let calls = if pieces == 1 { SINGLE_CALLS } else { 1 };
    let input = &Input::new(pieces * calls);
    let encoded = &input.encoded(pieces * calls)?;
    let contender = |side: Side| -> Contender {
        Box::new(move || side.time(operation, input, encoded, pieces))
    };
    let measures = Effort::STEADY.race(sides.map(contender).collect())?;
    Ok(measures.iter().map(|all| all.scaled(1.0 / calls as f64)).collect())
}

impl Operation {
    fn name(self) -> &'static str {
        match self {
            Encode => "encode",
            Decode => "decode",
            Verify => "verify",
        }
    }
}

impl Side {
    /// Does the operation on as many pieces as `encoded` has, so many in a call.
    fn time(
        self,
        operation: Operation,
        input: &Input,
        encoded: &[u8],
        in_a_call: usize,
    ) -> Result<Sample> {
        let (bytes, iv_bytes) = (in_a_call * PIECE_SIZE, in_a_call * IV_SIZE);
        let in_place = |all: &mut [u8], ivs: &[u8], call: fn(Self, &mut [u8], &[u8]) -> _| {
            let mut calls = all.chunks_mut(bytes).zip(ivs.chunks(iv_bytes));
            calls.try_for_each(|(pieces, ivs)| call(self, pieces, ivs))
        };
        match operation {
            Encode => {
                let count = encoded.len() / PIECE_SIZE;
                input.encode(count, 1, |all, ivs| in_place(all, ivs, Self::encode))
            }
            Decode => input.decode(encoded, |all, ivs| in_place(all, ivs, Self::decode)),
            Verify => input.verify(encoded, |encoded, originals, ivs| {
                let pairs = encoded.chunks(bytes).zip(originals.chunks(bytes));
                let mut calls = pairs.zip(ivs.chunks(iv_bytes));
                calls.try_for_each(|((encoded, originals), ivs)| {
                    self.verify(encoded, originals, ivs)
                })
            }),
        }
    }

    fn encode(self, pieces: &mut [u8], ivs: &[u8]) -> Result<()> {
        match self {
            Self::Serial(backend) => Ok(backend.encode_serial(pieces, ivs, 1)?),
            Self::Batch => Ok(sloth_cpu::encode_batch(pieces, ivs, 1)?),
            Self::Incumbent(theirs) => {
                let mut pairs = pieces.chunks_mut(PIECE_SIZE).zip(ivs.chunks(IV_SIZE));
                pairs.try_for_each(|(piece, iv)| (theirs.encode)(piece, iv, 1))
            }
            Self::IncumbentUnderRayon(theirs) => theirs.encode_batch(pieces, ivs, 1),
        }
    }

    fn decode(self, pieces: &mut [u8], ivs: &[u8]) -> Result<()> {
        match self {
            Self::Serial(backend) => Ok(backend.decode_serial(pieces, ivs, 1)?),
            Self::Batch => Ok(sloth_cpu::decode_batch(pieces, ivs, 1)?),
            Self::Incumbent(theirs) => {
                let mut pairs = pieces.chunks_mut(PIECE_SIZE).zip(ivs.chunks(IV_SIZE));
                pairs.try_for_each(|(piece, iv)| (theirs.decode)(piece, iv, 1))
            }
            Self::IncumbentUnderRayon(theirs) => {
                let pairs = pieces.par_chunks_mut(PIECE_SIZE).zip(ivs.par_chunks(IV_SIZE));
                pairs.try_for_each(|(piece, iv)| (theirs.decode)(piece, iv, 1))
            }
        }
    }

    fn verify(self, encodings: &[u8], originals: &[u8], ivs: &[u8]) -> Result<()> {
        let one_piece = |theirs: Incumbent, i: usize| {
            let bytes = i * PIECE_SIZE..(i + 1) * PIECE_SIZE;
            let iv = &ivs[i * IV_SIZE..][..IV_SIZE];
            theirs.verify(&encodings[bytes.clone()], &originals[bytes], iv)
        };
        let mut pieces = 0..ivs.len() / IV_SIZE;
        match self {
            Self::Serial(backend) => Ok(backend.verify_serial(encodings, originals, ivs, 1)?),
            Self::Batch => Ok(sloth_cpu::verify_batch(encodings, originals, ivs, 1)?),
            Self::Incumbent(theirs) => pieces.try_for_each(|i| one_piece(theirs, i)),
            Self::IncumbentUnderRayon(theirs) => {
                pieces.into_par_iter().try_for_each(|i| one_piece(theirs, i))
            }
        }
    }
}
