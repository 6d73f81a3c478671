use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use sloth_cli::{EncodeError, Error, Recheck, Scheme, Writer};

use crate::support::*;

/// No call can be this quick, so windows stay far smaller than a group.
const IMPATIENT: Duration = Duration::from_nanos(1);

#[test]
fn windows_smaller_than_a_group_give_the_same_plot() {
    let scheme = Scheme::described(PARAMETERS);
    for length in [MIB - 1, MIB, MIB + 30 * PIECE + 1] {
        let input = random(length);
        for as_stream in [false, true] {
            let (output, file) = sink(as_stream);
            let (source, calls) = (source(&input, as_stream), AtomicUsize::new(0));
            let encoder = |pieces: &mut [u8], ivs: &[u8]| {
                calls.fetch_add(1, SeqCst);
                encode(pieces, ivs)
            };
            let writer = Writer {
                encoder: &encoder,
                latency: IMPATIENT,
                ..writer(&source, &scheme, &output)
            };
            assert_eq!(writer.encode().unwrap(), length as u64);
            assert!(calls.into_inner() > 4);
            assert!(contents(&file) == plot_of(&input, &scheme));
        }
    }
}

#[test]
fn a_run_resumes_from_any_point_that_it_reported() {
    let schemes =
        [(Scheme::described(PARAMETERS), 2 * MIB - 1), (Scheme::raw(PARAMETERS, None), 2 * MIB)];
    for (scheme, length) in schemes {
        let input = random(length);
        let expected = plot_of(&input, &scheme);
        for stop in [1, MIB, MIB + 1, length] {
            let (output, file) = sink(false);
            let (whole, reached) = (source(&input, false), AtomicU64::new(0));
            let written = |bytes| {
                reached.store(bytes, SeqCst);
                if bytes < stop as u64 { Ok(()) } else { Err(Error::Encoder("stop".into())) }
            };
            let first = Writer {
                written: &written,
                latency: IMPATIENT,
                ..writer(&whole, &scheme, &output)
            };
            first.encode().unwrap_err();
            let pieces = reached.into_inner() / PIECE as u64;
            let partial = source(&contents(&file), false);

            for at in [0, pieces as usize * PIECE - 1] {
                let mut changed = input.clone();
                changed[at] ^= 1;
                let refused = writer(&source(&changed, true), &scheme, &output).resume(
                    &partial,
                    pieces,
                    Recheck::All,
                );
                assert!(matches!(refused, Err(Error::NotResumable { .. })), "{refused:?}");
            }
            for recheck in [Recheck::Tail, Recheck::All] {
                writer(&source(&input, true), &scheme, &output)
                    .resume(&partial, pieces, recheck)
                    .unwrap();
                assert!(contents(&file) == expected, "from piece {pieces}");
            }
        }
    }
}

#[test]
fn calls_overlap_and_the_earliest_error_wins() {
    let (input, scheme) = (source(&random(MIB), false), Scheme::described(PARAMETERS));
    let (all_in_flight, sizes) = (Barrier::new(4), Mutex::new(Vec::new()));
    let encoder = |pieces: &mut [u8], _: &[u8]| {
        sizes.lock().unwrap().push(pieces.len());
        all_in_flight.wait();
        Err(EncodeError::Unencodable { piece: 0 })
    };
    let (output, _) = sink(false);
    let result =
        Writer { encoder: &encoder, latency: IMPATIENT, ..writer(&input, &scheme, &output) }
            .encode();
    assert!(matches!(result, Err(Error::Unencodable { piece: 0, .. })), "{result:?}");
    assert_eq!(sizes.into_inner().unwrap().len(), 4);
}
