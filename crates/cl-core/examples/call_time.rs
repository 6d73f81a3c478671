//! Times launches, reads and writes beside the blocking calls of opencl3: `call_time [DEVICES]`.
//!
//! Both use the same queue, kernel, buffer and host memory, and take turns.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::error::Error;
use std::time::{Duration, Instant};

use cl_core::{Buffer, Context, Device, Program, Queue, Selection};
use opencl3::command_queue::CommandQueue;
use opencl3::types::CL_BLOCKING;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const SOURCE: &str = "kernel void churn(global uint *x, uint steps) {
    uint value = x[get_global_id(0)];
    for (uint step = 0; step < steps; step++) value = value * value + step;
    x[get_global_id(0)] = value; }";
const ITEMS: usize = 256;
const DEADLINE: Duration = Duration::from_secs(60);
/// A turn is as many calls as fill this time, and at least one.
const TURN: Duration = Duration::from_millis(3);
/// A row takes turns for this long, and at least `LEAST_TURNS` for each side.
const ROW: Duration = Duration::from_millis(400);
const LEAST_TURNS: usize = 3;

fn main() -> Result {
    let selection: Selection = std::env::args().nth(1).as_deref().unwrap_or("0").parse()?;
    for device in selection.resolve()? {
        println!("{device}, driver {}", device.driver_version);
        println!("{:<28} {:>10} {:>10} {:>6}", "median of turns", "cl-core", "opencl3", "ratio");
        let queues = Queues::new(&device)?;
        queues.time_launches()?;
        for (name, bytes) in [("64 B", 64), ("1 MiB", 1 << 20), ("1 GiB", 1 << 30)] {
            queues.time_transfers(name, bytes)?;
        }
    }
    Ok(())
}

struct Queues {
    ours: Queue,
    theirs: CommandQueue,
}

impl Queues {
    fn new(device: &Device) -> Result<Self> {
        let ours = Queue::new(&Context::new(device)?)?;
        Ok(Self { theirs: CommandQueue::new(ours.to_raw()?, 3), ours })
    }

    fn time_launches(&self) -> Result {
        let context = self.ours.context();
        let mut kernel = Program::from_source(context, SOURCE, "")?.kernel("churn")?;
        let their_kernel = opencl3::kernel::Kernel::new(kernel.to_raw()?);
        let buffer = Buffer::<u32>::new(context, ITEMS)?;
        let (memory, null) = (buffer.as_raw()?, std::ptr::null());
        let mut ours = |steps: u32| -> Result {
            // SAFETY: one work-item for each element.
            Ok(unsafe { self.ours.launch(&mut kernel, ITEMS, &[&buffer, &steps]) }?
                .wait(DEADLINE)?)
        };
        let theirs = |steps: u32| -> Result {
            // SAFETY: the same launch.
            unsafe {
                their_kernel.set_arg(0, &memory)?;
                their_kernel.set_arg(1, &steps)?;
                let kernel = their_kernel.get();
                Ok(self
                    .theirs
                    .enqueue_nd_range_kernel(kernel, 1, null, &ITEMS, null, &[])?
                    .wait()?)
            }
        };
        compare("launch and wait", || ours(0), || theirs(0))?;

        const TRIAL_STEPS: u32 = 100_000;
        let trial = mean_time(&mut || ours(TRIAL_STEPS))?;
        let steps_for =
            |time: Duration| (time.div_duration_f64(trial) * f64::from(TRIAL_STEPS)) as u32;
        for time in [200, 700, 5000].map(Duration::from_micros) {
            let steps = steps_for(time);
            compare(&format!("a kernel of about {time:?}"), || ours(steps), || theirs(steps))?;
        }
        let steps = steps_for(Duration::from_millis(500));
        if let (Some(ours), Some(theirs)) =
            (busy_share(|| ours(steps)), busy_share(|| theirs(steps)))
        {
            println!("{:<28} {ours:>9.1}% {theirs:>9.1}%", "its core, over about 0.5 s");
        }
        Ok(())
    }

    fn time_transfers(&self, size: &str, bytes: usize) -> Result {
        let buffer = Buffer::<u8>::new(self.ours.context(), bytes)?;
        let mut memory = opencl3::memory::Buffer::<u8>::new(buffer.to_raw()?);
        let (queue, host) = (&self.ours, RefCell::new(vec![1; bytes]));

        let mut their_write = || -> Result {
            // SAFETY: the call blocks.
            unsafe {
                self.theirs.enqueue_write_buffer(&mut memory, CL_BLOCKING, 0, &host.borrow(), &[])
            }?;
            Ok(())
        };
        let write_from = || Ok(queue.write_from(&buffer, 0, &host.borrow(), DEADLINE)?);
        compare(&format!("write_from, {size}"), write_from, &mut their_write)?;
        let write = || Ok(queue.write(&buffer, 0, &host.borrow())?.wait(DEADLINE)?);
        compare(&format!("write and wait, {size}"), write, &mut their_write)?;

        let their_read = |target: &mut [u8]| -> Result {
            // SAFETY: the call blocks.
            unsafe { self.theirs.enqueue_read_buffer(&memory, CL_BLOCKING, 0, target, &[]) }?;
            Ok(())
        };
        let read_into = || Ok(queue.read_into(&buffer, 0, &mut host.borrow_mut(), DEADLINE)?);
        compare(&format!("read_into, {size}"), read_into, || their_read(&mut host.borrow_mut()))?;
        let read = || Ok(queue.read(&buffer, .., DEADLINE).map(drop)?);
        compare(&format!("read to a new Vec, {size}"), read, || their_read(&mut vec![0; bytes]))
    }
}

fn compare(
    name: &str,
    mut ours: impl FnMut() -> Result,
    mut theirs: impl FnMut() -> Result,
) -> Result {
    ours()?;
    let (mut times, start) = ([Vec::new(), Vec::new()], Instant::now());
    while times[0].len() < LEAST_TURNS || start.elapsed() < ROW {
        times[0].push(mean_time(&mut ours)?);
        times[1].push(mean_time(&mut theirs)?);
    }
    let middle = times[0].len() / 2;
    let [ours, theirs] = times.map(|mut times| *times.select_nth_unstable(middle).1);
    println!("{name:<28} {ours:>10.1?} {theirs:>10.1?} {:>6.2}", ours.div_duration_f64(theirs));
    Ok(())
}

fn mean_time(call: &mut impl FnMut() -> Result) -> Result<Duration> {
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < TURN {
        call()?;
        calls += 1;
    }
    Ok(start.elapsed() / calls)
}

/// The percentage of a call for which this thread runs. Only Linux tells.
fn busy_share(call: impl FnOnce() -> Result) -> Option<f64> {
    let nanoseconds_run = || -> Option<f64> {
        // The figure is brought up to date when the thread sleeps.
        std::thread::sleep(Duration::from_micros(1));
        std::fs::read_to_string("/proc/thread-self/schedstat").ok()?.split(' ').next()?.parse().ok()
    };
    let (before, start) = (nanoseconds_run()?, Instant::now());
    call().ok()?;
    Some(100.0 * (nanoseconds_run()? - before) / start.elapsed().as_nanos() as f64)
}
