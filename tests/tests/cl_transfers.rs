//! Reads and writes, and the host memory that they use.
#![allow(unsafe_code)]

mod cl_support;

use std::alloc::System;
use std::process::ExitCode;
use std::thread;

use cl_core::{Buffer, Code, Error, Queue};
use cl_support::*;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use workspace_tests::faults::{self, Action, DEVICE_LOST, Disguise, Fault, OUT_OF_MEMORY, Plan};
use workspace_tests::harness::{self, Setup};
use workspace_tests::samples::random_bytes;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const MIB: usize = 1 << 20;
const WRITE: &str = "clEnqueueWriteBuffer";

fn main() -> ExitCode {
    let faulty = || Setup::pocl().faults().warm();
    let card = || faulty().plan(Plan::default().disguise(Disguise::all().unified_memory(false)));
    let portable = on_each_driver![every_size_arrives_whole];
    harness::run(portable.chain(tests![isolated:
        slices_are_transferred_without_a_copy: faulty(),
        a_timeout_leaves_a_slice_alone: faulty(),
        a_failed_slice_transfer_is_an_error: faulty(),
        a_writes_copy_is_freed_when_its_end_is_seen: faulty(),
        a_write_does_not_wait_for_a_stalled_device: faulty(),
        pending_writes_share_one_thread: faulty(),
        pending_staged_writes_share_one_thread: faulty(),
        a_failed_part_fails_its_write: faulty(),
        a_failed_part_fails_its_fill: faulty(),
        a_profile_spans_all_parts: Setup::test_devices(),
        no_thread_sees_half_a_write: Setup::test_devices(),
        threads_share_the_staging_memory_of_a_card: card(),
        threads_share_the_staging_memory: Setup::test_devices(),
        staging_memory_is_reused_and_freed: card(),
        a_timed_out_read_keeps_its_staging_memory: card(),
        transfers_do_without_staging_memory: card(),
    ]))
}

fn stall_next(function: &str) {
    faults::arm([Fault::nth(1, Action::Stall).function(function)]);
}

fn bytes_kept(region: &Region<System>) -> isize {
    region.change().bytes_allocated as isize - region.change().bytes_deallocated as isize
}

/// Writes until one makes no copy on the heap, which shows that staging memory is mapped.
fn wait_for_staging(queue: &Queue, buffer: &Buffer<u8>) {
    let data = vec![0; buffer.len()];
    assert!(harness::eventually(|| {
        let region = Region::new(ALLOCATOR);
        queue.write(buffer, 0, &data).unwrap().wait(LONG).unwrap();
        region.change().bytes_allocated < data.len() / 10
    }));
}

fn every_size_arrives_whole() {
    let (queue, buffer) = queue_and_buffer(34 * MIB);
    let mut expected = vec![0; buffer.len()];
    // The sizes at which a transfer changes its way.
    let edges = [1, 64 << 10, MIB / 2, MIB, 2 * MIB, 4 * MIB, 32 * MIB];
    for len in edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1]) {
        let (data, offset) = (random_bytes(len as u64, len), 1 + len % 1000);
        queue.write(&buffer, offset, &data).unwrap();
        expected[offset..][..len].copy_from_slice(&data);
        assert!(queue.read(&buffer, offset..offset + len, LONG).unwrap() == data, "{len}");
        let around = offset - 1..offset + len + 1;
        assert!(queue.read(&buffer, around.clone(), LONG).unwrap() == expected[around], "{len}");
    }

    // A part may end within an element.
    let triples: Vec<_> = (0..100_000_u32).map(|n| [n, !n, n * 3]).collect();
    let buffer = Buffer::new(queue.context(), triples.len() + 1).unwrap();
    queue.write(&buffer, 1, &triples).unwrap();
    assert!(queue.read(&buffer, 1.., LONG).unwrap() == triples);
}

fn slices_are_transferred_without_a_copy() {
    let (queue, buffer) = queue_and_buffer(MIB + 2);
    let (data, mut target) = (vec![7; MIB], vec![9; MIB + 1]);
    let region = Region::new(ALLOCATOR);
    queue.write_from(&buffer, 2, &data, LONG).unwrap();
    queue.read_into(&buffer, 1, &mut target, LONG).unwrap();
    assert!(region.change().bytes_allocated < MIB / 10);
    assert_eq!(["clFlush", "clWaitForEvents"].map(|call| faults::stats().calls_of(call)), [0; 2]);
    assert!(target[0] == 0 && target[1..] == data);
    queue.read_into(&buffer, MIB + 2, &mut [], LONG).unwrap();
    assert!(matches!(queue.write_from(&buffer, 3, &data, LONG), Err(Error::Invalid(_))));
    assert!(matches!(queue.read_into(&buffer, 2, &mut target, LONG), Err(Error::Invalid(_))));
}

fn a_timeout_leaves_a_slice_alone() {
    let ((queue, buffer), mut target) = (queue_and_buffer(4), [9; 4]);
    stall_next("clEnqueueFillBuffer");
    queue.fill(&buffer, .., 1).unwrap();
    assert!(matches!(queue.write_from(&buffer, 0, &[2; 4], SHORT), Err(Error::Timeout { .. })));
    assert!(matches!(queue.read_into(&buffer, 0, &mut target, SHORT), Err(Error::Timeout { .. })));
    faults::release();
    assert_eq!((queue.read(&buffer, .., LONG).unwrap(), target), (vec![1; 4], [9; 4]));

    // A transfer that has begun outlasts the deadline.
    faults::arm([Fault::nth(1, Action::Late(2 * SHORT))]);
    queue.read_into(&buffer, 0, &mut target, SHORT).unwrap();
    assert_eq!((faults::stats().fired, target), (vec!["clEnqueueReadBuffer".to_owned()], [1; 4]));
}

fn a_failed_slice_transfer_is_an_error() {
    let (queue, buffer) = queue_and_buffer(4);
    faults::arm([Fault::always(Action::FailLater(DEVICE_LOST))]);
    let results =
        [queue.write_from(&buffer, 0, &[1], LONG), queue.read_into(&buffer, 0, &mut [0], LONG)];
    assert_eq!(results.map(|result| result.unwrap_err().code()), [Some(Code(DEVICE_LOST)); 2]);
}

fn a_writes_copy_is_freed_when_its_end_is_seen() {
    // All but 2 MiB is copied to the heap.
    let ((queue, buffer), data) = (queue_and_buffer(10 * MIB), vec![7; 10 * MIB]);
    let region = Region::new(ALLOCATOR);
    for waits_for_a_later_command in [false, true] {
        stall_next(WRITE);
        let written = queue.write(&buffer, 0, &data).unwrap();
        assert!(!written.is_complete().unwrap() && bytes_kept(&region) >= 8 * MIB as isize);
        faults::release();
        let awaited = if waits_for_a_later_command { queue.marker().unwrap() } else { written };
        awaited.wait(LONG).unwrap();
        assert!(bytes_kept(&region) < MIB as isize / 10);
    }
}

fn a_write_does_not_wait_for_a_stalled_device() {
    // Large enough for huge pages, and no multiple of one.
    let original = random_bytes(0, 35 * MIB + 5);
    let ((queue, buffer), mut data) = (queue_and_buffer(original.len()), original.clone());
    stall_next(WRITE);
    queue.write(&buffer, 0, &data).unwrap();
    // Four parts and the rest. Thousands of commands would fill a driver's queue, and then block.
    assert_eq!(faults::stats().calls_of(WRITE), 5);
    data.fill(0);
    faults::release();
    assert!(queue.read(&buffer, .., LONG).unwrap() == original);
}

fn pending_writes_share_one_thread() {
    let no_staging = Fault::always(Action::Fail(OUT_OF_MEMORY)).function("clCreateBuffer");
    drop_a_queue_with_50_writes(Some(no_staging), 50 * MIB);
}

fn pending_staged_writes_share_one_thread() {
    // Staging memory holds up to 32 of them.
    drop_a_queue_with_50_writes(None, 18 * MIB);
}

fn drop_a_queue_with_50_writes(fault: Option<Fault>, least_on_heap: usize) {
    let ((queue, buffer), data) = (queue_and_buffer(MIB), vec![7; MIB]);
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let region = Region::new(ALLOCATOR);
    faults::arm(fault.into_iter().chain([Fault::nth(1, Action::Stall).function(WRITE)]));
    for _ in 0..50 {
        queue.write(&buffer, 0, &data).unwrap();
    }
    let before = threads();
    drop((queue, buffer));
    assert_eq!(threads(), before + 1);
    assert!(bytes_kept(&region) >= least_on_heap as isize);
    faults::release();
    faults::assert_no_leak();
    assert!(harness::eventually(|| bytes_kept(&region) < MIB as isize));
}

fn a_failed_part_fails_its_write() {
    let ((queue, buffer), data) = (queue_and_buffer(2 * MIB), vec![7; 2 * MIB]);
    for action in [Action::Fail(DEVICE_LOST), Action::FailLater(DEVICE_LOST)] {
        for part in 1..=4 {
            faults::arm([Fault::nth(part, action).function(WRITE)]);
            let error = queue.write(&buffer, 0, &data).and_then(|written| written.wait(LONG));
            assert_eq!(faults::stats().fired, [WRITE]);
            assert_eq!(error.unwrap_err().code(), Some(Code(DEVICE_LOST)));
            queue.finish(LONG).unwrap();
        }
    }
    drop((queue, buffer));
    faults::assert_no_leak();
}

fn a_failed_part_fails_its_fill() {
    // Beyond 1 GiB, a fill is made of copies of 16 MiB.
    let (queue, start) = (queue(), 1020 * MIB);
    // SAFETY: nothing reads it.
    let buffer = unsafe { Buffer::<u8>::uninit(queue.context(), start + 17 * MIB) }.unwrap();
    for function in ["clEnqueueFillBuffer", "clEnqueueCopyBuffer"] {
        faults::arm([Fault::nth(1, Action::FailLater(OUT_OF_MEMORY)).function(function)]);
        let filled = queue.fill(&buffer, start.., 1).unwrap();
        assert!(filled.wait(LONG).unwrap_err().is_out_of_memory());
        queue.finish(LONG).unwrap();
    }
}

fn a_profile_spans_all_parts() {
    let queue = Queue::with_profiling(&context()).unwrap();
    let buffer = Buffer::new(queue.context(), 2 * MIB).unwrap();
    let written = queue.write(&buffer, 0, &random_bytes(0, 2 * MIB)).unwrap();
    written.wait(LONG).unwrap();
    let last = opencl3::event::Event::new(written.to_raw().unwrap());
    let profile = written.profile().unwrap();
    assert!(profile.started < last.profiling_command_start().unwrap());
    assert_eq!(profile.ended, last.profiling_command_end().unwrap());
}

fn no_thread_sees_half_a_write() {
    let (queue, buffer) = queue_and_buffer(3 * MIB);
    let write = |value| {
        let data = vec![value; buffer.len()];
        (0..100).for_each(|_| queue.write(&buffer, 0, &data).unwrap().wait(LONG).unwrap());
    };
    thread::scope(|scope| {
        let writers = [1, 2].map(|value| scope.spawn(move || write(value)));
        while !writers.iter().all(|writer| writer.is_finished()) {
            let found = queue.read(&buffer, .., LONG).unwrap();
            assert!(found == vec![found[0]; found.len()]);
        }
    });
}

fn threads_share_the_staging_memory_of_a_card() {
    threads_share_the_staging_memory();
    faults::assert_no_leak();
}

/// Together they want more than there is.
fn threads_share_the_staging_memory() {
    let context = context();
    let transfer = |thread: usize| {
        let queue = Queue::new(&context).unwrap();
        let buffer = Buffer::new(&context, 5 * MIB).unwrap();
        let data = random_bytes(thread as u64, buffer.len());
        for round in 0..20 {
            let part = &data[(thread * 20 + round) * 104_729 % data.len()..];
            queue.write(&buffer, 0, part).unwrap();
            assert!(queue.read(&buffer, ..part.len(), LONG).unwrap() == part);
        }
    };
    thread::scope(|scope| (0..16).for_each(|thread| drop(scope.spawn(move || transfer(thread)))));
}

fn staging_memory_is_reused_and_freed() {
    let (queue, buffer) = queue_and_buffer(2 * MIB);
    wait_for_staging(&queue, &buffer);
    let (data, region) = (random_bytes(0, buffer.len()), Region::new(ALLOCATOR));
    for _ in 0..50 {
        queue.write(&buffer, 0, &data).unwrap().wait(LONG).unwrap();
        assert_eq!(queue.read(&buffer, ..9, LONG).unwrap(), data[..9]);
    }
    assert!(region.change().bytes_allocated < MIB / 2);
    assert_eq!(faults::stats().live["buffer"], 2);
    drop((queue, buffer));
    faults::assert_no_leak();
}

fn a_timed_out_read_keeps_its_staging_memory() {
    let (first, zeros) = queue_and_buffer(MIB);
    wait_for_staging(&first, &zeros);
    stall_next("clEnqueueReadBuffer");
    assert!(matches!(first.read(&zeros, .., SHORT), Err(Error::Timeout { .. })));

    // This write is staged before that read runs, and sent after it.
    let (second, data) = (Queue::new(first.context()).unwrap(), random_bytes(0, MIB));
    let buffer = Buffer::new(first.context(), MIB).unwrap();
    second.wait_for(&[&first.marker().unwrap()]).unwrap();
    second.write(&buffer, 0, &data).unwrap();
    faults::release();
    assert!(second.read(&buffer, .., LONG).unwrap() == data);
}

fn transfers_do_without_staging_memory() {
    for (function, action) in [
        ("clCreateCommandQueue", Action::Fail(OUT_OF_MEMORY)),
        ("clCreateBuffer", Action::Fail(OUT_OF_MEMORY)),
        ("clEnqueueMapBuffer", Action::Fail(OUT_OF_MEMORY)),
        ("clEnqueueMapBuffer", Action::Stall),
    ] {
        let (queue, buffer) = queue_and_buffer(3 * MIB);
        faults::arm([Fault::always(action).function(function)]);
        for seed in 0..3 {
            let data = random_bytes(seed, buffer.len());
            queue.write(&buffer, 0, &data).unwrap();
            assert!(queue.read(&buffer, .., LONG).unwrap() == data);
        }
        drop((queue, buffer));
        assert_eq!(faults::disarm().fired, [function]);
        faults::assert_no_leak();
    }
}
