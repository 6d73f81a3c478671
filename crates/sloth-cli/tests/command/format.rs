//! The format is kept for ever: nothing in this file may change to suit the code.

use twox_hash::XxHash3_64;

use crate::support::*;

const VERSION_1: &[u8] = include_bytes!("../../../sloth-plot/tests/data/version-1.plot");

fn version_1_input() -> Vec<u8> {
    (0..10_000u32).map(|i| (i % 251) as u8).collect()
}

#[test]
fn the_committed_version_1_plot_opens() {
    let dir = Dir::new();
    assert!(dir.pipe("decode - -", VERSION_1).bytes() == version_1_input());
    let info = dir.pipe("info - --json", VERSION_1).ok().json();
    let expected = serde_json::json!({
        "version": 1, "length": 10_000, "pieces": 3, "layers": 2, "first_index": 7,
        "base_iv": KEY, "raw": false,
    });
    assert_eq!(info, expected);
    let again = dir.pipe("encode - - --iv KEY --layers 2 --first-index 7", &version_1_input());
    assert!(again.bytes() == VERSION_1);
}

/// A writer made from `docs/plot-format.md` alone.
fn plot_by_the_book(input: &[u8], layers: u32, first_index: u64) -> Vec<u8> {
    let (mut plot, mut previous) = (Vec::new(), 0u64);
    for number in 0..=input.len() / MIB {
        let share = &input[number * MIB..input.len().min((number + 1) * MIB)];
        let mut pieces = share.to_vec();
        pieces.resize(share.len().next_multiple_of(PIECE), 0);
        let mut header =
            [&b"\x89SLOTH\r\n"[..], &1u32.to_le_bytes(), &layers.to_le_bytes(), &key_bytes()]
                .concat();
        header.extend([first_index, number as u64, previous].map(u64::to_le_bytes).concat());
        header.extend((share.len() as u32).to_le_bytes());
        header.resize(128, 0);
        for (piece, index) in pieces.chunks_mut(PIECE).zip(first_index + 256 * number as u64..) {
            let mut iv = key_bytes();
            iv[24..].iter_mut().zip(index.to_le_bytes()).for_each(|(byte, mask)| *byte ^= mask);
            sloth_cpu::encode(piece, &iv, layers as usize).unwrap();
            header.extend(XxHash3_64::oneshot(piece).to_le_bytes());
        }
        header.resize(4088, 0);
        previous = XxHash3_64::oneshot(&header);
        plot.extend([&header, &previous.to_le_bytes()[..], &pieces].concat());
    }
    plot
}

#[test]
fn plots_follow_the_specification() {
    for length in [0, MIB, 2 * MIB + 5000] {
        let (dir, input) = Dir::with_input(length);
        let plot = dir.run("encode in - --iv KEY --first-index 4294967200").bytes();
        assert!(plot == plot_by_the_book(&input, 1, 4_294_967_200), "{length} bytes");
    }
}

#[test]
fn a_sealed_header_with_impossible_claims_is_refused() {
    let claims: [(usize, &[u8], &str); 8] = [
        (8, &2u32.to_le_bytes(), "format version 2"),
        (12, &0u32.to_le_bytes(), "claims 0 layers"),
        (12, &4097u32.to_le_bytes(), "limit is 1 to 4096"),
        (48, &u64::MAX.to_le_bytes(), "impossible"),
        (56, &u64::MAX.to_le_bytes(), "impossible"),
        (64, &[1], "impossible"),
        (72, &u32::MAX.to_le_bytes(), "impossible"),
        (3000, &[1], "impossible"),
    ];
    for (at, bytes, cause) in claims {
        let (dir, mut plot) = (Dir::new(), VERSION_1.to_vec());
        plot[at..][..bytes.len()].copy_from_slice(bytes);
        let seal = XxHash3_64::oneshot(&plot[..4088]);
        plot[4088..4096].copy_from_slice(&seal.to_le_bytes());
        dir.write("plot", &plot);
        for command in ["decode plot out", "verify plot", "info plot"] {
            dir.run(command).fails(3, cause);
        }
        assert_eq!(dir.names(), ["plot"]);
    }
}
