//! Verifying many headers, of any epochs, on all cores.

mod caches;
mod verdict;

use std::num::NonZeroUsize;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::caches::{Caches, LazyCache};
pub use self::verdict::Verdict;
use self::verdict::{Claim, claim_of};
use crate::light::NONCES_IN_STEP;
use crate::{Chain, Epoch, Error, Header, Rejection};

const MOST_CACHES_BY_DEFAULT: usize = 8;
/// Hashing an epoch's headers takes about four times as long as building its cache on one thread,
/// so one cache in the making keeps this many threads supplied.
const THREADS_PER_CACHE_AHEAD: usize = 4;

/// The options of a [`Verifier`].
#[derive(Clone, Debug)]
#[must_use]
pub struct VerifierBuilder {
    chain: Chain,
    threads: Option<NonZeroUsize>,
    max_caches: Option<NonZeroUsize>,
}

impl VerifierBuilder {
    /// How many threads hash and build caches. The default is one for each core.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The most light caches in memory, those being built included. Each has 16 MiB, plus 128 KiB
    /// an epoch. The default is two more than the threads, and at most eight.
    pub fn max_caches(mut self, count: NonZeroUsize) -> Self {
        self.max_caches = Some(count);
        self
    }

    /// Starts the threads. No cache is built until a header needs it.
    pub fn build(self) -> Result<Verifier, Error> {
        let pool = ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, NonZeroUsize::get));
        let pool = pool.build().map_err(|error| Error::Thread(std::io::Error::other(error)))?;
        let default_limit = (pool.current_num_threads() + 2).min(MOST_CACHES_BY_DEFAULT);
        let caches = Caches::new(self.max_caches.map_or(default_limit, NonZeroUsize::get));
        Ok(Verifier { chain: self.chain, pool, caches, latest_block: None })
    }
}

/// Checks the proofs of work of many headers, and keeps a bounded number of light caches between
/// calls. While the headers follow one another along the chain, it builds the next epoch's cache
/// ahead.
///
/// It takes each header's difficulty as stated, and checks no other rule of consensus.
#[derive(Debug)]
pub struct Verifier {
    chain: Chain,
    pool: ThreadPool,
    caches: Caches,
    /// The number of the last header of the latest call.
    latest_block: Option<u64>,
}

impl Verifier {
    /// The default options for `chain`, to be changed.
    pub fn builder(chain: Chain) -> VerifierBuilder {
        VerifierBuilder { chain, threads: None, max_caches: None }
    }

    /// Gives a verdict for each header, in the same order. The headers may be in any order, and
    /// each cache is built at most once for them. A call reaches full speed from about a thousand
    /// headers a thread.
    ///
    /// A proof that misses its target is rejected without a cache. One whose mix digest is wrong is
    /// also tried on the other chain. The only error is [`Error::OutOfMemory`].
    pub fn verify(&mut self, headers: &[Header]) -> Result<Vec<Verdict>, Error> {
        let (chain, mut verdicts) = (self.chain, vec![Verdict::Valid; headers.len()]);
        let claims: Vec<Claim> = self.pool.install(|| {
            let numbered = headers.par_iter().zip(&mut verdicts).enumerate();
            let screen = |(index, (header, verdict)): (_, (_, &mut Verdict))| {
                claim_of(index, header, chain).map_err(|early| *verdict = early).ok()
            };
            numbered.filter_map(screen).collect()
        });
        let ahead = self.epochs_ahead(&claims);
        let wrong = self.wrong_claims(chain, claims.iter().collect(), &ahead)?;

        let mut retried = Vec::new();
        for claim in wrong {
            if Chain::differ_at(claim.block) {
                verdicts[claim.index] = Verdict::OtherChain(chain.other());
                retried.push(claim);
            } else {
                verdicts[claim.index] = Verdict::Invalid(Rejection::WrongMixDigest);
            }
        }
        for claim in self.wrong_claims(chain.other(), retried, &[])? {
            verdicts[claim.index] = Verdict::Invalid(Rejection::WrongMixDigest);
        }
        Ok(verdicts)
    }

    /// The epochs whose caches are in memory, or are being built ahead.
    pub fn cached_epochs(&self) -> Vec<Epoch> {
        self.caches.epochs().collect()
    }

    /// The epochs after that of the last claim, if it directly follows the claim before it.
    fn epochs_ahead(&mut self, claims: &[Claim]) -> Vec<Epoch> {
        let mut follows = false;
        for claim in &claims[claims.len().saturating_sub(2)..] {
            follows = self.latest_block.replace(claim.block) == Some(claim.block - 1);
        }
        let Some(mut block) = self.latest_block.filter(|_| follows) else { return Vec::new() };
        // One thread and one cache are left for the headers at hand.
        let spare_threads = self.pool.current_num_threads() - 1;
        let count = spare_threads.div_ceil(THREADS_PER_CACHE_AHEAD).min(self.caches.limit() - 1);
        let next_epoch = |_| {
            block = self.chain.epoch_blocks(block).end;
            Epoch::of_block(self.chain, block).ok()
        };
        (0..count).map_while(next_epoch).collect()
    }

    /// The claims whose mix digest is wrong on `chain`. Meanwhile it starts the caches `ahead`.
    fn wrong_claims<'a>(
        &mut self,
        chain: Chain,
        mut claims: Vec<&'a Claim>,
        ahead: &[Epoch],
    ) -> Result<Vec<&'a Claim>, Error> {
        claims.sort_by_key(|claim| claim.block);
        let same_epoch = |a: &&Claim, b: &&Claim| chain.epoch_blocks(a.block).contains(&b.block);
        let groups: Vec<&[&Claim]> = claims.chunk_by(same_epoch).collect();

        let mut wrong = Vec::new();
        let mut rounds = groups.chunks(self.caches.limit()).peekable();
        while let Some(groups) = rounds.next() {
            let epoch_of = |group: &&[&Claim]| Epoch::of_block(chain, group[0].block);
            let mut epochs = groups.iter().map(epoch_of).collect::<Result<Vec<_>, _>>()?;
            if rounds.peek().is_none() {
                let new: Vec<_> = ahead.iter().filter(|epoch| !epochs.contains(epoch)).collect();
                epochs.extend(new);
                epochs.truncate(self.caches.limit());
            }
            let caches = self.caches.want(&epochs);
            for cache in &caches[groups.len()..] {
                cache.build_on(&self.pool);
            }
            let found: Result<Vec<_>, _> = self.pool.install(|| {
                let pairs = groups.par_iter().zip(&caches).with_max_len(1);
                pairs.map(|(group, cache)| wrong_in_epoch(cache, group)).collect()
            });
            wrong.extend(found?.into_iter().flatten());
        }
        Ok(wrong)
    }
}

fn wrong_in_epoch<'a>(cache: &LazyCache, claims: &[&'a Claim]) -> Result<Vec<&'a Claim>, Error> {
    let cache = cache.get()?;
    let wrong_in_step = |claims: &[&'a Claim]| {
        let inputs: Vec<_> = claims.iter().map(|claim| (claim.seal_hash, claim.nonce)).collect();
        let pairs = claims.iter().zip(cache.hash_in_step(&inputs));
        let wrong = pairs.filter(|(claim, seal)| claim.mix_digest != seal.mix_digest);
        wrong.map(|(claim, _)| *claim).collect::<Vec<_>>()
    };
    // Single tasks, so that a thread which was building a cache finds some left to take.
    Ok(claims.par_chunks(NONCES_IN_STEP).with_max_len(1).flat_map_iter(wrong_in_step).collect())
}
