//! A bounded set of light caches, of which the least recently wanted goes first.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rayon::ThreadPool;

use crate::{Epoch, Error, LightCache};

/// A light cache that the first thread to need it builds.
#[derive(Debug)]
pub(super) struct LazyCache {
    epoch: Epoch,
    is_started: AtomicBool,
    /// `None` inside if the memory was refused.
    cache: OnceLock<Option<LightCache>>,
}

impl LazyCache {
    fn new(epoch: Epoch) -> Self {
        Self { epoch, is_started: AtomicBool::new(false), cache: OnceLock::new() }
    }

    /// Has `pool` build the cache, unless it is dropped first.
    pub(super) fn build_on(self: &Arc<Self>, pool: &ThreadPool) {
        // A second task would only block its thread until the first is done.
        if self.is_started.swap(true, Ordering::Relaxed) {
            return;
        }
        let weak = Arc::downgrade(self);
        pool.spawn(move || {
            if let Some(cache) = weak.upgrade() {
                // Whoever needs the cache meets the same error.
                let _ = cache.get();
            }
        });
    }

    /// Builds the cache, or waits for the thread that is building it.
    pub(super) fn get(&self) -> Result<&LightCache, Error> {
        let cache = self.cache.get_or_init(|| LightCache::new(self.epoch).ok());
        cache.as_ref().ok_or(Error::OutOfMemory { size: self.epoch.cache_size() })
    }
}

#[derive(Debug)]
pub(super) struct Caches {
    /// The most recently wanted is last.
    entries: VecDeque<Arc<LazyCache>>,
    limit: usize,
}

impl Caches {
    pub(super) fn new(limit: usize) -> Self {
        Self { entries: VecDeque::new(), limit }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    pub(super) fn epochs(&self) -> impl Iterator<Item = Epoch> {
        self.entries.iter().map(|entry| entry.epoch)
    }

    /// The caches of up to [`limit`](Self::limit) epochs, all of which are then in the set.
    pub(super) fn want(&mut self, epochs: &[Epoch]) -> Vec<Arc<LazyCache>> {
        // Memory that was refused before may be there now.
        self.entries.retain(|entry| !matches!(entry.cache.get(), Some(None)));
        let mut wanted = Vec::new();
        for &epoch in epochs {
            let position = self.entries.iter().position(|entry| entry.epoch == epoch);
            let known = position.and_then(|position| self.entries.remove(position));
            wanted.push(known.unwrap_or_else(|| Arc::new(LazyCache::new(epoch))));
        }
        self.entries.extend(wanted.iter().cloned());
        let excess = self.entries.len().saturating_sub(self.limit);
        for evicted in self.entries.drain(..excess) {
            // A thread is building it ahead, and its memory counts until that is done.
            if let Err(building) = Arc::try_unwrap(evicted) {
                building.cache.wait();
            }
        }
        wanted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_wanted_is_freed_and_the_others_are_not_built_again() {
        let [a, b, c] = [1, 2, 3].map(|seed| Epoch::custom([seed; 32], 64, 128).unwrap());
        let mut caches = Caches::new(2);
        let first: Vec<_> = caches.want(&[a, b]).iter().map(Arc::downgrade).collect();
        caches.want(&[c, a]);
        assert_eq!(Vec::from_iter(caches.epochs()), [c, a]);
        assert!(first[0].upgrade().is_some() && first[1].upgrade().is_none());
    }

    #[test]
    fn a_cache_is_built_ahead_without_being_asked_for() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let cache = &Caches::new(1).want(&[Epoch::custom([1; 32], 64, 128).unwrap()])[0];
        cache.build_on(&pool);
        // The one thread takes its tasks in order.
        pool.install(|| assert!(cache.cache.get().is_some()));
    }
}
