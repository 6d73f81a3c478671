//! Search launches, two in flight, and the CPU's check of each.

use std::time::Duration;

use cl_core::{Buffer, Event, PinnedBuffer, Queue};

use super::dag::Dag;
use super::kernels::{Kernels, Launch};
use super::launch_size::LaunchSize;
use super::results::{self, BLANK, CAPACITY, Results, Words};
use crate::search::host::Hashers;
use crate::search::job::JobHandle;
use crate::search::ledger::Span;
use crate::target::head;
use crate::{DeviceError, Goal, LightCache, Nonces, Seal, Search, Target};

pub(super) struct Pipeline {
    /// Two queues, so that a launch takes over compute units as the last one drains.
    queues: [SearchQueue; 2],
    size: LaunchSize,
}

struct SearchQueue {
    queue: Queue,
    on_device: Buffer<Words>,
    on_host: PinnedBuffer<Words>,
    pending: Option<PendingLaunch>,
}

struct PendingLaunch {
    span: Span,
    probe: u32,
    launch: Launch,
    download: Event,
}

/// A launch and what it reports, not yet checked.
struct FinishedLaunch {
    span: Span,
    probe: u32,
    took: Duration,
    results: Results,
}

impl Pipeline {
    pub(super) fn new(kernels: &Kernels) -> Result<Self, DeviceError> {
        Ok(Self {
            queues: [SearchQueue::new(kernels)?, SearchQueue::new(kernels)?],
            size: LaunchSize::new(kernels),
        })
    }

    /// Searches until the job ends, and leaves nothing in flight unless it fails.
    pub(super) fn search(
        &mut self,
        kernels: &mut Kernels,
        dag: &Dag,
        search: &Search,
        job: &JobHandle,
        hashers: &Hashers,
    ) -> Result<(), DeviceError> {
        // The nonces whose hits are likely to fit in the result buffer.
        let mut most_nonces = u64::MAX;
        for turn in [0, 1].into_iter().cycle() {
            let finished = self.queues[turn].collect(kernels.timeout)?;
            if let Some(FinishedLaunch { span, took, results, .. }) = &finished {
                let count = span.end - span.start;
                self.size.observe(count as u32, *took);
                if let Results::Overflow(hits) = results {
                    most_nonces = count * u64::from(CAPACITY / 2) / u64::from(*hits);
                    job.give_back(span);
                }
            }
            // The device gets its next launch before the CPU looks at the last.
            if let Some(span) = job.take(most_nonces.min(self.size.items().into())) {
                self.queues[turn].launch(kernels, dag, search, span)?;
            }
            if let Some(finished) = finished.filter(|_| job.is_active()) {
                let hash = |nonces: &[u64]| hashers.hash(job.cache(), &search.header, nonces);
                if let Some(solutions) = finished.verify(search, hash)? {
                    job.finish(finished.span, solutions);
                }
            } else if self.queues.iter().all(|queue| queue.pending.is_none()) {
                if !job.is_active() {
                    break;
                }
                job.wait_for_work();
            }
        }
        Ok(())
    }

    /// Checks one small launch, in which about half the nonces are hits.
    pub(super) fn self_test(
        &mut self,
        kernels: &mut Kernels,
        dag: &Dag,
        cache: &LightCache,
    ) -> Result<(), DeviceError> {
        let (header, nonces) = ([2; 32], Nonces { start: u64::MAX - 3, count: 8 });
        let target = Target::from_be_bytes([0x7f; 32]);
        let search = Search { header, target, nonces, goal: Goal::All };
        let hash = |nonces: &[u64]| cache.hash_many(&header, nonces);
        let mut expected = hash(&Vec::from_iter((0..nonces.count).map(|n| nonces.at(n))));
        expected.retain(|seal| target.is_met_by(&seal.hash));

        self.queues[0].launch(kernels, dag, &search, 0..nonces.count)?;
        match self.queues[0].collect(kernels.timeout)? {
            Some(finished) if finished.verify(&search, hash)? == Some(expected) => Ok(()),
            _ => Err(DeviceError::WrongResult("its self-test")),
        }
    }
}

impl SearchQueue {
    fn new(kernels: &Kernels) -> Result<Self, DeviceError> {
        let queue = Queue::with_profiling(kernels.context())?;
        let on_device = Buffer::new(kernels.context(), 1)?;
        Ok(Self { on_host: PinnedBuffer::new(&queue, 1)?, on_device, queue, pending: None })
    }

    fn launch(
        &mut self,
        kernels: &mut Kernels,
        dag: &Dag,
        search: &Search,
        span: Span,
    ) -> Result<(), DeviceError> {
        let Self { queue, on_device, on_host, pending } = self;
        let probe = fastrand::u64(..span.end - span.start) as u32;
        on_host.as_mut_slice()?[0] = BLANK;
        queue.upload(on_host, .., on_device, 0)?;
        let launch = kernels.search(queue, dag.rows(), search, &span, probe, on_device)?;
        let download = queue.download(on_host, .., on_device, 0)?;
        queue.flush()?;
        *pending = Some(PendingLaunch { span, probe, launch, download });
        Ok(())
    }

    fn collect(&mut self, timeout: Duration) -> Result<Option<FinishedLaunch>, DeviceError> {
        let Some(PendingLaunch { span, probe, launch, download }) = self.pending.take() else {
            return Ok(None);
        };
        download.wait(timeout)?;
        let took = launch.wait()?;
        let results = results::parse(&self.on_host.as_slice()?[0], (span.end - span.start) as u32)?;
        Ok(Some(FinishedLaunch { span, probe, took, results }))
    }
}

impl FinishedLaunch {
    /// The solutions among the hits, or `None` after an overflow.
    ///
    /// Checking hits shows that a solution is right. The probe, a random nonce that is checked
    /// whether it hits or not, exposes a device that would miss solutions and report nothing.
    fn verify(
        &self,
        search: &Search,
        hash: impl Fn(&[u64]) -> Vec<Seal>,
    ) -> Result<Option<Vec<Seal>>, DeviceError> {
        let Results::Listed { hits, probe_head } = &self.results else { return Ok(None) };
        let nonce = |offset: &u32| search.nonces.at(self.span.start + u64::from(*offset));
        let target_head = head(&search.target.to_be_bytes());

        let probe_hits = *probe_head <= target_head;
        if head(&hash(&[nonce(&self.probe)])[0].hash) != *probe_head
            || hits.contains(&self.probe) != probe_hits
        {
            return Err(DeviceError::WrongResult("a hash"));
        }

        let mut solutions = Vec::new();
        let batch = if search.goal == Goal::First { 1 } else { CAPACITY as usize };
        for offsets in hits.chunks(batch) {
            let seals = hash(&Vec::from_iter(offsets.iter().map(nonce)));
            if seals.iter().any(|seal| head(&seal.hash) > target_head) {
                return Err(DeviceError::WrongResult("a hit"));
            }
            // A hit that ties with the target for 64 bits may yet miss it, through no fault.
            solutions.extend(seals.into_iter().filter(|seal| search.target.is_met_by(&seal.hash)));
            if search.goal == Goal::First && !solutions.is_empty() {
                break;
            }
        }
        Ok(Some(solutions))
    }
}
