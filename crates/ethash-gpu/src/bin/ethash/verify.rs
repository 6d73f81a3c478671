//! The answer of `ethash verify`.

use std::fmt::{self, Display};

use ethash_gpu::{Rejection, Seal};
use serde::Serialize;

use crate::output::HexSeal;

#[derive(Serialize)]
pub(crate) struct Verdict {
    pub(crate) valid: bool,
    reason: Option<String>,
    /// What the header and nonce really give, so that a mismatch can be seen.
    #[serde(flatten)]
    seal: HexSeal,
}

impl Verdict {
    pub(crate) fn new(seal: Seal, claimed_digest: &[u8; 32], rejection: Option<Rejection>) -> Self {
        // A wrong digest also gives a wrong hash, which the library notices first. Name the cause.
        let wrong_digest = seal.mix_digest != *claimed_digest;
        let cause = wrong_digest.then_some(Rejection::WrongMixDigest).or(rejection);
        let reason = cause.map(|cause| cause.to_string());
        Self { valid: reason.is_none(), reason, seal: seal.into() }
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            None => writeln!(f, "valid")?,
            Some(reason) => writeln!(f, "invalid: {reason}")?,
        }
        self.seal.fmt(f)
    }
}
