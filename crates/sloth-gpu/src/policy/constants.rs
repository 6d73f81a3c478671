//! Every figure that the policy is tuned by. Times are seconds. Measurements are from a Hopper card
//! beside 16 Xeon cores; `docs/performance.md` has what each rule is worth.

/// Pieces in a slot: 16 MiB, which takes 0.3 ms to transfer.
pub(crate) const LARGEST_SLOT: usize = 4096;
/// Starting and ending a launch takes a device's thread 0.1 ms, as long as copying this many pieces.
pub(super) const SMALLEST_LAUNCH: usize = 256;
/// Copying, transfers, polling and checking add a quarter to a kernel's latency: 6.3 ms over 5.2.
pub(super) const ROUND_TRIP: f64 = 1.25;
/// A kernel for small batches serves loads of up to this many times its width. At 3,400 pieces it
/// takes as long as the main one.
pub(super) const QUICK_KERNEL_WIDTHS: f64 = 1.5;
/// A launch of half the largest size or more waits only this fraction of the spacing of small ones.
/// From 20 layers, where larger launches begin to pay, that is the 1 ms between a stream's buffers.
pub(super) const BURST_DIVISOR: f64 = 16.0;
/// Staging, and the buffers of streams, each hold this many times a device's full load: the rest
/// is being filled or checked. Twice the load is no faster.
pub(super) const LOADS_IN_MEMORY: f64 = 1.5;

/// A step has the layers that a lone piece does in this time, up to a number. Other launches, a
/// cancellation and the display get their turn between steps.
pub(super) const STEP_SECONDS: f64 = 0.02;
pub(super) const MOST_STEP_LAYERS: f64 = 16.0;
/// A layer of all that is in flight takes at most this long, or two latencies. Display watchdogs
/// allow two seconds.
pub(super) const WATCHDOG_SECONDS: f64 = 0.2;
/// Running steps are polled this many times a latency, within two bounds. Twice as often gains 1%.
pub(super) const POLLS_A_LATENCY: f64 = 32.0;
pub(super) const SHORTEST_POLL: f64 = 30e-6;
pub(super) const LONGEST_POLL: f64 = 2e-3;
/// Backlogs shrink with time, so a decision to sleep is made again after this long.
pub(crate) const PLAN_SECONDS: f64 = 500e-6;
/// A driver's concurrency is judged from this many steps: two rounds of all queues.
pub(super) const OVERLAP_STEPS: usize = 16;

/// A device with under this fraction of the fastest worker's rate gains a call little and can delay
/// it much. It gets only what it would finish if it were so many times slower than expected.
pub(super) const MINOR_DIVISOR: f64 = 8.0;
pub(super) const MINOR_CAUTION: f64 = 4.0;
/// The part of a device's round trip that the host can fill without risk, since it starts late and
/// its speed varies. A lighter load makes a quick kernel quicker: 1,101 pieces gain 15%.
pub(super) const SAFE_HOST_TIME: f64 = 0.6;
/// Lateness that is put down to the host: two ticks of the coarsest timer, that of Windows.
pub(super) const LATE_GRACE: f64 = 0.032;
/// Pinning a slot takes 1 ms with huge pages, and up to this long without.
pub(super) const SLOWEST_PINNING: f64 = 0.02;
/// A step may take this many times its latency, on top of the timeout.
pub(super) const SLOWEST_STEP: f64 = 64.0;
/// Starting includes compiling, so it may take this many timeouts.
pub(super) const STARTING_TIMEOUTS: f64 = 12.0;

/// One thread in this many does not encode while a driver starts, which takes twice as long on a
/// shared core. Nor does it take a long task, during which a device could be waiting for a copy.
pub(super) const SPARE_THREAD_DIVISOR: usize = 8;
/// A thread's time for a layer of a piece, until tasks have been timed: a core with AVX-512.
pub(super) const FIRST_ENCODE_COST: f64 = 70e-6;
/// Layers of pieces in a task that copies or decodes: 0.1 ms of work for 3 µs under the lock.
/// Twice as many leave threads idle at 1,024 pieces, which costs 4%.
pub(crate) const LIGHT_TASK: usize = 64;
/// On the CPU, streams keep in flight so many seconds of work, or so many tasks for each thread,
/// which rides out a pause in reading or writing.
pub(super) const HOST_WINDOW_SECONDS: f64 = 0.05;
pub(super) const HOST_WINDOW_TASKS: usize = 4;
/// A stream's window holds this many buffers or more, so that one that is being read or written
/// keeps little from the workers.
pub(super) const BUFFERS_A_WINDOW: usize = 8;
