//! Challenges, samples, farms, and sound plots that must not be called bad.

use serde_json::json;

use crate::support::*;

#[test]
fn an_extracted_answer_is_checked_with_only_the_key_and_the_original() {
    let (dir, _, mut plot) = Dir::plotted();
    dir.run("extract --pieces 778,3,256..258 plot answer").ok();
    let answer = [778, 3, 256, 257].map(|piece| &plot[offset(piece)..][..PIECE]).concat();
    assert!(dir.read("answer") == answer);
    let check = |pieces: &str, key: &str, answer: &[u8]| {
        dir.pipe(&format!("verify --extracted --pieces {pieces} {key} KEY - in"), answer)
    };
    check("778,3,256..258", "--iv", &answer).ok();
    check("778,3,256..258", "--public-key", &answer).fails(3, "4 bad pieces");
    check("778,4,256..258", "--iv", &answer).fails(3, "1 bad piece");
    check("778,3,256..258", "--iv", &answer[..3 * PIECE]).fails(3, "cut short");
    check("778,3", "--iv", &answer).fails(3, "stray bytes");
    check("779", "--iv", &answer).fails(2, "passes the end");

    plot[offset(3)] ^= 1;
    dir.write("plot", &plot);
    dir.run("extract --pieces 2,3 plot other").fails(3, "pieces 3..4");
    dir.run("extract --pieces 779 plot other").fails(2, "passes the end");
}

#[test]
fn a_sample_is_repeated_by_its_seed() {
    let (dir, _, mut plot) = Dir::plotted();
    let sound = dir.run("verify --sample 5 plot in --json").ok().json();
    assert!(sound["seed"].is_u64() && sound["bytes"].as_u64().unwrap().div_ceil(4096) == 5);
    dir.write("cut", &plot[..2 * GROUP]);
    dir.run("verify --sample 1 cut").fails(3, "cut short");
    dir.write("longer", &[&plot[..], &[0; 3 * PIECE]].concat());
    dir.run("verify --sample 1 --seed 1 longer").fails(3, "stray bytes");

    (0..779).for_each(|piece| plot[offset(piece)] ^= 1);
    dir.write("plot", &plot);
    let picked = |options: &str| {
        let run = dir.run(&format!("verify plot --json --sample 3 {options}"));
        run.fails(3, "3 bad pieces").json()
    };
    let first = picked("");
    assert_eq!(picked(&format!("--seed {}", first["seed"]))["damage"], first["damage"]);
    assert_ne!(picked("--seed 1")["damage"], picked("--seed 2")["damage"]);
    dir.run("verify plot --sample 9999").fails(3, "779 bad pieces");
}

#[test]
fn a_farm_gets_one_line_or_object_for_each_plot() {
    let (dir, _, plot) = Dir::plotted();
    dir.write("cut", &plot[..GROUP]);
    for command in ["verify --each", "verify --each --sample 3", "info"] {
        assert_eq!(dir.run(&format!("{command} plot plot")).ok().stdout().lines().count(), 2);
        let line = format!("{command} cut missing plot in");
        let lines = dir.run(&line).fails(3, "3 of 4 plots failed").stdout();
        let named = lines.lines().zip(["cut", "missing", "plot", "in "]);
        assert_eq!(named.filter(|(line, name)| line.contains(name)).count(), 4, "{lines}");
        let plots = dir.run(&format!("{line} --json")).json()["plots"].clone();
        assert_eq!([0, 1, 2, 3].map(|at| plots[at]["ok"] == true), [false, false, true, false]);
        assert_eq!(plots[2]["path"], "plot");
    }
}

#[test]
fn a_second_plot_is_not_taken_for_an_original_unless_it_is_one() {
    let (dir, _, plot) = Dir::plotted();
    dir.run("encode in other").ok();
    dir.run("verify plot other").fails(2, "other is itself a plot");
    dir.run("verify plot plot").fails(2, "--each");
    dir.pipe("verify other -", &plot).fails(2, "is itself a plot");
    dir.run("encode plot outer").ok();
    dir.run("verify outer plot").ok();
}

#[test]
fn a_shard_is_found_in_the_whole_original() {
    let (dir, mut input) = Dir::with_input(100 * PIECE);
    for (encoded, given) in
        [("", ""), ("--first-index 7", ""), ("--raw --iv KEY", "--raw --iv KEY")]
    {
        for (shard, start, end) in [(2, 33, 66), (3, 66, 100)] {
            dir.run(&format!("encode in shard --force --shard {shard}/3 {encoded}")).ok();
            let result = dir.run(&format!("verify shard in --json {given}")).ok().json();
            assert_eq!(result["place"], json!({ "start": start, "end": end }));
        }
    }
    // This is also the plot of an input that was cut off.
    dir.run("encode in first --shard 1/3").ok();
    dir.run("verify first in")
        .fails(3, "no piece is bad, and if it is meant to be a shard, add --shard 1/3");

    dir.run("encode in shard --force --shard 2/3").ok();
    input[33 * PIECE] ^= 1;
    dir.write("in", &input);
    dir.run("verify shard in").fails(3, "1 bad piece");
}

#[test]
fn a_shard_from_a_pipe_is_found_too() {
    let (dir, input) = Dir::with_input(100 * PIECE + 1);
    for (number, start, end) in [(2, 33, 67), (3, 67, 101)] {
        dir.run(&format!("encode in shard --force --shard {number}/3")).ok();
        let shard = dir.read("shard");
        let result = dir.pipe("verify - in --json", &shard).ok().json();
        assert_eq!(result["place"], json!({ "start": start, "end": end }));
        dir.pipe("verify - in", &shard[..offset(20)]).fails(3, "cut short");
        dir.pipe("verify shard -", &input).fails(3, "name the original as a file");
    }
}
