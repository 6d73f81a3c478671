//! The `ethash` command with OpenCL switched off, against the published crate `ethash`.

mod files;
mod run;
#[path = "../support/mod.rs"]
mod support;

use std::process::Stdio;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::run::{HEADER, answer, command, first_line, run, text};

/// The seal of a nonce in epoch 0.
fn oracle(nonce: u64) -> Value {
    static CACHE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut cache = vec![0; ethash::get_cache_size(0)];
        ethash::make_cache(&mut cache, ethash::get_seedhash(0));
        cache
    });
    let (header, size) = (HEADER[2..].parse().unwrap(), ethash::get_full_size(0));
    let (mix, hash) = ethash::hashimoto_light(header, nonce.to_be_bytes().into(), size, &CACHE);
    json!({
        "nonce": format!("0x{nonce:016x}"),
        "mix_digest": format!("{mix:#x}"),
        "hash": format!("{hash:#x}"),
    })
}

/// At difficulty 4.
fn solutions(start: u64, count: u64) -> Vec<Value> {
    let seals = (0..count).map(|offset| oracle(start.wrapping_add(offset)));
    seals.filter(|seal| text(seal, "hash") < "0x4").collect()
}

#[test]
fn hash_reads_numbers_and_hashes_as_people_write_them() {
    let bare = HEADER[2..].to_uppercase();
    for arguments in [
        "--block 0 --header HEADER --nonce 2748",
        &format!("--block 0x752f --header {bare} --nonce 0xabc --chain etc"),
        "--block 01 --header ␣HEADER\r\n --nonce ␣0X0000000000000ABC␣ --chain ETH",
        "--block 0 --header HEADER --nonce 00000000000002748",
    ] {
        assert_eq!(answer(&format!("hash {arguments}"), 0), oracle(2748));
    }
    let [plain, _] = run("hash --block 0 --header HEADER --nonce 2748", 0);
    assert!(plain.contains(&format!("hash        {}", text(&oracle(2748), "hash"))), "{plain}");
}

#[test]
fn verify_tells_valid_from_too_easy_from_forged() {
    let seal = &solutions(0, 20)[0];
    let verify = |digest: &str, difficulty: &str, status| {
        let block = format!("--block 0 --header HEADER --nonce {}", text(seal, "nonce"));
        answer(&format!("verify {block} --mix-digest {digest} --difficulty {difficulty}"), status)
    };
    let valid = verify(text(seal, "mix_digest"), "4", 0);
    assert_eq!((&valid["valid"], &valid["hash"]), (&json!(true), &seal["hash"]));
    let too_easy = verify(text(seal, "mix_digest"), "0x100000000000000000000000000000000", 1);
    assert!(too_easy["valid"] == false && text(&too_easy, "reason").contains("above the target"));
    for difficulty in ["1", "1000000000"] {
        assert!(text(&verify(HEADER, difficulty, 1), "reason").contains("mix digest"));
    }
}

#[test]
fn a_valid_proof_that_is_given_wrongly_gets_a_hint() {
    let hint = |block: u64, nonce: &str, seal: &Value, difficulty: u64| {
        let digest = text(seal, "mix_digest");
        let proof = format!("--nonce {nonce} --mix-digest {digest} --difficulty {difficulty}");
        run(&format!("verify --block {block} --header HEADER {proof}"), 1)[0].clone()
    };
    let seal = oracle(0x1234);
    let classic = answer("hash --chain etc --block 12000000 --header HEADER --nonce 5", 0);
    for (answer, expected) in [
        (hint(0, "1234", &seal, 1), "write 0x0000000000001234"),
        (hint(0, "0x3412000000000000", &seal, 1), "reversed: 0x0000000000001234"),
        (hint(0, "0x1234", &seal, u64::MAX), "not its totalDifficulty"),
        (hint(30_000, "0x1234", &seal, 1), "check --block"),
        (hint(12_000_000, "5", &classic, 1), "use --chain etc"),
    ] {
        assert!(answer.starts_with("invalid: ") && answer.contains(expected), "{answer}");
    }
}

#[test]
fn a_target_is_met_by_a_hash_that_equals_it() {
    let best = (0..20).map(oracle).min_by_key(|seal| text(seal, "hash").to_owned()).unwrap();
    let search = format!("search --block 0 --header HEADER --target {}", text(&best, "hash"));
    assert_eq!(answer(&format!("{search} --start 0 --first"), 0)["solutions"], json!([best]));
}

#[test]
fn solutions_are_printed_while_the_search_goes_on() {
    let search = "search --block 0 --header HEADER --difficulty 4 --start 0 --count 99999999999";
    let mut child = command(search).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let line = first_line(child.stdout.take().unwrap());
    assert!(line.starts_with(text(&solutions(0, 20)[0], "nonce")), "{line}");
    // The pipe is closed now, which ends the search.
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn devices_and_cache_answer_without_opencl() {
    assert!(run("devices", 0)[0].starts_with("cpu "));
    assert!(text(&answer("devices", 0), "no_devices").contains("OPENCL_DISABLE"));
    assert!(run("cache list", 0)[0].starts_with("the cache is off"));
}

#[test]
fn search_lists_every_solution_across_the_wrap() {
    let search = "search --block 0 --header HEADER --difficulty 4 --start 0xffffffffffffffe0";
    let expected = solutions(u64::MAX - 31, 150);
    let all = answer(&format!("{search} --count 150 --devices cpu --threads 1"), 0);
    assert_eq!((&all["outcome"], &all["solutions"]), (&json!("found"), &json!(expected)));
    assert_eq!(all["devices"][0]["hashes"], 150);

    let [first, notes] = run(&format!("{search} --count 150 --first"), 0);
    let [nonce, mix, hash] = ["nonce", "mix_digest", "hash"].map(|key| text(&expected[0], key));
    assert_eq!(first, format!("{nonce} {mix} {hash}\n"));
    assert!(notes.contains("searching on the CPU") && notes.contains("OPENCL_DISABLE"), "{notes}");
}

#[test]
fn a_search_without_a_start_picks_one_and_may_find_nothing() {
    let search = "search --block 0 --header HEADER --difficulty 0xffffffffffffffff --count";
    let [some, none] = [5, 0].map(|count| answer(&format!("{search} {count}"), 0));
    assert_ne!(some["start"], none["start"]);
    for found in [some, none] {
        assert_eq!((&found["outcome"], &found["solutions"]), (&json!("exhausted"), &json!([])));
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let search = "search --block 0 --header HEADER --count 1";
    let too_wide = format!("0x1{}", "0".repeat(64));
    for (line, cause) in [
        (&*format!("{search} --difficulty 0"), "at least 1"),
        (&format!("{search} --difficulty 1e9"), "unexpected 'e'"),
        (&format!("{search} --difficulty {too_wide}"), "256 bits"),
        (&format!("{search} --difficulty 1 --threads 0"), "1 to 1024"),
        (&format!("{search} --difficulty 1 --devices gpu"), "OPENCL_DISABLE"),
        ("hash --block 0 --header 0x1234 --nonce 0", "64 hex digits (32 bytes), and has 4"),
        ("hash --block 0 --header HEADER0 --nonce 0", "and has 65"),
        ("hash --block 0 --header é --nonce 0", "'é', is not a hex digit"),
        ("hash --block 0 --header HEADER --nonce abc", "hex after 0x"),
        ("hash --block 0 --header HEADER --nonce 0x", "no digits"),
        ("hash --block 0 --header HEADER --nonce 18446744073709551616", "64 bits"),
        ("hash --block 0 --header HEADER --nonce 4242424242424242", "0x4242424242424242 if"),
        ("verify --nonce 0000000000000042", "or 00000000000000042 if they are decimal"),
        ("verify", "provided: <FILE|--block <N>>"),
        ("verify --block 0 --header HEADER --nonce 0 --mix-digest HEADER", "--difficulty"),
        ("verify --block 0 --header HEADER --difficulty 1 --mix-digest HEADER", "--nonce"),
        ("verify file --nonce 0", "cannot be used with"),
        ("verify file --difficulty 1", "cannot be used with"),
        ("search --block 0 --difficulty 1 --first", "--header"),
        ("search --header HEADER --difficulty 1 --first", "--block"),
        ("search file --block 0 --first", "cannot be used with"),
        ("search --block 0 --header HEADER --difficulty 1", "--count <N>|--first"),
        (search, "--difficulty <D>|--target <HEX>"),
        (&format!("{search} --difficulty 1 --target HEADER"), "cannot be used with"),
        ("hash --block 12,000 --header HEADER --nonce 0", "unexpected ','"),
        ("hash --block 61440000 --header HEADER --nonce 0", "61439999"),
        ("bench --chain etc --block 0xffffffffffffffff", "122879999"),
    ] {
        let [stdout, stderr] = run(line, 2);
        assert!(stdout.is_empty() && stderr.contains(cause), "{line}: {stderr}");
    }
}

#[test]
fn bench_measures_the_cpu_when_there_is_nothing_else() {
    let figures = answer("bench --seconds 1 --threads 1", 0);
    assert_eq!(figures["dataset_size"], ethash::get_full_size(0));
    assert_eq!(figures["devices"][0]["name"], "cpu");
    assert!(figures["light_hash_seconds"].as_f64().unwrap() > 0.0);
}

#[test]
fn completions_and_the_manual_cover_the_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&format!("completions {shell}"), 0)[0].contains("mix-digest"));
    }
    let [manual, _] = run("man", 0);
    for part in [".TH ethash 1", r"mix\-digest", "DESCRIPTION", "OPENCL_DISABLE", "geth export"] {
        assert!(manual.contains(part), "{part}");
    }
}

/// Runs `line` through `env` with `option`, and sends `signal` once the command handles signals.
#[cfg(target_os = "linux")]
fn signalled(option: &str, line: &str, signal: &str) -> (Option<i32>, Value) {
    let mut search = run::command_through(&["env", option], &format!("{line} --json"));
    let mut child = search.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(first_line(child.stderr.as_mut().unwrap()).contains("searching on the CPU"));
    let kill = format!("kill -{signal} {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_stops_a_search_and_says_where_to_continue() {
    let search = "search --block 0 --header HEADER --difficulty 4 --start 7 --count 9999999";
    for signal in ["INT", "TERM", "HUP"] {
        let (status, stopped) = signalled("--default-signal", search, signal);
        assert_eq!((status, &stopped["outcome"]), (Some(130), &json!("stopped")));
        let searched = 9_999_999 - stopped["remaining"]["count"].as_u64().unwrap();
        assert_eq!(stopped["remaining"]["start"], format!("0x{:016x}", 7 + searched));
        assert_eq!(stopped["solutions"], json!(solutions(7, searched)));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_ends_a_benchmark_with_an_error_in_json() {
    let (status, error) = signalled("--default-signal", "bench --seconds 3600", "TERM");
    assert_eq!((status, &error["status"]), (None, &json!(143)));
}

#[cfg(target_os = "linux")]
#[test]
fn ignored_signals_stay_ignored() {
    let search = "search --block 0 --header HEADER --difficulty 999 --count 500";
    for signal in ["INT", "HUP"] {
        assert_eq!(signalled(&format!("--ignore-signal={signal}"), search, signal).0, Some(0));
    }
}
