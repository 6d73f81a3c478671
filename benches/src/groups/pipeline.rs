//! Concurrent callers and streams, beside one call with all their pieces.

use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sloth_cpu::{Backend, IV_SIZE, PIECE_SIZE};
use sloth_gpu::{OpenClEncoder, Stream};

use super::GIB;
use super::encoder::{ensure_none_dropped, start, time};
use crate::incumbent::{GPU_MULTIPLE, NAME};
use crate::input::{self, Input};
use crate::race::{Contender, Effort, Sample};
use crate::results::Row;
use crate::{Bench, machine};

/// Threads, and the pieces in each of their calls. The incumbent takes part in the first.
const CALLERS: [(usize, usize); 10] = [
    (8, 4096),
    (2, 4096),
    (4, 50_000),
    (16, 1024),
    (4, 256),
    (64, 256),
    (3, 700),
    (64, 64),
    (16, 16),
    (256, 1),
];
/// Calls that each thread makes in a round, one after another.
const CALLS: usize = 12;
/// The pieces in a stream's batches.
const BATCHES: [usize; 2] = [4096, 1024];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let machine = machine::with_devices(&bench.args.devices)?;
    let (ours, streamed) = (start(bench, Backend::best())?, bench.cap(4 * GIB));
    let input = Input::new(streamed.max(CALLERS[0].0 * GPU_MULTIPLE));
    let record = |id: String, work: &str, pieces, measure, baseline| {
        ensure_none_dropped(&ours)?;
        let (machine, work, baseline) = (machine.clone(), work.into(), Some(baseline));
        bench.record(Row { id, machine, work, pieces, layers: 1, ours: measure, baseline })
    };

    for (callers, pieces) in CALLERS {
        let id = format!("pipeline/{callers}x{pieces}");
        if !bench.wants(&id) {
            continue;
        }
        let incumbent = bench.incumbent.filter(|_| (callers, pieces) == CALLERS[0]);
        let pieces = pieces.min(streamed / callers).max(1);
        let encode = |data: &mut [u8], ivs: &[u8]| Ok(ours.encode(data, ivs, 1)?);
        let mut contenders: Vec<Contender> = vec![
            Box::new(|| time_callers(&input, callers, pieces, encode)),
            Box::new(|| time(&input, &ours, callers * pieces, 1)),
        ];
        let theirs = incumbent.map(|incumbent| (incumbent.open_gpu)(None)).transpose()?;
        if let Some(theirs) = theirs.map(Mutex::new) {
            let encode = move |data: &mut [u8], ivs: &[u8]| theirs.lock().unwrap()(data, ivs, 1);
            let (input, padded) = (&input, pieces.next_multiple_of(GPU_MULTIPLE));
            contenders.push(Box::new(move || time_callers(input, callers, padded, &encode)));
        }
        let measures = Effort::STEADY.race(contenders)?;
        let work = format!("{callers} threads, each with calls of {pieces}");
        let names = [
            ("one", "ours, one call".into()),
            ("incumbent", format!("{NAME}, GPU, behind a mutex")),
        ];
        for (baseline, (key, name)) in measures[1..].iter().zip(names) {
            record(
                format!("{id}/{key}"),
                &work,
                callers * pieces,
                measures[0],
                baseline.named(name),
            )?;
        }
    }

    for batch in BATCHES {
        let id = format!("pipeline/stream{batch}");
        if bench.wants(&id) {
            let (pieces, ivs) = input.first(streamed);
            let expected: Vec<_> = input.encode_repeatedly(streamed, 1, |data, ivs| {
                ours.encode(data, ivs, 1)?;
                Ok(data.chunks(PIECE_SIZE).map(last_word).collect())
            })?;
            let measures = Effort::STEADY.race(vec![
                Box::new(|| time_stream(&ours, pieces, ivs, batch, &expected)),
                Box::new(|| time(&input, &ours, streamed, 1)),
            ])?;
            let work = format!("one thread streams batches of {batch}");
            record(id, &work, streamed, measures[0], measures[1].named("ours, one call"))?;
        }
    }
    Ok(())
}

/// The time in which each of the callers makes one call, out of `CALLS` in a row.
fn time_callers(
    input: &Input,
    callers: usize,
    pieces: usize,
    encode: impl Fn(&mut [u8], &[u8]) -> Result<()> + Sync,
) -> Result<Sample> {
    let barrier = Barrier::new(callers);
    let call = |data: &mut [u8], ivs: &[u8]| {
        barrier.wait();
        let started = Instant::now();
        (0..CALLS).try_for_each(|_| encode(data, ivs)).map(|()| (started, Instant::now()))
    };
    let (starts, ends): (Vec<_>, Vec<_>) =
        input.encode_repeatedly(callers * pieces, CALLS, |data, ivs| {
            thread::scope(|scope| {
                let batches =
                    data.chunks_mut(pieces * PIECE_SIZE).zip(ivs.chunks(pieces * IV_SIZE));
                let threads: Vec<_> =
                    batches.map(|(data, ivs)| scope.spawn(|| call(data, ivs))).collect();
                threads.into_iter().map(|thread| thread.join().expect("no caller panics")).collect()
            })
        })?;
    let (start, end) = starts.iter().min().zip(ends.iter().max()).context("no callers")?;
    Ok(Sample { seconds: (*end - *start).as_secs_f64() / CALLS as f64, memory: None })
}

/// The encodings stay in the stream's buffers, so the last word of each is kept, and compared
/// with that of a checked encoding.
fn time_stream(
    ours: &OpenClEncoder,
    pieces: &[u8],
    ivs: &[u8],
    batch: usize,
    expected: &[u64],
) -> Result<Sample> {
    let mut last_words = Vec::with_capacity(ivs.len() / IV_SIZE);
    let sample = input::time(|| {
        let stream = ours.stream(1).with_checksum(last_word);
        let (mut pieces, mut ivs) = (pieces, ivs);
        while !ivs.is_empty() {
            let Some(buffer) = stream.try_lend(batch.min(ivs.len() / IV_SIZE))? else {
                receive(&stream, &mut last_words)?;
                continue;
            };
            let count = buffer.capacity();
            let parts =
                pieces.split_off(..count * PIECE_SIZE).zip(ivs.split_off(..count * IV_SIZE));
            let (pieces, ivs) = parts.context("the buffer is too large")?;
            buffer.submit_copy(pieces, ivs)?;
        }
        stream.close();
        while receive(&stream, &mut last_words)? {}
        Ok(())
    })?;
    ensure!(last_words == expected, "a wrong encoding");
    Ok(sample)
}

fn receive(stream: &Stream, checksums: &mut Vec<u64>) -> Result<bool> {
    Ok(stream.receive()?.inspect(|encoded| checksums.extend(encoded.checksums())).is_some())
}

/// The chain makes it depend on the whole piece.
fn last_word(encoding: &[u8]) -> u64 {
    encoding.last_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}
