//! Option values, as people type and paste them.

use std::num::NonZeroUsize;

const MAX_THREADS: u64 = 1024;

/// Also drops the byte-order mark that `"$(cat key.txt)"` brings from a Windows editor.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// What follows `0x` or `0X`.
pub fn strip_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Exactly `N` bytes as hex digits in either case, with or without `0x`.
pub fn hex<const N: usize>(text: &str) -> Result<[u8; N], String> {
    let text = trim(text);
    let digits = strip_hex_prefix(text).unwrap_or(text);
    if let Some((at, wrong)) = digits.chars().enumerate().find(|(_, c)| !c.is_ascii_hexdigit()) {
        let position = at + 1 + text.len() - digits.len();
        return Err(format!("character {position}, {wrong:?}, is not a hex digit"));
    }
    let mut bytes = [0; N];
    hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
        format!("it needs {} hex digits ({N} bytes), and has {}", 2 * N, digits.len())
    })?;
    Ok(bytes)
}

/// A decimal number from 1 to `limit`.
pub fn count_up_to(limit: u64, text: &str) -> Result<u64, String> {
    let count = trim(text).parse().ok().filter(|count| (1..=limit).contains(count));
    count.ok_or_else(|| format!("it must be a whole number from 1 to {limit}"))
}

/// A number of threads, from 1 to 1024.
pub fn threads(text: &str) -> Result<NonZeroUsize, String> {
    let count = count_up_to(MAX_THREADS, text)?;
    Ok(NonZeroUsize::new(count as usize).expect("counts start at 1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_is_read_as_it_is_pasted() {
        for text in ["0aff", "0x0AFF", " 0X0aFf\r\n", "\u{feff}0aff"] {
            assert_eq!(hex(text), Ok([0x0a, 0xff]), "{text:?}");
        }
        assert_eq!(hex::<2>("0x0aéf").unwrap_err(), "character 5, 'é', is not a hex digit");
        assert_eq!(hex::<2>("0af").unwrap_err(), "it needs 4 hex digits (2 bytes), and has 3");
    }
}
