use crate::support::*;

fn with_key(dir: &Dir, option: &str, key: &str) -> Run {
    Run::feed(dir.command("encode in -").args([option, key]).spawn().unwrap(), &[])
}

#[test]
fn keys_are_taken_as_people_paste_them() {
    let (dir, _) = Dir::with_input(100);
    let upper = KEY.to_uppercase();
    let forms = [
        format!("0x{KEY}"),
        format!("0X{upper}"),
        format!(" \t{KEY}\r\n"),
        format!("\u{feff}{KEY}\u{a0}"),
        upper,
    ];
    for option in ["--iv", "--public-key"] {
        let expected = with_key(&dir, option, KEY).bytes();
        for key in &forms {
            assert!(with_key(&dir, option, key).bytes() == expected, "{key:?}");
        }
    }
}

#[test]
fn a_bad_key_has_its_cause_named() {
    let (dir, _) = Dir::with_input(100);
    with_key(&dir, "--iv", &KEY[1..]).fails(2, "has 63");
    with_key(&dir, "--iv", &format!("{KEY}00")).fails(2, "has 66");
    with_key(&dir, "--iv", "").fails(2, "has 0");
    with_key(&dir, "--public-key", &format!("0x{}", KEY.replace('a', "g")))
        .fails(2, "character 24, 'g'");
    with_key(&dir, "--iv", "00\n\n11").fails(2, r"character 3, '\n'");
    with_key(&dir, "--iv", "0é").fails(2, "character 2, 'é'");
}

#[test]
fn bad_options_get_one_line_and_leave_nothing() {
    let (dir, _) = Dir::with_input(2 * PIECE);
    let refusals = [
        ("encode in out --layers 0", 2, "from 1 to 4096"),
        ("encode in out --layers 4097", 2, "from 1 to 4096"),
        ("encode in out --layers -1", 2, "from 1 to 4096"),
        ("encode in out --threads 0", 2, "from 1 to 1024"),
        ("encode in out --first-index 1,000", 2, "plain digits"),
        ("encode in out --first-index 18446744073709551615", 2, "first index is too large"),
        (
            "encode in out --first-index 18446744073709551615 --shard 2/2",
            2,
            "first index is too large",
        ),
        ("encode in out --iv KEY --public-key KEY", 2, "cannot be used with"),
        ("encode in out --indices in", 2, "add --raw"),
        ("encode in out --raw --iv KEY --indices in --first-index 1", 2, "cannot be used with"),
        ("encode - out --raw --iv KEY --indices -", 2, "only one input"),
        ("encode in out --shard 0/2", 2, "from 1 to N"),
        ("encode in out --shard 3/2", 2, "from 1 to N"),
        ("encode in out --shard 2", 2, "K/N"),
        ("encode - out --shard 1/2", 2, "known size"),
        ("encode in - --resume", 2, "regular file"),
        ("encode in out --max-loss nan", 2, "from 0.01"),
        ("encode in out --cpu-backend sse", 2, &sloth_cpu::Backend::NAMES.join(", ")),
        ("encode in out --layer 2", 2, "--layers"),
        ("encode in", 2, "<OUT>"),
        ("encode in out --devices gpu", 4, "OPENCL_DISABLE"),
        ("encode in out --devices 0", 4, "OPENCL_DISABLE"),
        ("encode missing out", 1, "cannot open missing"),
        ("encode in missing/out", 1, "cannot write missing/out"),
        ("encode in .", 2, "is a folder"),
        ("encode in new/", 2, "is a folder"),
        ("decode in out --pieces 5-7", 2, "A..B"),
        ("decode in out --pieces 5..5", 2, "empty"),
        ("verify in in in", 2, "--each"),
        ("verify in --seed 1", 2, "--sample"),
        ("verify in --shard 1/2", 2, "ORIGINAL"),
        ("verify in in --extracted --pieces 1", 2, "--public-key"),
        ("encode in out --recheck end", 2, "--resume"),
        ("encode in out --across . --across ./", 2, "twice"),
        ("encode in ../out --across .", 2, "in each folder"),
        ("encode - out --across .", 2, "known size"),
        ("verify - -", 2, "only one input"),
    ];
    for (line, status, cause) in refusals {
        dir.run(line).fails(status, cause);
        assert_eq!(dir.names(), ["in"], "{line}");
    }
}

#[test]
fn the_limits_themselves_work() {
    let (dir, input) = Dir::with_input(1);
    dir.run("encode in plot --layers 4096 --first-index 18446744073709551615").ok();
    assert_eq!(dir.run("decode plot -").bytes(), input);
}

#[test]
fn options_that_contradict_the_header_are_refused() {
    let (dir, _) = Dir::with_input(100);
    let options = "--public-key KEY --layers 2 --first-index 3";
    dir.run(&format!("encode in plot {options}")).ok();
    dir.run(&format!("decode plot - {options} --devices cpu --threads 1")).ok();
    dir.run("decode plot out --iv KEY").fails(2, "another key or IV");
    dir.run("decode plot out --layers 1").fails(2, "2 layers");
    dir.run("verify plot --first-index 0").fails(2, "first index 3");
}

#[test]
fn help_shows_only_defaults_that_are_true_for_its_command() {
    let dir = Dir::new();
    let help = |command: &str| {
        let text = dir.run(&format!("{command} --help")).ok().stdout();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    for default in ["itself [default: random]", "[default: 1]", "[default: 0]"] {
        assert!(help("encode").contains(default), "{default}");
        for command in ["decode", "verify", "extract", "repair", "rekey"] {
            assert!(!help(command).contains(default), "{command}: {default}");
        }
    }
}
