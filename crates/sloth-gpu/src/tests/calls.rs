use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use proptest::prelude::*;

use super::fake::{Model, encoder, models};
use super::{Input, assert_nobody_is_left, streams};
use crate::schedule::tests::config;
use crate::{OpenCLEncodeError, Progress};

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn concurrent_calls_and_streams_end_right_or_untouched(
        models in models(0.0..0.4),
        shapes in prop::collection::vec((1..120_usize, 1..3_usize, any::<bool>()), 1..5),
        host_encodes: bool,
    ) {
        let encoder = &encoder(&models, host_encodes);
        std::thread::scope(|scope| {
            for &(count, layers, is_stream) in &shapes {
                scope.spawn(move || {
                    let input = Input::new(count, layers);
                    let (pieces, result) = if is_stream {
                        streams::run(&encoder.stream(layers), &input, 16)
                    } else {
                        let mut pieces = input.originals.clone();
                        let result = encoder.encode(&mut pieces, &input.ivs, layers);
                        (pieces, result)
                    };
                    match &result {
                        Ok(()) => assert_eq!(pieces.len(), input.originals.len()),
                        Err(error) => assert_nobody_is_left(encoder, error),
                    }
                    let is_untouched = !is_stream && result.is_err();
                    assert!(if is_untouched { pieces == input.originals } else { input.starts_with(&pieces) });
                });
            }
        });
    }

    #[test]
    fn a_cancelled_or_panicking_call_is_undone(
        models in models(Just(0.0)),
        stop_at in 0..=60_usize,
        host_encodes: bool,
        panics: bool,
    ) {
        let (encoder, input) = (encoder(&models, host_encodes), Input::new(60, 2));
        let mut pieces = input.originals.clone();
        let stop = |progress: Progress| match progress.done >= stop_at {
            true if panics => resume_unwind(Box::new("the callback")),
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let call = || encoder.encode_with(&mut pieces, &input.ivs, 2, stop);
        match catch_unwind(AssertUnwindSafe(call)) {
            Ok(result) => prop_assert!(!panics && matches!(result, Err(OpenCLEncodeError::Cancelled))),
            Err(_) => prop_assert!(panics),
        }
        prop_assert!(pieces == input.originals);

        let mut seen = Vec::new();
        let watch = |progress: Progress| {
            seen.push(progress.done);
            ControlFlow::Continue(())
        };
        encoder.encode_with(&mut pieces, &input.ivs, 2, watch).unwrap();
        prop_assert!(input.starts_with(&pieces) && seen.is_sorted() && seen.last() == Some(&60));
    }

    #[test]
    fn the_lowest_unencodable_piece_is_named_and_blamed_on_no_device(
        models in models(Just(0.0)),
        bad in prop::collection::btree_set(0..80_usize, 1..4),
        host_encodes: bool,
    ) {
        let (encoder, mut input) = (encoder(&models, host_encodes), Input::new(80, 1));
        bad.iter().for_each(|&piece| input.make_unencodable(piece));
        let is_named = |result| {
            matches!(result, Err(OpenCLEncodeError::DataBiggerThanPrime { piece }) if Some(&piece) == bad.first())
        };
        let mut pieces = input.originals.clone();
        // The stream shares its tasks and launches with the call.
        let (streamed, result) = std::thread::scope(|scope| {
            scope.spawn(|| assert!(is_named(encoder.encode(&mut pieces, &input.ivs, 1))));
            streams::run(&encoder.stream(1), &input, 8)
        });
        prop_assert!(pieces == input.originals && is_named(result) && input.starts_with(&streamed));
        prop_assert_eq!(streamed.len(), bad.first().unwrap() / 8 * 8 * 4096);
        prop_assert!(encoder.report().workers.iter().all(|worker| worker.last_fault.is_none()));
    }
}

/// A slow machine only wakes them less often.
#[test]
fn a_crowd_of_waiting_callers_wakes_no_more_often_than_a_hundred() {
    const CALLERS: u64 = 800;
    let slow = Model { latency: 1.0, full_load: 1000, unreliability: 0.0, seed: 999 };
    let (encoder, input) = (encoder(&[slow], false), Input::new(1, 1));
    let (callbacks, start) = (AtomicU64::new(0), Instant::now());
    let count = |_| {
        callbacks.fetch_add(1, Relaxed);
        ControlFlow::Continue(())
    };
    std::thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| {
                encoder.encode_with(&mut input.originals.clone(), &input.ivs, 1, count).unwrap()
            });
        }
    });
    let (callbacks, milliseconds) = (callbacks.into_inner(), start.elapsed().as_millis() as u64);
    assert!(callbacks < 5 * (milliseconds + CALLERS), "{callbacks} in {milliseconds} ms");
}
