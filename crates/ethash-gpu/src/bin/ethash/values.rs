//! Numbers and targets as people type and paste them.

use anyhow::{Context, Result, bail, ensure};
use cl_cli::values::{hex, strip_hex_prefix, trim};
use ethash_gpu::{Target, U256};

pub(crate) fn integer(text: &str) -> Result<u64> {
    u64::try_from(wide_integer(text)?).ok().context("it does not fit in 64 bits")
}

/// Nonces are often published as sixteen hex digits without `0x`, which may hold no letter.
pub(crate) fn nonce(text: &str) -> Result<u64> {
    let (nonce, digits) = (integer(text)?, trim(text));
    let is_ambiguous =
        digits.len() == 16 && u64::from_str_radix(digits, 16).is_ok_and(|hex| hex != nonce);
    ensure!(
        !is_ambiguous,
        "sixteen digits can be hex or decimal: write 0x{digits} if they are hex, or 0{digits} if \
         they are decimal"
    );
    Ok(nonce)
}

pub(crate) fn difficulty(text: &str) -> Result<Target> {
    Target::from_difficulty(wide_integer(text)?)
        .ok()
        .context("it must be at least 1; a block after the merge has 0, and no proof of work")
}

pub(crate) fn target(text: &str) -> Result<Target, String> {
    hex(text).map(Target::from_be_bytes)
}

fn wide_integer(text: &str) -> Result<U256> {
    let text = trim(text);
    let (digits, radix) = strip_hex_prefix(text).map_or((text, 10), |digits| (digits, 16));
    ensure!(!digits.is_empty(), "it has no digits");
    if let Some(stray) = digits.chars().find(|c| !c.is_digit(radix)) {
        bail!("unexpected {stray:?}: write a whole number in decimal digits, or in hex after 0x");
    }
    U256::from_str_radix(digits, radix).ok().context("it does not fit in 256 bits")
}
