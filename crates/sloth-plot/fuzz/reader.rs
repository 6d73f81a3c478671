//! Fuzzes the plot reader. From `crates/sloth-plot`:
//!
//! ```sh
//! cargo +nightly fuzz run reader -- -max_len=512 -malloc_limit_mb=64 -timeout=10
//! ```
//!
//! Random bytes never pass a checksum or span a group, so the input is a script that builds a
//! file: groups with chosen header fields, sealed, then edits, a loss and a cut.

#![no_main]

use std::io::{self, Cursor};
use std::ops::Range;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use sloth_plot::{Layout, Output, Plot, Reader, Scheme, Source};
use twox_hash::XxHash3_64;

const PIECE: usize = 4096;

fuzz_target!(|script: &[u8]| {
    let _ = run(&mut Unstructured::new(script));
});

fn run(script: &mut Unstructured) -> Result<()> {
    let (pieces, as_stream, with_original, raw) =
        script.arbitrary::<(Option<(u16, u64)>, _, bool, bool)>()?;
    let pieces = pieces.map(|(start, end)| [Range { start: start.into(), end }]);
    let bytes = build(script)?;
    let open = || {
        let plot = Plot::search(source(&bytes, as_stream)).ok()?;
        let scheme = Scheme::new(*plot.scheme().parameters(), Layout::Raw).ok()?;
        Some(if raw { Plot::with_scheme(plot.source().clone(), scheme).ok()? } else { plot })
    };
    let [Some(first), Some(second)] = [open(), open()] else { return Ok(()) };
    // The work is rightly proportional to the layers, and many would only slow the search.
    if first.scheme().parameters().layers > 2 {
        return Ok(());
    }
    let pieces = pieces.as_ref().map(|pieces| &pieces[..]);
    let [verifier, decoder] = [&first, &second].map(|plot| Reader { pieces, ..Reader::new(plot) });
    let original = with_original.then(|| source(&bytes[..bytes.len() / 2], true));
    let is_sound = verifier.verify(original.as_ref()).is_ok_and(|report| report.is_sound());
    let decoded = decoder.decode(&Output::stream("sink", io::sink()));
    assert!(decoded.is_ok() || !is_sound);
    assert!(decoded.ok().is_none_or(|report| report.bytes <= bytes.len() as u64));
    Ok(())
}

fn build(script: &mut Unstructured) -> Result<Vec<u8>> {
    let (mut plot, mut previous) = (Vec::new(), 0_u64);
    let zero_piece = XxHash3_64::oneshot(&[0; PIECE]).to_le_bytes();
    let full_groups = if script.ratio(1, 8)? { script.int_in_range(1..=2)? } else { 0 };
    for number in 0..=full_groups {
        let length =
            if number < full_groups { 1 << 20 } else { u32::from(script.arbitrary::<u16>()?) };
        let count = (length as usize).div_ceil(PIECE);
        let mut header = b"\x89SLOTH\r\n\x01\0\0\0\x01\0\0\0".to_vec();
        header.resize(56, 0);
        header.extend([number, previous].map(u64::to_le_bytes).concat());
        header.extend(length.to_le_bytes());
        header.resize(128, 0);
        header.extend(zero_piece.repeat(count));
        header.resize(PIECE - 8, 0);
        edit(script, &mut header[..256])?;
        previous = XxHash3_64::oneshot(&header);
        plot.extend(header.into_iter().chain(previous.to_le_bytes()));
        plot.resize(plot.len() + count * PIECE, 0);
    }
    edit(script, &mut plot)?;
    if script.arbitrary()? {
        let start = script.choose_index(plot.len())?;
        plot.drain(start..script.int_in_range(start..=plot.len())?);
    }
    if script.arbitrary()? {
        plot.resize(script.int_in_range(0..=plot.len() + 2 * PIECE)?, 0);
    }
    Ok(plot)
}

fn edit(script: &mut Unstructured, bytes: &mut [u8]) -> Result<()> {
    while script.arbitrary()? {
        let at = script.choose_index(bytes.len() - 8)?;
        let size = script.int_in_range(1..=8)?;
        script.fill_buffer(&mut bytes[at..at + size])?;
    }
    Ok(())
}

fn source(bytes: &[u8], as_stream: bool) -> Source {
    if as_stream {
        return Source::stream("stream", Cursor::new(bytes.to_vec())).unwrap();
    }
    let (bytes, size) = (bytes.to_vec(), bytes.len() as u64);
    Source::computed("file", size, move |offset, buffer| {
        buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
        Ok(())
    })
}
