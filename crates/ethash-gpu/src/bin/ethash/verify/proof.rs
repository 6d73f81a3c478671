//! Verifying one proof of work that is given as options.

use std::fmt::{self, Display};

use anyhow::Result;
use cl_cli::Console;
use ethash_gpu::{Chain, Epoch, LightCache, Rejection, Seal, Target, U256};
use serde::Serialize;

use super::hints;
use crate::arguments::Verify;
use crate::output::{self, HexSeal, hex_nonce};

pub(super) struct Proof {
    block: u64,
    seal_hash: [u8; 32],
    nonce: u64,
    mix_digest: [u8; 32],
    target: Target,
}

#[derive(Serialize)]
struct Answer {
    valid: bool,
    reason: Option<String>,
    hint: Option<String>,
    /// What the seal hash and nonce really give, so that a mismatch can be seen.
    #[serde(flatten)]
    seal: HexSeal,
}

impl Proof {
    /// `None` if the command line names files in their place.
    pub(super) fn from_options(arguments: &Verify) -> Option<Self> {
        Some(Self {
            block: arguments.work.block?,
            seal_hash: arguments.work.header?,
            nonce: arguments.nonce?,
            mix_digest: arguments.mix_digest?,
            target: arguments.work.target()?,
        })
    }

    /// Prints the answer, and says whether the proof is valid.
    pub(super) fn verify(&self, chain: Chain, console: Console) -> Result<bool> {
        let cache = LightCache::new(Epoch::of_block(chain, self.block)?)?;
        let seal = cache.hash(&self.seal_hash, self.nonce);
        let (rejection, hint) = if seal.mix_digest != self.mix_digest {
            (Some(Rejection::WrongMixDigest), Some(self.wrong_digest_hint(&cache, chain)?))
        } else if !self.target.is_met_by(&seal.hash) {
            (Some(Rejection::AboveTarget), Some(above_target_hint(&seal)))
        } else {
            (None, None)
        };
        let reason = rejection.map(|rejection| rejection.to_string());
        let answer = Answer { valid: reason.is_none(), reason, hint, seal: seal.into() };
        output::print(&answer, console)?;
        Ok(answer.valid)
    }

    /// Tries the usual slips, to see whether one of them gives the mix digest.
    fn wrong_digest_hint(&self, cache: &LightCache, chain: Chain) -> Result<String> {
        let fits = |cache: &LightCache, nonce| {
            cache.hash(&self.seal_hash, nonce).mix_digest == self.mix_digest
        };
        let read_as_hex = u64::from_str_radix(&self.nonce.to_string(), 16);
        if let Some(nonce) = read_as_hex.ok().filter(|&nonce| fits(cache, nonce)) {
            return Ok(format!("the nonce fits if it is hex: write {}", hex_nonce(nonce)));
        }
        let reversed = self.nonce.swap_bytes();
        if fits(cache, reversed) {
            return Ok(format!("the nonce fits with its bytes reversed: {}", hex_nonce(reversed)));
        }
        if Chain::differ_at(self.block) {
            let other = LightCache::new(Epoch::of_block(chain.other(), self.block)?)?;
            if other.verify(&self.seal_hash, self.nonce, &self.mix_digest, self.target).is_ok() {
                return Ok(hints::valid_on(chain.other()));
            }
        }
        if self.block == 0 && self.mix_digest == [0; 32] {
            return Ok("the genesis block has no proof of work".into());
        }
        Ok("check --block and --chain, and that --header is the seal hash and not the block's \
            hash; `ethash verify FILE` works it out"
            .into())
    }
}

fn above_target_hint(seal: &Seal) -> String {
    // The hash is above some target, so it is not zero.
    let met = U256::MAX / U256::from_be_bytes(seal.hash);
    format!(
        "the mix digest is right, and the hash meets a difficulty of {met}; give the block's \
         difficulty and not its totalDifficulty"
    )
}

impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            None => writeln!(f, "valid")?,
            Some(reason) => writeln!(f, "invalid: {reason}")?,
        }
        self.seal.fmt(f)?;
        self.hint.iter().try_for_each(|hint| writeln!(f, "hint: {hint}"))
    }
}
