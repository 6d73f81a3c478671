use sloth_cpu::iv;

use crate::support::*;

fn subspace_plot(input: &[u8], indices: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let (mut plot, base) = (input.to_vec(), iv::from_public_key(&key_bytes()));
    sloth_cpu::encode_batch(&mut plot, &iv::for_pieces(&base, indices), 1).unwrap();
    plot
}

#[test]
fn a_raw_plot_is_subspaces() {
    let (dir, input) = Dir::with_input(5 * MIB + PIECE);
    let options = "--raw --public-key KEY --first-index 1000";
    dir.run(&format!("encode in plot {options}")).ok();
    let mut plot = dir.read("plot");
    assert!(plot == subspace_plot(&input, 1000..2281));
    assert!(dir.pipe(&format!("decode - - {options}"), &plot).bytes() == input);
    let part = dir.run(&format!("decode plot - --pieces 250..260 {options}")).bytes();
    assert!(part == input[250 * PIECE..260 * PIECE]);
    dir.run(&format!("verify plot in {options}")).ok();
    dir.run("verify plot in --raw --public-key KEY").fails(3, "1281 bad pieces");

    let verify =
        |plot: &[u8]| dir.pipe(&format!("verify - in {options}"), plot).fails(3, "failed").stdout();
    assert_eq!(verify(&plot[..5 * MIB]), "the original is longer than the plot\n");
    assert_eq!(verify(&plot[..5 * MIB + 1]), "the file is cut short at piece 1280\n");
    plot[300 * PIECE] ^= 1;
    assert_eq!(verify(&plot), "pieces 300..301 do not match the original\n");
}

#[test]
fn scattered_indices_come_from_a_file_or_a_pipe() {
    let (dir, input) = Dir::with_input(1100 * PIECE);
    let bytes = random(1100 * 8);
    dir.write("indices", &bytes);
    let expected =
        subspace_plot(&input, bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    dir.write("plot", &expected);
    for name in ["indices", "-"] {
        let run = |line: &str| {
            dir.pipe(&format!("{line} --raw --public-key KEY --indices {name}"), &bytes)
        };
        assert!(run("encode in -").bytes() == expected);
        assert!(run("decode plot -").bytes() == input);
        assert!(run("decode plot - --pieces 700..701").bytes() == input[700 * PIECE..][..PIECE]);
        run("verify plot in").ok();
    }
    for (size, cause) in
        [(1099 * 8, "too few"), (1100 * 8 - 1, "too few"), (1100 * 8 + 1, "too many")]
    {
        dir.write("indices", &random(size));
        for line in ["encode in out", "decode plot out", "verify plot in"] {
            for name in ["indices", "-"] {
                dir.pipe(&format!("{line} --raw --iv KEY --indices {name}"), &random(size))
                    .fails(2, cause);
            }
        }
        dir.run("encode in out --raw --iv KEY --indices indices --shard 1/2").fails(2, cause);
    }
    assert_eq!(dir.names(), ["in", "indices", "plot"]);
}

#[test]
fn indices_as_text_are_read_as_numbers_or_refused_by_name() {
    let (dir, input) = Dir::with_input(2 * PIECE);
    // Sixteen bytes, like two binary indices.
    dir.write("indices", b"1000001\n1000002\n");
    let line = "encode in - --raw --public-key KEY --indices indices";
    assert!(dir.run(line).bytes() == subspace_plot(&input, [1_000_001, 1_000_002]));
    dir.write("indices", b"piece a\npiece b\n");
    dir.run(line).fails(2, "indices is text, and \"piece\" in line 1");
}

#[test]
fn shards_concatenate_to_the_whole_plot() {
    for (pieces, shards) in [(700, 3), (2, 5), (1, 1)] {
        let (dir, _) = Dir::with_input(pieces * PIECE);
        dir.write("indices", &random(pieces * 8));
        for indices in ["--first-index 77", "--indices indices"] {
            let options = format!("--raw --iv KEY {indices}");
            let joined = (1..=shards).flat_map(|shard| {
                let bytes =
                    dir.run(&format!("encode in - {options} --shard {shard}/{shards}")).bytes();
                dir.pipe(&format!("verify - in {options} --shard {shard}/{shards}"), &bytes).ok();
                bytes
            });
            assert!(joined.eq(dir.run(&format!("encode in - {options}")).bytes()));
        }
    }
}

#[test]
fn raw_plots_refuse_what_they_cannot_hold() {
    let (dir, input) = Dir::with_input(PIECE + 1);
    dir.run("encode in out --raw").fails(2, "needs --public-key or --iv");
    dir.run("encode in out --raw --iv KEY").fails(2, "4097 bytes");
    dir.run("encode in out --raw --iv KEY --shard 1/2").fails(2, "4097 bytes");
    dir.pipe("encode - out --raw --iv KEY", &input).fails(2, "4097 bytes");
    dir.run("decode in out --raw --iv KEY").fails(3, "cut short");
    dir.run("verify in --raw --iv KEY").fails(2, "ORIGINAL");
    let described = dir.run("encode in - --iv KEY").bytes();
    dir.pipe("decode - out --raw --iv KEY", &described).fails(2, "leave out --raw");
    assert_eq!(dir.names(), ["in"]);
}
