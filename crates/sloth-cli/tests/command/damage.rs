use serde_json::{Value, json};

use crate::support::*;

/// Requires `verify` to list just this damage, and `decode` to fail, from a file and a pipe.
#[track_caller]
fn expect_damage(dir: &Dir, plot: &[u8], damage: &[Value]) {
    dir.write("bad", plot);
    for (name, piped) in [("bad", &[][..]), ("-", plot)] {
        let run = dir.pipe(&format!("verify {name} --json"), piped).fails(3, "failed the check");
        assert_eq!(run.json()["damage"], json!(damage), "{name}");
        dir.pipe(&format!("decode {name} out"), piped).fails(3, "sloth verify");
        let streamed = dir.pipe(&format!("decode {name} -"), piped).fails(3, "sloth verify");
        assert!(dir.read("in").starts_with(&streamed.0.stdout), "wrong bytes reached the pipe");
    }
    assert_eq!(dir.names(), ["bad", "in", "plot"]);
}

#[test]
fn flipped_bits_are_located_and_the_rest_is_rescued() {
    let (dir, input, mut plot) = Dir::plotted();
    for piece in [255, 256, 400, 778] {
        plot[offset(piece) + 4000] ^= 1;
    }
    let damage =
        [range("checksum", 255, 257), range("checksum", 400, 401), range("checksum", 778, 779)];
    expect_damage(&dir, &plot, &damage);
    let listed = dir.run("verify bad --quiet").fails(3, "4 bad pieces").stdout();
    assert_eq!(listed.lines().next(), Some("pieces 255..257 fail their checksums"));
    assert!(dir.run("decode bad - --pieces 257..400").bytes() == input[257 * PIECE..400 * PIECE]);
    dir.run("decode bad - --pieces 257..401").fails(3, "pieces 400..401");
}

#[test]
fn a_flipped_bit_in_a_header_is_reported_and_loses_nothing() {
    for (length, at) in
        [(5000, 0), (5000, 20), (5000, 73), (2 * MIB, GROUP + 200), (MIB, GROUP + 9)]
    {
        let (dir, input) = Dir::with_input(length);
        let mut plot = dir.run("encode in -").bytes();
        plot[at] ^= 1;
        dir.write("bad", &plot);
        let piece = at / GROUP * 256;
        for (name, piped) in [("bad", &[][..]), ("-", &plot)] {
            let found = dir.pipe(&format!("verify {name} --json"), piped).fails(3, "header").json();
            assert_eq!(found["damage"], json!([range("header", piece, piece)]));
            for option in ["", "--keep-going"] {
                let run = dir.pipe(&format!("decode {name} - {option}"), piped);
                assert!(run.stderr().contains("nothing was lost"), "{}", run.stderr());
                assert!(run.bytes() == input);
            }
        }
    }
}

#[test]
fn destroyed_headers_cost_at_most_their_groups_and_with_the_original_nothing() {
    let (dir, input, mut plot) = Dir::plotted();
    plot[GROUP..][..PIECE].fill(0);
    dir.write("bad", &plot);
    assert!(dir.run("decode bad -").bytes() == input, "the next header proves its rebuilding");
    plot[..PIECE].fill(0);
    plot[offset(300)] ^= 1;
    expect_damage(&dir, &plot, &[range("header", 0, 512)]);
    assert!(dir.run("decode bad - --pieces 512..").bytes() == input[2 * MIB..]);
    let found = dir.run("verify bad in --json").fails(3, "1 bad piece").json();
    assert_eq!(found["damage"], json!([range("header", 0, 0), range("header", 300, 301)]));
}

#[test]
fn a_range_needs_nothing_before_it() {
    let (dir, input, plot) = Dir::plotted();
    let zeroed = [&vec![0; 2 * GROUP], &plot[2 * GROUP..]].concat();
    let inserted = [&random(9 * MIB + 1), &plot[..]].concat();
    for bad in [&zeroed[..], &plot[GROUP + 777..], &inserted] {
        dir.write("bad", bad);
        for (name, piped) in [("bad", &[][..]), ("-", bad)] {
            let decoded = dir.pipe(&format!("decode {name} - --pieces 600..770"), piped).bytes();
            assert!(decoded == input[600 * PIECE..770 * PIECE]);
        }
    }
}

#[test]
fn cuts_are_found_and_whole_pieces_before_them_are_rescued() {
    let (dir, input, plot) = Dir::plotted();
    let cuts = [
        (plot.len() - 1, 778),
        (offset(778), 778),
        (3 * GROUP, 768),
        (2 * GROUP + 9, 512),
        (offset(3), 3),
    ];
    for (size, piece) in cuts {
        expect_damage(&dir, &plot[..size], &[json!({ "kind": "cut", "start": piece })]);
        assert!(
            dir.run(&format!("decode bad - --pieces ..{piece}")).bytes() == input[..piece * PIECE]
        );
        dir.run("decode bad - --pieces 1..").fails(3, "cut short");
        assert!(dir.run("info bad").fails(3, "cut short").stdout().contains(KEY));
    }
}

#[test]
fn the_empty_last_group_is_needed_and_checked() {
    let (dir, _) = Dir::with_input(MIB);
    dir.run("encode in plot").ok();
    let mut plot = dir.read("plot");
    expect_damage(&dir, &plot[..GROUP], &[json!({ "kind": "cut", "start": 256 })]);
    plot[GROUP..].fill(0);
    expect_damage(
        &dir,
        &plot,
        &[range("header", 256, 256), json!({ "kind": "cut", "start": 256 })],
    );
}

#[test]
fn trailing_bytes_are_refused() {
    let (dir, _, plot) = Dir::plotted();
    for extra in [&[0][..], &[0; PIECE], &plot] {
        expect_damage(&dir, &[&plot, extra].concat(), &[json!({ "kind": "trailing-bytes" })]);
    }
}

#[test]
fn reordered_pieces_and_groups_are_named() {
    let (dir, input, plot) = Dir::plotted();
    let swapped = |at: usize, size: usize| {
        let mut plot = plot.clone();
        plot[at..][..2 * size].rotate_left(size);
        plot
    };
    expect_damage(&dir, &swapped(offset(7), PIECE), &[range("checksum", 7, 9)]);
    for group in [0, 1] {
        dir.write("bad", &swapped(group * GROUP, GROUP));
        let damage = json!([range("shifted", 256 * group, 256 * group + 512)]);
        assert_eq!(dir.run("verify bad --json").fails(3, "shifted").json()["damage"], damage);
        assert!(dir.run("decode bad -").bytes() == input);
    }
}

#[test]
fn the_tail_of_another_plot_is_refused_even_under_the_same_key() {
    let (dir, _, plot) = Dir::plotted();
    for options in ["--iv KEY", ""] {
        let other =
            dir.pipe(&format!("encode - - {options}"), &random(3 * MIB + 10 * PIECE + 2)).bytes();
        dir.write("bad", &[&plot[..2 * GROUP], &other[2 * GROUP..]].concat());
        let found = dir.run("verify bad --json").fails(3, "267 bad pieces").json();
        assert_eq!(found["damage"][0], range("misplaced", 512, 779));
        dir.run("decode bad out").fails(3, "from another plot");
    }
}

#[test]
fn a_file_that_is_no_plot_is_refused() {
    for length in [0, 5, PIECE, 2 * MIB] {
        let (dir, _) = Dir::with_input(length);
        for command in ["decode in out", "verify in", "info in"] {
            dir.run(command).fails(3, "in is not a Sloth plot");
        }
        assert_eq!(dir.names(), ["in"]);
    }
}

#[test]
fn verify_names_where_the_original_differs() {
    let (dir, mut input, _) = Dir::plotted();
    let damage = |original: &[u8]| {
        dir.write("other", original);
        let from_file = dir.run("verify plot other --json").fails(3, "failed the check").json();
        assert_eq!(
            dir.pipe("verify plot - --json", original).json()["damage"],
            from_file["damage"]
        );
        from_file["damage"].clone()
    };
    assert_eq!(damage(&[&input[..], &[0]].concat()), json!([{ "kind": "longer-original" }]));
    assert_eq!(damage(&input[..input.len() - 1]), json!([range("shorter-original", 778, 779)]));
    assert_eq!(damage(&input[..MIB + 1]), json!([range("shorter-original", 256, 779)]));
    for piece in [0, 1, 30, 778] {
        input[piece * PIECE] ^= 1;
    }
    let expected =
        [range("mismatch", 0, 2), range("mismatch", 30, 31), range("mismatch", 778, 779)];
    assert_eq!(damage(&input), json!(expected));
}

#[test]
fn a_range_is_never_taken_from_a_group_of_another_plot() {
    let (dir, _, plot) = Dir::plotted();
    let other = dir.pipe("encode - -", &random(3 * MIB)).bytes();
    dir.write("plot", &[&plot[..GROUP], &other[GROUP..2 * GROUP], &plot[2 * GROUP..]].concat());
    for command in ["decode", "extract"] {
        dir.run(&format!("{command} --pieces 300 plot out")).fails(3, "from another plot");
    }
    dir.run("verify --pieces 300 plot").fails(3, "1 bad piece");
}

#[test]
fn its_key_finds_a_plot_whose_start_another_has_overwritten() {
    let (dir, input, plot) = Dir::plotted();
    let other = dir.pipe("encode - -", &random(3 * MIB)).bytes();
    dir.write("plot", &[&other[..GROUP], &plot[GROUP..]].concat());
    assert!(dir.run("decode --pieces 256.. --iv KEY plot -").bytes() == input[MIB..]);
    dir.run("decode --keep-going --iv KEY plot out").fails(3, "lost 256 pieces;");
    assert!(dir.read("out") == [&vec![0; MIB], &input[MIB..]].concat());
    dir.run("repair --iv KEY plot in").ok();
    assert!(dir.read("plot") == plot);
}
