//! Safe launches of the three kernels.
#![allow(unsafe_code)]

use std::ops::Range;
use std::time::{Duration, Instant};

use cl_core::{Buffer, Context, Event, Grid, Kernel, KernelArg, Program, Queue};

use super::results;
use crate::search::ledger::Span;
use crate::target::head;
use crate::words::Item;
use crate::{DeviceError, Search};

// These three are as in `common.cl`.
const TEAM: usize = 8;
const MAX_GROUP: usize = 64;
pub(super) const MAX_PARTS: u32 = 8;

/// Room for a DAG: row `r` is row `r / parts` of part `r % parts`.
pub(super) struct Rows {
    /// A power of two of them, at most `MAX_PARTS`.
    parts: Vec<Buffer<Item>>,
    count: u32,
}

impl Rows {
    /// `count` is from 1 to 2^31 - 1.
    pub(super) fn new(context: &Context, count: u32, parts: u32) -> cl_core::Result<Self> {
        assert!(parts.is_power_of_two() && parts <= MAX_PARTS && count > 0);
        let items = |part: u32| 2 * count.saturating_sub(part).div_ceil(parts) as usize;
        // SAFETY: `Dag` generates each part before it is read.
        let parts = (0..parts).map(|part| unsafe { Buffer::uninit(context, items(part)) });
        Ok(Self { parts: parts.collect::<Result<_, _>>()?, count })
    }

    pub(super) fn parts(&self) -> &[Buffer<Item>] {
        &self.parts
    }

    fn part_bits(&self) -> u32 {
        self.parts.len().ilog2()
    }
}

/// A kernel that has been enqueued.
pub(super) struct Launch {
    event: Event,
    enqueued: Instant,
    timeout: Duration,
}

impl Launch {
    /// Gives the time that the kernel took.
    pub(super) fn wait(&self) -> Result<Duration, DeviceError> {
        self.event.wait(self.timeout)?;
        // Some drivers keep no times. The host's overstates them, which only shortens launches.
        let measured = self.event.profile()?.duration();
        Ok(if measured.is_zero() { self.enqueued.elapsed() } else { measured })
    }
}

pub(super) struct Kernels {
    generate: Kernel,
    search: Kernel,
    read_rows: Kernel,
    /// For all but searches.
    pub(super) queue: Queue,
    pub(super) timeout: Duration,
    group: usize,
}

impl Kernels {
    /// `program` must be the one from `opencl_kernels::ethash`.
    pub(super) fn new(program: &Program, timeout: Duration) -> Result<Self, DeviceError> {
        let generate = program.kernel("generate")?;
        let search = program.kernel("search")?;
        let read_rows = program.kernel("read_rows")?;
        let limits = [&generate, &search, &read_rows].map(Kernel::max_work_group_size);
        let group = limits.into_iter().fold(MAX_GROUP, usize::min) / TEAM * TEAM;
        if group == 0 {
            return Err(DeviceError::WorkGroupTooSmall);
        }
        let queue = Queue::with_profiling(program.context())?;
        Ok(Self { generate, search, read_rows, queue, timeout, group })
    }

    pub(super) fn context(&self) -> &Context {
        self.queue.context()
    }

    pub(super) fn group(&self) -> usize {
        self.group
    }

    /// Fills a range of the items of one part.
    pub(super) fn generate(
        &mut self,
        cache: &Buffer<Item>,
        rows: &Rows,
        part: usize,
        items: Range<u32>,
    ) -> Result<Launch, DeviceError> {
        let (buffer, count) = (&rows.parts[part], items.len() as u32);
        assert!(items.end as usize <= buffer.len() && (1..1 << 31).contains(&cache.len()));
        let (cache_items, part, part_bits) = (cache.len() as u32, part as u32, rows.part_bits());
        let arguments: [&dyn KernelArg; 7] =
            [cache, &cache_items, buffer, &part, &part_bits, &items.start, &count];
        let grid = self.grid(count);
        // SAFETY: the arguments match. The kernel reads the cache modulo its length, and writes
        // only the items, which are within the part.
        let event = unsafe { self.queue.launch(&mut self.generate, grid, &arguments) }?;
        Ok(self.launched(event))
    }

    /// Searches a span of fewer than 2^32 nonces, and reports on the one at `probe` within it.
    pub(super) fn search(
        &mut self,
        queue: &Queue,
        rows: &Rows,
        search: &Search,
        span: &Span,
        probe: u32,
        results: &Buffer<results::Words>,
    ) -> Result<Launch, DeviceError> {
        assert!(!results.is_empty());
        let (start, count) = (search.nonces.at(span.start), (span.end - span.start) as u32);
        let (target, words) = (head(&search.target.to_be_bytes()), results::WORDS as u32);
        let rest: [&dyn KernelArg; 7] =
            [&search.header, &start, &count, &target, &probe, results, &words];
        let grid = self.grid(count);
        // SAFETY: the arguments match, and the kernel writes below `words`, the buffer's length.
        let event = unsafe { launch_on_rows(queue, &mut self.search, grid, rows, &rest) }?;
        Ok(self.launched(event))
    }

    /// Reads as many rows as `hashes` hashes do.
    pub(super) fn read_rows(&mut self, rows: &Rows, hashes: u32) -> Result<Launch, DeviceError> {
        let (salt, sink) = (fastrand::u32(..), Buffer::<u32>::new(self.context(), 1)?);
        let (grid, rest): (_, [&dyn KernelArg; 2]) = (self.grid(hashes), [&salt, &sink]);
        // SAFETY: the arguments match, and the kernel writes at most the sink's one word.
        let event = unsafe { launch_on_rows(&self.queue, &mut self.read_rows, grid, rows, &rest) }?;
        Ok(self.launched(event))
    }

    /// Whole teams, and no more work-items than the kernels' local arrays have room for.
    fn grid(&self, items: u32) -> Grid {
        Grid::new(items as usize).group(self.group)
    }

    fn launched(&self, event: Event) -> Launch {
        Launch { event, enqueued: Instant::now(), timeout: self.timeout }
    }
}

/// # Safety
/// The kernel's parameters must be `DATASET_PARAMETERS` and then `rest`, whose buffers it must
/// stay within. It may read any row below the count.
unsafe fn launch_on_rows(
    queue: &Queue,
    kernel: &mut Kernel,
    grid: Grid,
    rows: &Rows,
    rest: &[&dyn KernelArg],
) -> cl_core::Result<Event> {
    let parts = rows.parts.iter().cycle().take(MAX_PARTS as usize);
    let part_bits = rows.part_bits();
    let mut arguments: Vec<_> = parts.map(|part| part as &dyn KernelArg).collect();
    arguments.extend([&part_bits as &dyn KernelArg, &rows.count]);
    arguments.extend(rest);
    // SAFETY: the caller's contract, and `Rows::new` made room for every row.
    unsafe { queue.launch(kernel, grid, &arguments) }
}
