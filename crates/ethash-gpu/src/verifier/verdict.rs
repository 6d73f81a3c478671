//! What a header's proof of work is found to be.

use crate::light::claimed_hash;
use crate::{Chain, Header, Rejection, Target};

/// What a [`Verifier`](crate::Verifier) finds in a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The proof of work meets the header's own difficulty.
    Valid,
    /// Block 0, which has no proof of work.
    Genesis,
    /// A difficulty of 0 from [`Chain::merge_block`] on: the block has no proof of work.
    AfterMerge,
    /// The proof of work is invalid.
    Invalid(Rejection),
    /// The proof of work is invalid on the verifier's chain, but valid on this one.
    OtherChain(Chain),
    /// Invalid: a difficulty of 0 where the chain needs a proof of work.
    ZeroDifficulty,
    /// Not checked, because the block is past [`Chain::last_block`].
    PastLastBlock,
}

/// A proof whose hash meets its target, provided that its mix digest is right.
pub(super) struct Claim {
    /// Which header of the batch it is from.
    pub(super) index: usize,
    pub(super) block: u64,
    pub(super) seal_hash: [u8; 32],
    pub(super) nonce: u64,
    pub(super) mix_digest: [u8; 32],
}

/// Makes every check that needs no light cache. `Err` is a verdict that is already final.
pub(super) fn claim_of(index: usize, header: &Header, chain: Chain) -> Result<Claim, Verdict> {
    let &Header { number: block, nonce, mix_digest, .. } = header;
    if block == 0 {
        return Err(Verdict::Genesis);
    }
    let Ok(target) = Target::from_difficulty(header.difficulty) else {
        let is_merged = chain.merge_block().is_some_and(|merge| block >= merge);
        return Err(if is_merged { Verdict::AfterMerge } else { Verdict::ZeroDifficulty });
    };
    let seal_hash = header.seal_hash();
    if !target.is_met_by(&claimed_hash(&seal_hash, nonce, &mix_digest)) {
        return Err(Verdict::Invalid(Rejection::AboveTarget));
    }
    if block > chain.last_block() {
        return Err(Verdict::PastLastBlock);
    }
    Ok(Claim { index, block, seal_hash, nonce, mix_digest })
}
