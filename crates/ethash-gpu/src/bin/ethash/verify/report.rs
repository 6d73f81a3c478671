//! The report on the blocks in files: each failure as it is found, and then the counts.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use cl_cli::{Console, counted};
use ethash_gpu::{Block, Chain, Error, Header, Place, Rejection, Verdict};
use indicatif::ProgressBar;
use serde_json::json;

use super::hints;
use crate::output::hex_hash;

/// Where a header came from, and what was said of it there.
pub(super) struct Origin {
    file: Arc<str>,
    place: Place,
    stated_hash: Option<[u8; 32]>,
    has_wrong_hash: bool,
}

impl Origin {
    pub(super) fn new(file: &Arc<str>, place: Place, block: &Block) -> Self {
        let stated_hash = block.stated_hash;
        let has_wrong_hash = stated_hash.is_some_and(|hash| hash != block.header.hash());
        Self { file: Arc::clone(file), place, stated_hash, has_wrong_hash }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.file, self.place)
    }
}

pub(super) struct Report {
    chain: Chain,
    console: Console,
    spinner: ProgressBar,
    started: Instant,
    valid: u64,
    invalid: u64,
    genesis: u64,
    after_merge: u64,
}

impl Report {
    pub(super) fn new(chain: Chain, console: Console) -> Self {
        let (spinner, started) = (console.spinner().with_message("verifying"), Instant::now());
        Self { chain, console, spinner, started, valid: 0, invalid: 0, genesis: 0, after_merge: 0 }
    }

    pub(super) fn add(&mut self, origin: &Origin, header: &Header, verdict: Verdict) -> Result<()> {
        let wrong_fields = || hints::wrong_fields(header, origin.stated_hash);
        if origin.has_wrong_hash {
            let hint = match verdict {
                Verdict::Valid => "its proof of work is valid, so only the stated hash is wrong",
                _ => wrong_fields(),
            };
            let own = hex_hash(&header.hash());
            let reason = format!("its stated hash is not that of its header, {own}");
            return self.fail(origin, header, &reason, hint);
        }
        let (count, finding) = match verdict {
            Verdict::Valid => (&mut self.valid, "is valid"),
            Verdict::Genesis => (&mut self.genesis, "is the genesis block"),
            Verdict::AfterMerge => (&mut self.after_merge, "is after the merge"),
            Verdict::Invalid(cause @ Rejection::AboveTarget) => {
                return self.fail(origin, header, &cause.to_string(), wrong_fields());
            }
            Verdict::Invalid(cause @ Rejection::WrongMixDigest) => {
                return self.fail(origin, header, &cause.to_string(), hints::OTHER_EPOCHS);
            }
            Verdict::OtherChain(other) => {
                let reason = Rejection::WrongMixDigest.to_string();
                return self.fail(origin, header, &reason, &hints::valid_on(other));
            }
            Verdict::ZeroDifficulty => {
                let hint = hints::zero_difficulty(self.chain);
                return self.fail(origin, header, "its difficulty is 0", &hint);
            }
            Verdict::PastLastBlock => {
                let (block, last) = (header.number, self.chain.last_block());
                bail!("{origin}: {}", Error::BlockTooHigh { block, last });
            }
        };
        *count += 1;
        if self.console.is_verbose() {
            let (hash, seal_hash) = (hex_hash(&header.hash()), hex_hash(&header.seal_hash()));
            self.console.detail(format_args!(
                "{origin}: block {} {finding}; hash {hash}, seal hash {seal_hash}",
                header.number
            ));
        }
        Ok(())
    }

    fn fail(&mut self, origin: &Origin, header: &Header, reason: &str, hint: &str) -> Result<()> {
        self.invalid += 1;
        let value = json!({
            "file": &*origin.file,
            "place": origin.place.to_string(),
            "number": header.number,
            "hash": hex_hash(&header.hash()),
            "seal_hash": hex_hash(&header.seal_hash()),
            "reason": reason,
            "hint": hint,
        });
        let line = format!("{origin}: block {} is invalid: {reason} (hint: {hint})", header.number);
        Ok(self.console.entry("failures", &value, &line)?)
    }

    fn total(&self) -> u64 {
        self.valid + self.invalid + self.genesis + self.after_merge
    }

    pub(super) fn show_progress(&self) {
        let rate = self.total() as f64 / self.started.elapsed().as_secs_f64();
        let blocks = counted(self.total(), "block");
        self.spinner.set_message(format!("{blocks} verified, {rate:.0} a second"));
    }

    /// Prints the counts, and says whether no block is invalid.
    pub(super) fn finish(self) -> Result<bool> {
        let parts = [
            (self.valid, "valid"),
            (self.invalid, "invalid"),
            (self.genesis, "genesis (no proof of work)"),
            (self.after_merge, "after the merge (no proof of work)"),
        ];
        let present = parts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<_> = present.map(|(count, what)| format!("{count} {what}")).collect();
        let line = format!("{}: {}", counted(self.total(), "block"), parts.join(", "));
        let value = json!({
            "valid": self.invalid == 0,
            "failures": [],
            "blocks": self.total(),
            "valid_blocks": self.valid,
            "invalid_blocks": self.invalid,
            "genesis_blocks": self.genesis,
            "blocks_after_merge": self.after_merge,
        });
        self.console.result(&value, &[line])?;
        Ok(self.invalid == 0)
    }
}
