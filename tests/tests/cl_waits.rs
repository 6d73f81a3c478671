//! Waiting, between queues and in futures, and the host memory of transfers.

mod cl_support;

use std::alloc::System;
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::task::{self, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use cl_core::{Buffer, Code, Error, Event, Queue};
use cl_support::*;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use workspace_tests::faults::{self, Action, DEVICE_LOST, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Setup};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const MIB: usize = 1 << 20;

fn main() -> ExitCode {
    let faulty = || Setup::pocl().faults().warm();
    harness::run(tests![isolated:
        a_queue_waits_for_another: faulty(),
        a_future_is_woken_at_the_end: faulty(),
        a_future_is_woken_by_a_failure: faulty(),
        a_dropped_future_is_no_longer_polled: faulty(),
        a_long_wait_sleeps: faulty().plan(Plan::default().disguise(Disguise::all().gpu())),
        slices_are_transferred_without_a_copy: faulty(),
        a_timeout_leaves_a_slice_alone: faulty(),
        a_failed_slice_transfer_is_an_error: faulty(),
        a_writes_copy_is_freed_when_its_end_is_seen: faulty(),
        a_large_write_sends_the_bytes_that_it_was_given: faulty(),
        pending_writes_share_one_thread: faulty(),
    ])
}

fn queue_and_buffer(len: usize) -> (Queue, Buffer<u8>) {
    let queue = queue();
    let buffer = Buffer::from_slice(queue.context(), &vec![0; len]).unwrap();
    (queue, buffer)
}

fn stall_next_command() {
    faults::arm([Fault::nth(1, Action::Stall)]);
}

fn watcher_threads() -> usize {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    names.filter(|name| name == "cl-watcher\n").count()
}

fn bytes_kept(region: &Region<System>) -> isize {
    region.change().bytes_allocated as isize - region.change().bytes_deallocated as isize
}

fn a_queue_waits_for_another() {
    let (first, buffer) = queue_and_buffer(4);
    let second = Queue::new(first.context()).unwrap();
    stall_next_command();
    let written = first.write(&buffer, 0, &[1, 2, 3, 4]).unwrap();
    assert_eq!(second.read(&buffer, .., LONG).unwrap(), [0; 4]);
    let flushes = faults::stats().calls_of("clFlush");
    second.wait_for(&[&written]).unwrap();
    assert_eq!(faults::stats().calls_of("clFlush"), flushes + 1);
    assert!(matches!(second.finish(SHORT), Err(Error::Timeout { .. })));
    faults::release();
    assert_eq!(second.read(&buffer, .., LONG).unwrap(), [1, 2, 3, 4]);
    assert!(matches!(queue().wait_for(&[&written]), Err(Error::Invalid(_))));
}

/// A task of an executor, which hears of its wake-ups through a channel.
struct Task(mpsc::Sender<()>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

fn poll(event: &mut Event) -> (Poll<cl_core::Result<()>>, mpsc::Receiver<()>) {
    let (sender, wakes) = mpsc::channel();
    let waker = Waker::from(Arc::new(Task(sender)));
    (Pin::new(event).poll(&mut task::Context::from_waker(&waker)), wakes)
}

fn a_future_is_woken_at_the_end() {
    let (queue, buffer) = queue_and_buffer(4);
    stall_next_command();
    let (first, second) = (queue.fill(&buffer, .., 1).unwrap(), queue.marker().unwrap());
    let mut events = [first.clone(), first, second];
    let polled = events.each_mut().map(poll);
    assert!(polled.iter().all(|(result, wakes)| result.is_pending() && wakes.try_recv().is_err()));
    faults::release();
    for (event, (_, wakes)) in events.iter_mut().zip(polled) {
        wakes.recv_timeout(LONG).unwrap();
        assert_eq!(poll(event).0, Poll::Ready(Ok(())));
    }
    assert!(harness::eventually(|| watcher_threads() == 0));
}

fn a_future_is_woken_by_a_failure() {
    let queue = queue();
    stall_next_command();
    let mut event = queue.marker().unwrap();
    let (_, wakes) = poll(&mut event);
    // From zero, because further polls of an event do not count as calls.
    faults::arm([Fault::from_nth(0, Action::Fail(DEVICE_LOST))]);
    wakes.recv_timeout(LONG).unwrap();
    assert_eq!(poll(&mut event).0.map_err(|e| e.code()), Poll::Ready(Err(Some(Code(DEVICE_LOST)))));
    faults::disarm();
}

fn a_dropped_future_is_no_longer_polled() {
    let queue = queue();
    stall_next_command();
    let mut event = queue.marker().unwrap();
    assert!(poll(&mut event).0.is_pending() && harness::eventually(|| watcher_threads() == 1));
    drop(event);
    assert!(harness::eventually(|| watcher_threads() == 0));
    faults::release();
}

fn a_long_wait_sleeps() {
    let queue = queue();
    stall_next_command();
    let deadline = Instant::now() + Duration::from_secs(1);
    assert!(matches!(queue.finish(deadline), Err(Error::Timeout { .. })));
    assert!(Instant::now() >= deadline);
    // The pauses allow 650 polls, and the first half millisecond 5,000 at 100 ns each. A slow
    // machine only makes it fewer.
    assert!(faults::disarm().calls_of("clGetEventInfo") < 6000);
}

fn slices_are_transferred_without_a_copy() {
    let (queue, buffer) = queue_and_buffer(MIB + 2);
    let (data, mut target) = (vec![7; MIB], vec![9; MIB + 1]);
    let region = Region::new(ALLOCATOR);
    queue.write_from(&buffer, 2, &data, LONG).unwrap();
    queue.read_into(&buffer, 1, &mut target, LONG).unwrap();
    assert!(region.change().bytes_allocated < MIB / 10);
    assert!(target[0] == 0 && target[1..] == data);
    queue.read_into(&buffer, MIB + 2, &mut [], LONG).unwrap();
    assert!(matches!(queue.write_from(&buffer, 3, &data, LONG), Err(Error::Invalid(_))));
    assert!(matches!(queue.read_into(&buffer, 2, &mut target, LONG), Err(Error::Invalid(_))));
}

fn a_timeout_leaves_a_slice_alone() {
    let ((queue, buffer), mut target) = (queue_and_buffer(4), [9; 4]);
    stall_next_command();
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
    let ((queue, buffer), data) = (queue_and_buffer(MIB), vec![7; MIB]);
    let region = Region::new(ALLOCATOR);
    for waits_for_a_later_command in [false, true] {
        stall_next_command();
        let written = queue.write(&buffer, 0, &data).unwrap();
        assert!(!written.is_complete().unwrap() && bytes_kept(&region) >= MIB as isize);
        faults::release();
        let awaited = if waits_for_a_later_command { queue.marker().unwrap() } else { written };
        awaited.wait(LONG).unwrap();
        assert!(bytes_kept(&region) < MIB as isize / 10);
    }
}

fn a_large_write_sends_the_bytes_that_it_was_given() {
    // Large enough for huge pages, and no multiple of one.
    let original: Vec<_> = (0..=250).cycle().take(33 * MIB + 5).collect();
    let ((queue, buffer), mut data) = (queue_and_buffer(original.len()), original.clone());
    stall_next_command();
    queue.write(&buffer, 0, &data).unwrap();
    data.fill(0);
    faults::release();
    assert!(queue.read(&buffer, .., LONG).unwrap() == original);
}

fn pending_writes_share_one_thread() {
    let ((queue, buffer), data) = (queue_and_buffer(MIB), vec![7; MIB]);
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let region = Region::new(ALLOCATOR);
    stall_next_command();
    for _ in 0..50 {
        queue.write(&buffer, 0, &data).unwrap();
    }
    let before = threads();
    drop((queue, buffer));
    assert_eq!(threads(), before + 1);
    assert!(bytes_kept(&region) >= 50 * MIB as isize);
    faults::release();
    faults::assert_no_leak();
    assert!(harness::eventually(|| bytes_kept(&region) < MIB as isize));
}
