//! Option values, as people type and paste them.

use std::num::IntErrorKind;
use std::ops::Range;
use std::time::Duration;

use cl_cli::values::{count_up_to, trim};
use sloth_plot::Shard;
use sloth_plot::format::MAX_LAYERS;

/// Ranges of pieces, in the order given. An open end is `u64::MAX`.
#[derive(Clone)]
pub(crate) struct Pieces(pub(crate) Vec<Range<u64>>);

pub(crate) fn number(text: &str) -> Result<u64, String> {
    trim(text).parse().map_err(|error: std::num::ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow => "the number passes 2^64 - 1".into(),
        _ => format!("{:?} is not a whole number of 0 or more, in plain digits", trim(text)),
    })
}

pub(crate) fn count(text: &str) -> Result<u64, String> {
    Some(number(text)?).filter(|&count| count > 0).ok_or("it must be 1 or more".into())
}

pub(crate) fn layers(text: &str) -> Result<u32, String> {
    count_up_to(MAX_LAYERS.into(), text).map(|layers| layers as u32)
}

pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = trim(text).parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be a number from 0.01 to 86400".into())
}

pub(crate) fn shard(text: &str) -> Result<Shard, String> {
    let (share, count) = text.split_once('/').ok_or("write it as K/N, such as 1/4")?;
    Shard::new(number(share)?, number(count)?).ok_or("K counts from 1 to N".into())
}

/// Numbers and ranges between commas, or between line ends as `"$(cat list)"` gives them.
pub(crate) fn pieces(text: &str) -> Result<Pieces, String> {
    let items: Vec<_> =
        text.split([',', '\n', '\r']).map(trim).filter(|item| !item.is_empty()).collect();
    let is_thousands =
        |item: &&&str| item.len() == 3 && item.starts_with('0') && number(item).is_ok();
    if let Some(item) = items.iter().skip(1).find(is_thousands).filter(|_| text.contains(',')) {
        return Err(format!(
            "commas separate pieces, so write thousands without one before {item}"
        ));
    }
    if items.is_empty() {
        return Err("name at least one piece, as in 7,20..30".into());
    }
    items.into_iter().map(range).collect::<Result<_, _>>().map(Pieces)
}

/// `A`, `A..B`, `A..=B`, `A..` or `..B`.
fn range(text: &str) -> Result<Range<u64>, String> {
    // No plot comes near these, and they must not pass for an open end.
    let piece = |text: &str| number(text).map(|piece| piece.min(u64::MAX - 2));
    let Some((start, end)) = text.split_once("..") else {
        let piece = piece(text).map_err(|why| format!("{why}; a range is written A..B"))?;
        return Ok(piece..piece + 1);
    };
    let start = if trim(start).is_empty() { 0 } else { piece(start)? };
    let end = match end.strip_prefix('=') {
        Some(last) => piece(last)? + 1,
        None if end.is_empty() => u64::MAX,
        None => piece(end)?,
    };
    if end <= start {
        return Err("the range is empty: B is the first piece left out, so it must exceed A".into());
    }
    Ok(start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_pieces_are_read_as_they_are_typed_and_pasted() {
        for text in [
            "9,2..4,..=1,7..",
            " 9, 2 .. 4 ,..=1,7..,",
            "9\r2..4\r..=1\r7..",
            "\u{feff}9\r\n2..4\r\n..=1\r\n7..\r\n",
        ] {
            assert_eq!(pieces(text).unwrap().0, [9..10, 2..4, 0..2, 7..u64::MAX], "{text:?}");
        }
        for (text, cause) in
            [("", "at least one"), ("3-5", "A..B"), ("1,000", "thousands"), ("5..5", "empty")]
        {
            assert!(pieces(text).err().unwrap().contains(cause), "{text:?}");
        }
    }
}
