use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use proptest::prelude::*;
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use super::Input;
use super::fake::{THREADS, encoder, models};
use crate::schedule::tests::config;
use crate::threads::BufferMemory;
use crate::{OpenCLEncodeError, Stream};

fn first_word(piece: &[u8]) -> u64 {
    u64::from_le_bytes(*piece.first_chunk().unwrap())
}

/// Streams the input from one thread to another, and gives what came back before any error.
pub(super) fn run(
    stream: &Stream,
    input: &Input,
    most: usize,
) -> (Vec<u8>, Result<(), OpenCLEncodeError>) {
    let send = || {
        let (mut sent, total) = (0, input.ivs.len() / IV_SIZE);
        while sent < total
            && let Ok(mut buffer) = stream.lend(most.min(total - sent))
        {
            let copy = |first: usize, pieces: &mut [u8], ivs: &mut [u8]| {
                pieces.copy_from_slice(
                    &input.originals[(sent + first) * PIECE_SIZE..][..pieces.len()],
                );
                ivs.copy_from_slice(&input.ivs[(sent + first) * IV_SIZE..][..ivs.len()]);
                Ok::<_, ()>(())
            };
            buffer.fill_with(copy).unwrap();
            let count = buffer.capacity();
            buffer.submit(count);
            sent += count;
        }
        stream.close();
    };
    let mut encodings = Vec::new();
    let mut receive = || {
        while let Some(encoded) = stream.receive()? {
            let checksums = encoded.pieces().chunks(PIECE_SIZE).map(first_word);
            assert!(
                encoded.checksums().is_empty() || checksums.eq(encoded.checksums().iter().copied())
            );
            encodings.extend(encoded.pieces());
        }
        Ok(())
    };
    let result = std::thread::scope(|scope| {
        scope.spawn(send);
        receive()
    });
    (encodings, result)
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn a_stream_gives_encodings_and_checksums_in_order(
        models in models(Just(0.0)),
        (count, layers, most) in (0..300_usize, 0..3_usize, 1..70_usize),
        host_encodes: bool,
    ) {
        let (encoder, input) = (encoder(&models, host_encodes), Input::new(count, layers));
        // The second stream finds pinned buffers.
        for _ in 0..2 {
            let (encodings, result) = run(&encoder.stream(layers).with_checksum(first_word), &input, most);
            prop_assert!(result.is_ok() && encodings.len() == input.originals.len() && input.starts_with(&encodings));
            encoder.wait_for_devices();
        }
    }
}

#[test]
fn buffers_come_back_in_the_order_of_lending() {
    let encoder = encoder(&[], true);
    let stream = encoder.stream(0).with_checksum(first_word);
    let mut buffers: Vec<_> = (0..4).map(|_| stream.lend(2).unwrap()).collect();
    stream.close();
    for (number, pieces) in [(3, 1), (2, 0), (1, 2)] {
        let mut buffer = buffers.pop().unwrap();
        buffer.parts_mut().0.fill(number);
        buffer.submit(pieces);
    }
    drop(buffers);
    for (number, pieces) in [(1, 2), (3, 1)] {
        let encoded = stream.receive().unwrap().unwrap();
        assert_eq!(encoded.pieces(), vec![number; pieces * PIECE_SIZE]);
        assert_eq!(encoded.checksums(), vec![first_word(&[number; 8]); pieces]);
    }
    assert!(stream.receive().unwrap().is_none() && stream.lend(1).is_err());
}

#[test]
fn what_is_in_flight_is_bounded_and_shared_between_streams() {
    let encoder = encoder(&[], true);
    let window = |stream: &Stream| {
        let lent: Vec<_> = std::iter::from_fn(|| stream.try_lend(usize::MAX).unwrap()).collect();
        lent.iter().map(|buffer| buffer.capacity()).sum::<usize>()
    };
    let alone = window(&encoder.stream(1));
    assert!((1000..5000).contains(&alone));
    assert!(window(&encoder.stream(1).with_max_delay(Duration::from_millis(5))) < alone / 4);
    assert!(window(&encoder.stream(1000)) < alone / 4);
    let streams = [(); 4].map(|()| encoder.stream(1));
    assert!(streams.iter().map(window).sum::<usize>() < alone * 5 / 4);
}

#[test]
fn cancelling_ends_every_wait() {
    let encoder = encoder(&[], true);
    let stream = encoder.stream(1);
    let _all: Vec<_> = std::iter::from_fn(|| stream.try_lend(4096).unwrap()).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(matches!(stream.lend(4096), Err(OpenCLEncodeError::Cancelled))));
        scope.spawn(|| assert!(matches!(stream.receive(), Err(OpenCLEncodeError::Cancelled))));
        stream.cancel();
    });
}

#[test]
fn filling_passes_on_the_lowest_error_or_a_panic() {
    let encoder = encoder(&[], true);
    let stream = encoder.stream(1);
    let mut buffer = stream.lend(256).unwrap();
    let past_100 = |first, pieces: &mut [u8], _: &mut [u8]| {
        let last = first + pieces.len() / PIECE_SIZE;
        if last > 100 { Err(first..last) } else { Ok(()) }
    };
    assert!(buffer.fill_with(past_100).unwrap_err().contains(&100));
    let fill = || buffer.fill_with::<()>(|_, _, _| resume_unwind(Box::new(7_u8)));
    assert_eq!(catch_unwind(AssertUnwindSafe(fill)).unwrap_err().downcast_ref(), Some(&7_u8));
}

#[test]
fn as_many_threads_compute_as_the_cap_says() {
    let encoder = encoder(&[], true);
    let (inside, most, all_there) =
        (AtomicUsize::new(0), AtomicUsize::new(0), Barrier::new(THREADS));
    let fill = |_, _: &mut [u8], _: &mut [u8]| {
        most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
        all_there.wait();
        inside.fetch_sub(1, SeqCst);
        Ok::<_, ()>(())
    };
    // Each caller has one part, and would gladly run it itself.
    std::thread::scope(|scope| {
        for _ in 0..4 * THREADS {
            scope.spawn(|| encoder.stream(1).lend(1).unwrap().fill_with(fill).unwrap());
        }
    });
    assert_eq!(most.load(SeqCst), THREADS);
}

#[test]
fn a_panic_in_a_task_aborts_also_during_another_panic() {
    struct FillsWhenDropped;
    impl Drop for FillsWhenDropped {
        fn drop(&mut self) {
            let (encoder, mut memory) = (encoder(&[], true), BufferMemory::new(1).unwrap());
            let fill = || encoder.pipeline.fill(&mut memory, 1, |_, _, _| panic!("in a task"));
            _ = catch_unwind(AssertUnwindSafe(fill));
        }
    }
    assert_aborts("a_panic_in_a_task_aborts_also", || {
        let _unwound = FillsWhenDropped;
        resume_unwind(Box::new(()));
    });
}

#[test]
fn a_panic_in_a_task_aborts_rather_than_hang_or_end_a_borrow() {
    assert_aborts("a_panic_in_a_task_aborts_rather", || {
        let encoder = encoder(&[], true);
        _ = run(&encoder.stream(1).with_checksum(|_| panic!("in a task")), &Input::new(4, 1), 4);
    });
}

/// Runs the test again in a child process, which calls `body`.
fn assert_aborts(test: &str, body: fn()) {
    const CHILD: &str = "SLOTH_GPU_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        return body();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args([test, "--nocapture"]).env(CHILD, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("in a task"));
    assert!(!matches!(output.status.code(), Some(0 | 101)), "{}", output.status);
}
