//! Numbers and hashes as people type and paste them.

use anyhow::{Context, Result, bail, ensure};
use cl_cli::values::{strip_hex_prefix, trim};
use ethash_gpu::{Target, U256};

pub(crate) fn integer(text: &str) -> Result<u64> {
    u64::try_from(wide_integer(text)?).ok().context("it does not fit in 64 bits")
}

pub(crate) fn difficulty(text: &str) -> Result<Target> {
    Ok(Target::from_difficulty(wide_integer(text)?)?)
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
