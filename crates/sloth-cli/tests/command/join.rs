use crate::support::*;

/// Makes `1`, `2` and so on, and returns the plot of one machine.
fn sharded(dir: &Dir, count: usize, options: &str) -> Vec<u8> {
    for shard in 1..=count {
        dir.run(&format!("encode in {shard} --shard {shard}/{count} --force {options}")).ok();
    }
    dir.run(&format!("encode in - {options}")).bytes()
}

#[test]
fn shards_in_any_order_join_to_the_plot_of_one_machine() {
    for (length, count) in
        [(3 * MIB + 7, 3), (2 * MIB, 2), (MIB - 1, 4), (PIECE + 1, 5), (0, 2), (9, 1)]
    {
        let (dir, _) = Dir::with_input(length);
        let whole = sharded(&dir, count, "--public-key KEY --first-index 9");
        let names = (1..=count).rev().map(|shard| shard.to_string()).collect::<Vec<_>>().join(" ");
        dir.run(&format!("join --shards {count} -o plot {names}")).ok();
        assert!(dir.read("plot") == whole, "{length} bytes");
        assert!(dir.run(&format!("join --shards {count} -o - {names}")).bytes() == whole);
    }
}

#[test]
fn a_gap_an_overlap_a_stranger_another_count_and_damage_are_refused() {
    let (dir, _) = Dir::with_input(12 * PIECE);
    sharded(&dir, 4, "--iv KEY");
    dir.run("encode in stranger --shard 2/4").ok();
    dir.run("encode in half --shard 1/2 --iv KEY").ok();
    dir.run("encode in raw --shard 2/4 --iv KEY --raw").ok();
    let mut shard = dir.read("2");
    dir.write("cut", &shard[..2 * PIECE]);
    shard[offset(1)] ^= 1;
    dir.write("flipped", &shard);
    for (files, status, cause) in [
        ("4 1 3 4", 2, "indices 3..6 are missing between 1 and 3"),
        ("4 1 2 2 4", 2, "overlap"),
        ("4 1 stranger 3 4", 2, "stranger has another key"),
        ("4 1 2 3", 2, "count of shards is 4"),
        ("4 2 3 4", 2, "count of shards is 4"),
        ("3 1 2 3 4", 2, "count of shards is 3"),
        ("3 half 3 4", 2, "another count"),
        ("4 1 raw 3 4", 3, "cat"),
        ("4 1 cut 3 4", 3, "cut short"),
        ("4 1 flipped 3 4", 3, "flipped: pieces 1..2"),
    ] {
        dir.run(&format!("join -o out --shards {files}")).fails(status, cause);
        assert!(!dir.names().iter().any(|name| name.starts_with("out")), "{files}");
    }
    dir.run("join -o 1 --force --shards 4 1 2 3 4").fails(2, "the same file");
}
