//! What happens to OUT, and to whatever was there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

use crate::support::*;

#[test]
fn an_existing_output_needs_force_and_survives_failure() {
    let (dir, input) = Dir::with_input(2 * MIB + 1);
    let plot = dir.run("encode in -").bytes();
    dir.write("out", b"precious");
    dir.run("encode in out").fails(2, "--force");
    dir.pipe("decode - out", &plot).fails(2, "--force");
    dir.pipe("encode - out --force --raw --iv KEY", &input).fails(2, "whole pieces");
    dir.pipe("decode - out --force", &plot[..2 * GROUP]).fails(3, "cut short");
    assert_eq!(dir.read("out"), b"precious");
    dir.pipe("decode - out --force", &plot).ok();
    assert!(dir.read("out") == input);
    assert_eq!(dir.names(), ["in", "out"]);
}

#[test]
fn an_output_that_is_an_input_is_refused() {
    let (dir, _) = Dir::with_input(PIECE);
    dir.run("encode in in.plot").ok();
    fs::rename(dir.path("in.plot"), dir.path("in")).unwrap();
    let input = dir.read("in");
    dir.write("indices", &[0; 16]);
    symlink("in", dir.path("soft")).unwrap();
    for name in ["hard", "out.sloth-partial"] {
        fs::hard_link(dir.path("in"), dir.path(name)).unwrap();
    }
    for command in ["encode", "decode"] {
        for files in [
            "in in",
            "in ./in",
            "in soft",
            "soft in",
            "in hard",
            "- in < in",
            "in - >> in",
            "in out",
        ] {
            dir.shell(&format!("$SLOTH {command} --force {files}")).fails(2, "are the same file");
        }
    }
    dir.run("encode in indices -f --raw --iv KEY --indices indices").fails(2, "are the same file");
    assert!(dir.read("in") == input);
}

#[test]
fn special_files_are_written_to_and_stay() {
    let (dir, input) = Dir::with_input(MIB + 1);
    // Through a link, so that a fault here could not replace the machine's device.
    symlink("/dev/null", dir.path("null")).unwrap();
    dir.run("encode in null").ok();
    dir.shell("mkfifo fifo; $SLOTH encode in fifo & $SLOTH decode fifo out && wait $!").ok();
    assert!(dir.read("out") == input);
    assert!(fs::metadata(dir.path("fifo")).unwrap().file_type().is_fifo());
    assert!(fs::metadata(dir.path("null")).unwrap().file_type().is_char_device());
    dir.shell("$SLOTH encode in /dev/stdout --json > plot && $SLOTH verify plot in").ok();
    assert_eq!(dir.names(), ["fifo", "in", "null", "out", "plot"]);
}

#[test]
fn a_link_stays_and_its_target_is_written() {
    let (dir, _) = Dir::with_input(10);
    fs::create_dir(dir.path("disk")).unwrap();
    symlink("disk/link", dir.path("out")).unwrap();
    symlink("plot", dir.path("disk/link")).unwrap();
    dir.run("encode in out").ok();
    dir.run("encode in out --force").ok();
    assert!(dir.path("out").is_symlink());
    dir.run("verify disk/plot in").ok();
}

#[test]
fn private_data_stays_private() {
    let (dir, _) = Dir::with_input(10);
    let mode = |name| fs::metadata(dir.path(name)).unwrap().permissions().mode() & 0o777;
    fs::set_permissions(dir.path("in"), Permissions::from_mode(0o600)).unwrap();
    dir.write("plot.sloth-partial", b"left by a killed run, and readable by all");
    dir.shell("umask 022; $SLOTH encode in plot -f && $SLOTH decode plot out").ok();
    assert_eq!([mode("plot"), mode("out")], [0o600; 2]);
    dir.shell("umask 022; echo | $SLOTH encode - plot -f && echo | $SLOTH encode - new").ok();
    assert_eq!([mode("plot"), mode("new")], [0o600, 0o644]);
}

#[test]
fn awkward_inputs_and_names_work() {
    let (dir, input) = Dir::with_input(3 * PIECE);
    let longest = "n".repeat(255);
    dir.run(&format!("encode in {longest}")).ok();
    dir.run(&format!("verify {longest} in")).ok();
    let rest = dir.shell("(dd bs=100 count=1 > head; $SLOTH encode - -) < in | $SLOTH decode - -");
    assert!(rest.bytes() == input[100..]);
    dir.run("encode . out").fails(2, "is a folder");
    #[cfg(target_os = "linux")]
    {
        let plot = dir.run("encode /proc/version -").bytes();
        assert_eq!(dir.pipe("decode - -", &plot).bytes(), fs::read("/proc/version").unwrap());
        dir.shell("$SLOTH encode in - > /dev/full").fails(1, "No space left");
    }
}

#[test]
fn an_input_that_changes_during_the_run_is_refused() {
    let (dir, _) = Dir::with_input(4 * MIB);
    // The plot does not fit the pipe, so the run is still going when its first byte arrives.
    let line = "($SLOTH encode in -; echo $? > status) | (head -c 1; echo more >> in; cat) > plot";
    assert!(dir.shell(line).stderr().contains("changed while it was being read"));
    assert_eq!(dir.read("status"), b"2\n");
}

#[test]
fn a_new_version_of_the_input_is_told_from_a_touch_by_its_bytes() {
    let (dir, mut input) = Dir::with_input(4 * MIB);
    let expected = dir.run("encode in - --iv KEY").bytes();
    input[0] ^= 1;
    dir.write("other", &input);
    let meanwhile = |action: &str| {
        let encode = "($SLOTH encode in - --iv KEY; echo $? > status)";
        dir.shell(&format!("touch -r in other; {encode} | (head -c 1; {action}; cat) > plot"));
        dir.read("status")
    };
    assert_eq!(meanwhile("touch -d 2001-01-01 in"), b"0\n");
    assert!(dir.read("plot") == expected);
    assert_eq!(meanwhile("dd if=other of=in conv=notrunc; touch -r other in"), b"2\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_stated_size_is_only_a_hint() {
    let (dir, file) = (Dir::new(), "/sys/devices/system/cpu/online");
    assert_ne!(fs::metadata(file).unwrap().len(), fs::read(file).unwrap().len() as u64);
    dir.run(&format!("encode {file} plot")).ok();
    dir.run(&format!("verify plot {file}")).ok();
    assert_eq!(dir.run("decode plot -").bytes(), fs::read(file).unwrap());
}

#[test]
fn a_descriptor_is_written_through() {
    let (dir, _) = Dir::with_input(PIECE);
    let plot = dir.run("encode in - --iv KEY").bytes();
    dir.shell("exec 3> gone 4< gone; rm gone; $SLOTH encode in /dev/fd/3 --iv KEY && cat <&4 > a")
        .ok();
    dir.shell("ln -s /dev/fd/3 link; $SLOTH encode in link --iv KEY 3> b").ok();
    dir.write("c", &random(MIB));
    dir.shell("$SLOTH encode in /dev/fd/3 --iv KEY 3>> c").fails(2, "--force");
    dir.shell("$SLOTH encode in /dev/fd/3 --iv KEY --force 3>> c").ok();
    assert!(["a", "b", "c"].iter().all(|name| dir.read(name) == plot));
    assert_eq!(dir.names(), ["a", "b", "c", "in", "link"]);
}

#[test]
fn a_plot_that_passes_the_size_limit_is_refused_at_the_start() {
    let (dir, _) = Dir::with_input(MIB);
    let run = dir.shell("ulimit -f 1024; $SLOTH encode in plot");
    run.fails(1, "needs 1056768 bytes, and this process may write files of 524288");
    assert_eq!(dir.names(), ["in"]);
}

#[test]
fn a_limit_on_descriptors_is_named() {
    let (dir, _) = Dir::with_input(MIB);
    let mut refused = 0;
    for limit in 5..24 {
        let run = dir.shell(&format!("ulimit -n {limit}; exec $SLOTH encode in plot --force"));
        if !run.0.status.success() {
            run.fails(1, "Too many open files");
            refused += 1;
        }
    }
    assert!(refused > 0);
    dir.run("verify plot in").ok();
    assert_eq!(dir.names(), ["in", "plot"]);
}
