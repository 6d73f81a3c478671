//! Rescue and repair. The library's property test has many more kinds of damage.

use serde_json::json;

use crate::support::*;

#[test]
fn a_rescue_keeps_the_offsets_and_lists_its_holes() {
    let (dir, mut input, mut plot) = Dir::plotted();
    plot[offset(5)] ^= 1;
    plot.drain(offset(300) + 100..offset(301) + 200);
    plot.truncate(plot.len() - 1);
    dir.write("bad", &plot);
    for lost in [5..6, 300..302, 778..779] {
        input.chunks_mut(PIECE).take(lost.end).skip(lost.start).for_each(|piece| piece.fill(0));
    }
    let damage = json!([
        range("checksum", 5, 6),
        range("checksum", 300, 302),
        range("shifted", 302, 778),
        { "kind": "cut", "start": 778 },
    ]);
    for (name, piped) in [("bad", &[][..]), ("-", &plot)] {
        let run = dir.pipe(&format!("decode --keep-going {name} out --force --json"), piped);
        assert_eq!(run.fails(3, "lost 3 pieces and its end").json()["damage"], damage);
        assert!(dir.read("out") == input);
        let run = dir.pipe(&format!("decode --keep-going {name} -"), piped);
        assert!(run.stderr().starts_with("pieces 5..6 fail their checksums\n"));
        assert!(run.0.status.code() == Some(3) && run.0.stdout == input);
    }
}

#[test]
fn a_repair_restores_every_byte_and_says_what_it_wrote() {
    let (dir, _, plot) = Dir::plotted();
    let mut bad = [&plot[..], b"stray"].concat();
    for at in [offset(0), offset(400) + 9, GROUP + 50] {
        bad[at] ^= 1;
    }
    dir.write("plot", &bad);
    let result = dir.run("repair plot in --json").ok().json();
    let counts = ["mended_pieces", "mended_headers", "trimmed_bytes"].map(|field| &result[field]);
    assert_eq!(counts, [2, 1, 5]);
    assert!(dir.read("plot") == plot);
    assert!(dir.run("repair plot in").ok().stderr().starts_with("plot needs no repair"));
}

#[test]
fn another_original_is_refused_with_nothing_changed() {
    let (dir, input, mut plot) = Dir::plotted();
    plot[offset(9)] ^= 1;
    dir.write("plot", &plot);
    let flipped = |at: usize| [&input[..at], &[input[at] ^ 1], &input[at + 1..]].concat();
    let longer = [&input[..], &[0]].concat();
    // The second differs only where the plot is damaged.
    for other in [&flipped(700 * PIECE)[..], &flipped(9 * PIECE), &input[..MIB], &longer] {
        dir.write("other", other);
        dir.run("repair plot other").fails(3, "nothing was changed");
    }
    dir.run("repair in plot").fails(3, "not a Sloth plot");
    dir.run("repair in plot --iv KEY").fails(2, "itself a plot");
    assert!(dir.read("plot") == plot && dir.read("in") == input);
}

#[test]
fn a_raw_plot_is_repaired_unless_most_of_it_differs() {
    let (dir, _) = Dir::with_input(3 * MIB);
    let plot = dir.run("encode in - --raw --iv KEY").bytes();
    let mut bad = plot[..MIB / 2 + 5].to_vec();
    bad[5000] ^= 1;
    dir.write("plot", &bad);
    dir.run("repair plot in --raw --public-key KEY").fails(3, "check the key");
    assert!(dir.read("plot") == bad);
    dir.run("repair plot in --raw --iv KEY").ok();
    assert!(dir.read("plot") == plot);
    dir.write("plot", &random(4 * MIB));
    dir.run("repair plot in --raw --iv KEY --force").ok();
    assert!(dir.read("plot") == plot);
}

#[test]
fn a_plot_whose_only_header_is_gone_is_repaired_from_what_is_left_or_from_its_key() {
    let (dir, _) = Dir::with_input(3 * PIECE + 1);
    let plot = dir.run("encode in - --iv KEY").bytes();
    for (gone, options) in [(100..PIECE, ""), (0..PIECE, "--iv KEY")] {
        let mut bad = plot.clone();
        bad[gone].fill(0);
        dir.write("plot", &bad);
        dir.run(&format!("repair plot in {options}")).ok();
        assert!(dir.read("plot") == plot);
    }
}

#[test]
fn a_shard_is_repaired_from_the_whole_original() {
    let (dir, _) = Dir::with_input(30 * PIECE);
    let shard = dir.run("encode in - --iv KEY --shard 2/3").bytes();
    dir.write("shard", &[&shard[..offset(4)], &[0; PIECE], &shard[offset(5)..]].concat());
    dir.run("repair shard in").ok();
    assert!(dir.read("shard") == shard);
    dir.write("shard", &shard[..offset(4)]);
    dir.run("repair shard in").fails(2, "--shard");
    dir.run("repair shard in --shard 2/3").ok();
    assert!(dir.read("shard") == shard);
}

#[test]
fn a_small_file_that_is_no_plot_is_not_overwritten() {
    let (dir, _) = Dir::with_input(3 * PIECE);
    for options in ["", "--raw"] {
        dir.write("notes", b"no plot, and not even a piece");
        dir.run(&format!("repair notes in --iv KEY {options}")).fails(3, "nothing was changed");
    }
}

#[test]
fn a_cut_off_original_does_not_cut_a_raw_plot() {
    let (dir, input) = Dir::with_input(10 * PIECE);
    let plot = dir.run("encode in - --raw --iv KEY").bytes();
    for stray in [random(5000), vec![0; 2 * PIECE]] {
        dir.write("plot", &[&plot[..], &stray].concat());
        dir.run("repair plot in --raw --iv KEY").ok();
    }
    dir.write("start", &input[..9 * PIECE]);
    dir.run("repair plot start --raw --iv KEY").fails(3, "more pieces than start");
    assert!(dir.read("plot") == plot);
    dir.run("repair plot start --raw --iv KEY --force").ok();
    assert!(dir.read("plot") == plot[..9 * PIECE]);
}
