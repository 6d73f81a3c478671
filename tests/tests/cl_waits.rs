//! Waiting, between queues and in futures.

mod cl_support;

use std::pin::Pin;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::task::{self, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use cl_core::{Code, Error, Event, Queue};
use cl_support::*;
use workspace_tests::faults::{self, Action, DEVICE_LOST, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Setup};

fn main() -> ExitCode {
    let faulty = || Setup::pocl().faults().warm();
    harness::run(tests![isolated:
        a_queue_waits_for_another: faulty(),
        a_future_is_woken_at_the_end: faulty(),
        a_future_is_woken_by_a_failure: faulty(),
        a_future_is_woken_by_a_failed_part: faulty(),
        a_dropped_future_is_no_longer_polled: faulty(),
        a_long_wait_sleeps: faulty().plan(Plan::default().disguise(Disguise::all().gpu())),
    ])
}

fn stall_next_command() {
    faults::arm([Fault::nth(1, Action::Stall)]);
}

fn watcher_threads() -> usize {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    names.filter(|name| name == "cl-watcher\n").count()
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

fn a_future_is_woken_by_a_failed_part() {
    // A write of this size has three parts. The first is held back, and the last for longer.
    let (queue, buffer) = queue_and_buffer(1536 << 10);
    let actions = [Action::Stall, Action::FailLater(DEVICE_LOST), Action::Late(2 * LONG)];
    let strike = |(nth, action)| Fault::nth(nth, action).function("clEnqueueWriteBuffer");
    faults::arm((1..).zip(actions).map(strike));
    let mut event = queue.write(&buffer, 0, &vec![1; buffer.len()]).unwrap();
    let (result, wakes) = poll(&mut event);
    assert!(result.is_pending());
    faults::release();
    wakes.recv_timeout(LONG).unwrap();
    assert_eq!(poll(&mut event).0.map_err(|e| e.code()), Poll::Ready(Err(Some(Code(DEVICE_LOST)))));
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
