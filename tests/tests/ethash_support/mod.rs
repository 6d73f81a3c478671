//! Small made-up epochs, and what the published crate `ethash` says that a search should find.

use ethash_gpu::{
    Epoch, Goal, LightCache, Nonces, Outcome, Seal, Search, Searcher, SearcherBuilder, Target,
};

/// An epoch's light cache, and the oracle's whole DAG.
pub(crate) struct Sample {
    pub(crate) cache: LightCache,
    dag: Vec<u8>,
}

impl Sample {
    pub(crate) fn new(seed: u8, cache_items: u64, rows: u64) -> Self {
        let epoch = Epoch::custom([seed; 32], cache_items * 64, rows * 128).unwrap();
        let mut cache = vec![0; epoch.cache_size() as usize];
        let mut dag = vec![0; epoch.dataset_size() as usize];
        ethash::make_cache(&mut cache, epoch.seed().into());
        ethash::make_dataset(&mut dag, &cache);
        Self { cache: LightCache::new(epoch).unwrap(), dag }
    }

    pub(crate) fn seal(&self, header: [u8; 32], nonce: u64) -> Seal {
        let (bytes, size) = (nonce.to_be_bytes().into(), self.dag.len());
        let (mix, hash) = ethash::hashimoto_full(header.into(), bytes, size, &self.dag);
        Seal { nonce, mix_digest: mix.0, hash: hash.0 }
    }

    pub(crate) fn solutions(&self, search: &Search) -> Vec<Seal> {
        let nonces = (0..search.nonces.count).map(|n| search.nonces.start.wrapping_add(n));
        let seals = nonces.map(|nonce| self.seal(search.header, nonce));
        let wanted = if search.goal == Goal::First { 1 } else { usize::MAX };
        seals.filter(|seal| seal.hash <= search.target.to_be_bytes()).take(wanted).collect()
    }

    pub(crate) fn outcome(&self, search: &Search) -> Outcome {
        let solutions = self.solutions(search);
        if solutions.is_empty() { Outcome::Exhausted } else { Outcome::Found(solutions) }
    }

    #[track_caller]
    pub(crate) fn check(&self, searcher: &mut Searcher, search: &Search) {
        assert_eq!(searcher.search(&self.cache, search).unwrap(), self.outcome(search));
    }
}

/// For every solution, on a made-up header.
pub(crate) fn search(difficulty: u64, start: u64, count: u64) -> Search {
    let target = Target::from_difficulty(difficulty).unwrap();
    Search { header: [0xe7; 32], target, nonces: Nonces { start, count }, goal: Goal::All }
}

/// On the sandbox's devices, without the host.
pub(crate) fn builder() -> SearcherBuilder {
    // A busy machine may take a long time to compile.
    let timeout = std::time::Duration::from_secs(300);
    Searcher::builder().devices(workspace_tests::harness::selection()).timeout(timeout)
}
