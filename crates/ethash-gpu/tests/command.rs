//! The `ethash` command with OpenCL switched off, against the published crate `ethash`.

use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::{Value, json};

const HEADER: &str = "0x00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ethash"));
    command.args(line.split(' ').map(|word| word.replace("HEADER", HEADER).replace('~', " ")));
    command.env("OPENCL_DISABLE", "1").env("OPENCL_CACHE_DISABLE", "1");
    command
}

/// Gives stdout and stderr. In `line`, `~` is a space within an argument.
fn run(line: &str, status: i32) -> [String; 2] {
    let Output { status: found, stdout, stderr } = command(line).output().unwrap();
    let streams = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(found.code(), Some(status), "{line}: {streams:?}");
    streams
}

fn answer(line: &str, status: i32) -> Value {
    serde_json::from_str(&run(&format!("{line} --json"), status)[0]).unwrap()
}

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

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap()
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
        "--block 01 --header ~HEADER\r\n --nonce ~0X0000000000000ABC~ --chain ETH",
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
    assert!(manual.contains(".TH ethash 1") && manual.contains(r"mix\-digest"), "{manual}");
}

#[cfg(unix)]
#[test]
fn a_signal_stops_a_search_and_says_where_to_continue() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let mut search =
        command("search --block 0 --header HEADER --difficulty 4 --start 7 --count 999999 --json");
    let mut child = search.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The note about the CPU comes once the signal is handled.
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let kill = Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status();
    assert!(kill.unwrap().success());

    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    let stopped: Value = serde_json::from_slice(&output.stdout).unwrap();
    let searched = 999_999 - stopped["remaining"]["count"].as_u64().unwrap();
    assert_eq!(stopped["outcome"], "stopped");
    assert_eq!(stopped["remaining"]["start"], format!("0x{:016x}", 7 + searched));
    assert_eq!(stopped["solutions"], json!(solutions(7, searched)));
}

#[cfg(unix)]
#[test]
fn a_search_under_nohup_outlives_a_hangup() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let search = command("search --block 0 --header HEADER --difficulty 999 --count 500");
    let mut nohup = Command::new("nohup");
    nohup.arg(search.get_program()).args(search.get_args());
    nohup.envs(search.get_envs().map(|(name, value)| (name, value.unwrap())));
    nohup.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = nohup.spawn().unwrap();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let kill = Command::new("sh").args(["-c", &format!("kill -HUP {}", child.id())]).status();
    assert!(kill.unwrap().success());
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(0));
}
