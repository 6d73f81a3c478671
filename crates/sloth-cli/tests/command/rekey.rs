use crate::support::*;

#[test]
fn a_rekeyed_plot_is_the_plot_under_the_new_options() {
    for length in [0, 5, MIB, 2 * MIB + PIECE] {
        let (dir, _) = Dir::with_input(length);
        dir.run("encode in old --iv KEY --layers 2 --first-index 5").ok();
        let kept = [
            ("--public-key KEY", "--layers 2 --first-index 5"),
            ("--layers 1", "--iv KEY --first-index 5"),
            ("--iv KEY --layers 1 --first-index 0", ""),
        ];
        for (given, kept) in kept {
            let expected = dir.run(&format!("encode in - {given} {kept}")).bytes();
            dir.run(&format!("rekey old new --force {given}")).ok();
            assert!(dir.read("new") == expected, "{length} bytes, {given}");
            assert!(dir.pipe(&format!("rekey - - {given}"), &dir.read("old")).bytes() == expected);
        }
    }
}

#[test]
fn out_may_be_the_plot_only_with_force() {
    let (dir, _, plot) = Dir::plotted();
    dir.run("rekey plot plot").fails(2, "the same file");
    dir.run("rekey plot plot --force --resume").ok();
    assert!(dir.read("plot") != plot);
    dir.run("rekey plot plot --force --resume --iv KEY").ok();
    assert!(dir.read("plot") == plot);
    let again = dir.run("rekey plot plot --force --resume --iv KEY").ok();
    assert!(again.stderr().starts_with("finished already"));
    assert_eq!(dir.names(), ["in", "plot"]);
}

#[test]
fn an_unfinished_rekey_resumes() {
    let (dir, _, plot) = Dir::plotted();
    dir.run("encode in old").ok();
    dir.write("old.sloth-partial", &plot[..2 * GROUP]);
    let result = dir.run("rekey old old --iv KEY --force --resume --json").ok().json();
    assert_eq!(result["resumed_bytes"], 2 * MIB);
    assert!(dir.read("old") == plot);
}

#[test]
fn damage_is_status_3_and_leaves_the_plot() {
    let (dir, _, plot) = Dir::plotted();
    let flipped = |at: usize| [&plot[..at], &[plot[at] ^ 1], &plot[at + 1..]].concat();
    let other = dir.pipe("encode - - --iv KEY", &random(3 * MIB + 10 * PIECE + 2)).bytes();
    let spliced = [&plot[..2 * GROUP], &other[2 * GROUP..]].concat();
    let longer = [&plot[..], &[0]].concat();
    for bad in [&flipped(offset(700))[..], &flipped(GROUP + 20), &plot[..GROUP], &spliced, &longer]
    {
        dir.write("plot", bad);
        dir.run("rekey plot plot --force --public-key KEY").fails(3, "plot: ");
        dir.pipe("rekey - plot --force --public-key KEY", bad).fails(3, "standard input: ");
        assert!(dir.read("plot") == bad);
        assert_eq!(dir.names(), ["in", "plot"]);
    }
}
