use std::fs;

use crate::support::*;

fn with_folders(length: usize, folders: &[&str]) -> Dir {
    let (dir, _) = Dir::with_input(length);
    folders.iter().for_each(|folder| fs::create_dir(dir.path(folder)).unwrap());
    dir
}

#[track_caller]
fn expect_shard(dir: &Dir, folder: &str, options: &str) {
    let expected = dir.run(&format!("encode in - {options}")).bytes();
    assert!(dir.read(&format!("{folder}/plot")) == expected, "{folder}");
    assert_eq!(fs::read_dir(dir.path(folder)).unwrap().count(), 1);
}

#[test]
fn each_folder_gets_its_shard_under_one_iv() {
    for (length, options) in [(4 * MIB + 5, "--layers 2"), (2 * PIECE, "--raw --public-key KEY")] {
        let dir = with_folders(length, &["a", "b", "c"]);
        let line = format!("encode --across a --across b --across c in plot --json {options}");
        let result = dir.run(&line).ok().json();
        assert_eq!(result["bytes"], length);
        let options = options.replace("--public-key KEY", "");
        let iv = result["base_iv"].as_str().unwrap();
        for (number, folder) in (1..).zip(["a", "b", "c"]) {
            expect_shard(&dir, folder, &format!("{options} --iv {iv} --shard {number}/3"));
        }
    }
}

#[test]
fn a_failed_disk_stops_only_its_shard_and_resume_finishes_it() {
    let dir = with_folders(3 * MIB, &["b", "c"]);
    let line = "encode --across a --across b --across c in plot --json --quiet";
    let run = dir.run(line);
    assert_eq!(run.0.status.code(), Some(1));
    assert!(run.stderr().contains("cannot write a") && run.stderr().contains("1 of 3 shards"));
    let first = run.json();
    assert_eq!([0, 1, 2].map(|at| first["shards"][at]["ok"] == true), [false, true, true]);

    fs::create_dir(dir.path("a")).unwrap();
    assert_eq!(dir.run(&format!("{line} --resume")).ok().json()["resumed_bytes"], 2 * MIB);
    let iv = first["base_iv"].as_str().unwrap();
    for (number, folder) in (1..).zip(["a", "b", "c"]) {
        expect_shard(&dir, folder, &format!("--iv {iv} --shard {number}/3"));
    }
}

/// The first shard goes to a FIFO that is not read until the second has its name.
#[cfg(unix)]
#[test]
fn a_stalled_disk_holds_no_other_back() {
    let dir = with_folders(12 * MIB, &["a", "b"]);
    let script =
        "mkfifo a/plot; $SLOTH encode --across a --across b in plot --iv KEY & exec 3< a/plot
        while [ ! -e b/plot ] && kill -0 $!; do sleep 0.01; done; cat <&3 > first; wait $!";
    dir.shell(script).ok();
    dir.run("join --shards 2 -o whole first b/plot").ok();
    dir.run("verify whole in").ok();
}

#[test]
fn an_older_plot_on_one_disk_does_not_decide_the_iv_of_unfinished_shards() {
    let dir = with_folders(4 * MIB, &["a", "b"]);
    dir.run("encode in a/plot").ok();
    dir.write(
        "b/plot.sloth-partial",
        &dir.run("encode in - --iv KEY --shard 2/2").bytes()[..GROUP],
    );
    let result =
        dir.run("encode --across a --across b in plot --force --resume --json").ok().json();
    assert_eq!(result["resumed_bytes"], MIB);
    expect_shard(&dir, "a", "--iv KEY --shard 1/2");
}
