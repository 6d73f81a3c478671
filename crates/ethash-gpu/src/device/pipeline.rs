//! Search launches, two in flight, and the CPU's check of each.

use std::time::Duration;

use cl_core::{Buffer, Event, PinnedBuffer, Queue};

use super::dataset::Dataset;
use super::kernels::{Kernels, Launch};
use super::pace::Pace;
use super::results::{self, BLANK, CAPACITY, Results, Words};
use crate::search::{Hashers, Shift, Span};
use crate::target::head;
use crate::{DeviceError, Goal, LightCache, Nonces, Seal, Search, Target};

pub(super) struct Pipeline {
    /// Each has its own queue, so that a launch takes over compute units as the last one drains.
    slots: [Slot; 2],
    pace: Pace,
}

struct Slot {
    queue: Queue,
    on_device: Buffer<Words>,
    on_host: PinnedBuffer<Words>,
    flight: Option<Flight>,
}

struct Flight {
    span: Span,
    probe: u32,
    launch: Launch,
    download: Event,
}

/// What a launch claims.
struct Landing {
    span: Span,
    probe: u32,
    took: Duration,
    results: Results,
}

impl Pipeline {
    pub(super) fn new(kernels: &Kernels) -> Result<Self, DeviceError> {
        Ok(Self { slots: [Slot::new(kernels)?, Slot::new(kernels)?], pace: Pace::new(kernels) })
    }

    /// Searches until the shift ends, and leaves nothing in flight unless it fails.
    pub(super) fn search(
        &mut self,
        kernels: &mut Kernels,
        dataset: &Dataset,
        search: &Search,
        shift: &Shift,
        hashers: &Hashers,
    ) -> Result<(), DeviceError> {
        // The nonces whose hits are likely to fit in the result buffer.
        let mut roomy = u64::MAX;
        for turn in [0, 1].into_iter().cycle() {
            let landing = self.slots[turn].land(kernels.timeout)?;
            if let Some(Landing { span, took, results, .. }) = &landing {
                let count = span.end - span.start;
                self.pace.observe(count as u32, *took);
                if let Results::Overflow(hits) = results {
                    roomy = count * u64::from(CAPACITY / 2) / u64::from(*hits);
                    shift.give_back(span);
                }
            }
            // The device gets its next launch before the CPU looks at the last.
            if let Some(span) = shift.take(roomy.min(self.pace.size().into())) {
                self.slots[turn].send(kernels, dataset, search, span)?;
            }
            if let Some(landing) = landing.filter(|_| shift.is_on()) {
                let hash = |nonces: &[u64]| hashers.hash(&shift.job.cache, &search.header, nonces);
                if let Some(solutions) = landing.verify(search, hash)? {
                    shift.finish(landing.span, solutions);
                }
            } else if self.slots.iter().all(|slot| slot.flight.is_none()) && !shift.idle() {
                break;
            }
        }
        Ok(())
    }

    /// Checks one small launch, in which about half the nonces are hits.
    pub(super) fn probe(
        &mut self,
        kernels: &mut Kernels,
        dataset: &Dataset,
        cache: &LightCache,
    ) -> Result<(), DeviceError> {
        let (header, nonces) = ([2; 32], Nonces { start: u64::MAX - 3, count: 8 });
        let target = Target::from_be_bytes([0x7f; 32]);
        let search = Search { header, target, nonces, goal: Goal::All };
        let hash = |nonces: &[u64]| cache.hash_many(&header, nonces);
        let mut expected = hash(&Vec::from_iter((0..nonces.count).map(|n| nonces.at(n))));
        expected.retain(|seal| target.is_met_by(&seal.hash));

        self.slots[0].send(kernels, dataset, &search, 0..nonces.count)?;
        match self.slots[0].land(kernels.timeout)? {
            Some(landing) if landing.verify(&search, hash)? == Some(expected) => Ok(()),
            _ => Err(DeviceError::WrongResult("its self-test")),
        }
    }
}

impl Slot {
    fn new(kernels: &Kernels) -> Result<Self, DeviceError> {
        let queue = Queue::with_profiling(kernels.context())?;
        let on_device = Buffer::new(kernels.context(), 1)?;
        Ok(Self { on_host: PinnedBuffer::new(&queue, 1)?, on_device, queue, flight: None })
    }

    fn send(
        &mut self,
        kernels: &mut Kernels,
        dataset: &Dataset,
        search: &Search,
        span: Span,
    ) -> Result<(), DeviceError> {
        let Self { queue, on_device, on_host, flight } = self;
        let probe = fastrand::u64(..span.end - span.start) as u32;
        on_host.as_mut_slice()?[0] = BLANK;
        queue.upload(on_host, .., on_device, 0)?;
        let launch = kernels.search(queue, dataset.rows(), search, &span, probe, on_device)?;
        let download = queue.download(on_host, .., on_device, 0)?;
        queue.flush()?;
        *flight = Some(Flight { span, probe, launch, download });
        Ok(())
    }

    fn land(&mut self, timeout: Duration) -> Result<Option<Landing>, DeviceError> {
        let Some(Flight { span, probe, launch, download }) = self.flight.take() else {
            return Ok(None);
        };
        download.wait(timeout)?;
        let took = launch.wait()?;
        let results = results::parse(&self.on_host.as_slice()?[0], (span.end - span.start) as u32)?;
        Ok(Some(Landing { span, probe, took, results }))
    }
}

impl Landing {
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
