//! The host's share: hashing on all its threads, and searching from the light cache.

use std::num::NonZeroUsize;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::job::{JobHandle, Task};
use crate::light::NONCES_IN_STEP;
use crate::{Error, LightCache, Seal};

/// The nonces that a host thread takes at a time: 10 to 40 ms of work.
const NONCES_PER_THREAD: usize = NONCES_IN_STEP;

/// A pool of our own: a caller that waits on a thread of rayon's global pool could starve that.
#[derive(Debug)]
pub(crate) struct Hashers(ThreadPool);

// A task that panics leaves the pool usable, and the pool has no handlers that could keep state.
impl RefUnwindSafe for Hashers {}

impl Hashers {
    pub(super) fn new(threads: Option<NonZeroUsize>) -> Result<Self, Error> {
        let pool = ThreadPoolBuilder::new().num_threads(threads.map_or(0, NonZeroUsize::get));
        pool.build().map(Self).map_err(|error| Error::Thread(std::io::Error::other(error)))
    }

    pub(crate) fn hash(&self, cache: &LightCache, header: &[u8; 32], nonces: &[u64]) -> Vec<Seal> {
        let hash = |nonces| cache.hash_many(header, nonces);
        // The usual launch has a nonce or two to check, which must not queue behind a host search.
        if nonces.len() <= NONCES_IN_STEP {
            return hash(nonces);
        }
        self.0.install(|| nonces.par_chunks(NONCES_IN_STEP).flat_map_iter(hash).collect())
    }
}

pub(super) struct Host {
    pub(super) hashers: Arc<Hashers>,
    /// Search only once every device has failed. Beside a GPU, all cores add a ten-thousandth.
    pub(super) standby: bool,
}

impl Host {
    /// Works on one job until that no longer needs it.
    pub(super) fn work(&self, job: &JobHandle) {
        let Task::Search(search) = job.task() else { return };
        let most = (NONCES_PER_THREAD * self.hashers.0.current_num_threads()) as u64;
        while job.is_active() {
            let is_needed = !self.standby || job.others_have_left();
            if is_needed && let Some(span) = job.take(most) {
                let nonces: Vec<_> = span.clone().map(|offset| search.nonces.at(offset)).collect();
                let mut seals = self.hashers.hash(job.cache(), &search.header, &nonces);
                seals.retain(|seal| search.target.is_met_by(&seal.hash));
                job.finish(span, seals);
            } else {
                job.wait_for_work();
            }
        }
    }
}
