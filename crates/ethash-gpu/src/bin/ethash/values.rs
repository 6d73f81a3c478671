//! Numbers and hashes as people type and paste them.

use anyhow::{Context, Result, bail, ensure};
use ethash_gpu::{Target, U256};

pub(crate) fn integer(text: &str) -> Result<u64> {
    u64::try_from(wide_integer(text)?).ok().context("it does not fit in 64 bits")
}

pub(crate) fn difficulty(text: &str) -> Result<Target> {
    Ok(Target::from_difficulty(wide_integer(text)?)?)
}

pub(crate) fn hash(text: &str) -> Result<[u8; 32]> {
    let text = text.trim();
    let digits = after_hex_prefix(text).unwrap_or(text);
    if let Some(stray) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
        bail!("{stray:?} is not a hex digit");
    }
    ensure!(digits.len() == 64, "a hash is 64 hex digits, and this has {}", digits.len());
    Ok(hex::FromHex::from_hex(digits)?)
}

fn wide_integer(text: &str) -> Result<U256> {
    let text = text.trim();
    let (digits, radix) = after_hex_prefix(text).map_or((text, 10), |digits| (digits, 16));
    ensure!(!digits.is_empty(), "it has no digits");
    if let Some(stray) = digits.chars().find(|c| !c.is_digit(radix)) {
        bail!("unexpected {stray:?}: write a whole number in decimal digits, or in hex after 0x");
    }
    U256::from_str_radix(digits, radix).ok().context("it does not fit in 256 bits")
}

fn after_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}
