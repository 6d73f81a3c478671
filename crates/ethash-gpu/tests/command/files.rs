//! `verify` and `search` on files of blocks.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::sync::LazyLock;

use ethash_gpu::{Chain, Epoch, Header, LightCache, U256};
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::run::{answer, command, first_line, run, text};
use crate::support::{mine, reply};

fn header(number: u64) -> Header {
    static CACHE: LazyLock<LightCache> =
        LazyLock::new(|| LightCache::new(Epoch::numbered(0).unwrap()).unwrap());
    mine(&CACHE, number, 20)
}

fn lines(replies: &[Value]) -> String {
    replies.iter().map(|reply| format!("{reply}\n")).collect()
}

/// Gives the file's path as an argument for [`run`].
fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    path.to_str().unwrap().replace(' ', "␣")
}

#[test]
fn blocks_verify_as_nodes_and_shells_save_them() {
    let (folder, json, rlp) = (TempDir::new().unwrap(), reply(&header(1)), header(2).to_rlp());
    let utf_16 = format!("\u{feff}{json:#}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(&rlp).unwrap();
    let merged = Header { number: 15_537_394, base_fee: Some(U256::ONE), ..Header::default() };
    let contents = [
        format!("\u{feff}{json}\r\n").into_bytes(),
        utf_16,
        rlp,
        gzip.finish().unwrap().repeat(2),
        lines(&[reply(&Header::default()), reply(&merged)]).into_bytes(),
    ];
    let paths = contents.iter().enumerate().map(|(n, bytes)| write(&folder, &n.to_string(), bytes));
    let line = format!("verify {}", paths.collect::<Vec<_>>().join(" "));

    let [report, details] = run(&format!("{line} --verbose"), 0);
    let without = "1 genesis (no proof of work), 1 after the merge (no proof of work)";
    assert_eq!(report, format!("7 blocks: 5 valid, {without}\n"));
    assert!(details.contains(&hex::encode(header(2).seal_hash())), "{details}");
    let counts = json!({
        "valid": true, "failures": [], "blocks": 7, "valid_blocks": 5, "invalid_blocks": 0,
        "genesis_blocks": 1, "blocks_after_merge": 1,
    });
    assert_eq!(answer(&format!("{line} --threads 1"), 0), counts);
}

#[test]
fn each_failure_is_named_with_a_hint() {
    let changed = |header: Header, name: &str, value: &str| {
        let mut reply = reply(&header);
        reply["result"][name] = value.into();
        reply
    };
    let classic = LightCache::new(Epoch::of_block(Chain::EthereumClassic, 11_700_000).unwrap());
    let classic = mine(&classic.unwrap(), 11_700_000, 1);
    let merged = Header { number: 15_537_394, ..Header::default() };
    let cases = [
        (changed(header(1), "hash", &"00".repeat(32)), "stated hash", "only the stated hash"),
        (changed(header(2), "gasUsed", "0x1"), "stated hash", "a field was changed"),
        (changed(header(3), "baseFeePerGas", "0x0"), "stated hash", "without baseFeePerGas"),
        (changed(merged, "gasUsed", "0x1"), "stated hash", "a field was changed"),
        (reply(&Header { difficulty: U256::MAX, ..header(4) }), "above the target", "forged"),
        (reply(&Header { difficulty: U256::ONE, ..header(5) }), "mix digest", "other epochs"),
        (reply(&Header { difficulty: U256::ZERO, ..header(6) }), "difficulty is 0", "15537394"),
        (reply(&classic), "mix digest", "valid on Ethereum Classic: use --chain etc"),
    ];
    let mut replies = vec![reply(&header(7))];
    replies.extend(cases.iter().map(|(reply, ..)| reply.clone()));
    let folder = TempDir::new().unwrap();
    let file = write(&folder, "blocks", lines(&replies));

    let report = answer(&format!("verify {file}"), 1);
    assert_eq!((&report["valid"], &report["invalid_blocks"]), (&json!(false), &json!(8)));
    for (n, (_, reason, hint)) in cases.iter().enumerate() {
        let failure = &report["failures"][n];
        assert_eq!(failure["place"], format!("line {}", n + 2));
        assert!(text(failure, "reason").contains(reason), "{failure}");
        assert!(text(failure, "hint").contains(hint), "{failure}");
    }
    let [plain, _] = run(&format!("verify {file} --chain etc --quiet"), 1);
    assert!(plain.contains("blocks, line 8: block 6 is invalid: its difficulty is 0"), "{plain}");
    assert!(plain.ends_with("9 blocks: 2 valid, 7 invalid\n"), "{plain}");
}

#[test]
fn bad_input_is_status_2_after_the_failures_before_it() {
    let (folder, invalid) = (TempDir::new().unwrap(), Header { number: 9, ..Header::default() });
    let mut pending = reply(&header(1));
    pending["result"]["nonce"] = Value::Null;
    let too_high =
        reply(&Header { number: 61_440_000, difficulty: U256::ONE, ..Header::default() });
    for (second, message) in [
        ("{\"result\":".into(), "bad, line 2: the input is cut short"),
        (pending.to_string(), "bad, line 2: block 1 lacks its nonce"),
        (too_high.to_string(), "bad, line 2: block 61440000 is past the last"),
    ] {
        let file = write(&folder, "bad", format!("{}\n{second}", reply(&invalid)));
        let report = answer(&format!("verify {file}"), 2);
        assert_eq!((&report["failures"][0]["number"], &report["status"]), (&json!(9), &json!(2)));
        assert!(text(&report, "error").contains(message), "{report}");
    }
    assert!(run("verify -", 2)[1].contains("standard input, line 1: the input is empty"));
    let file = write(&folder, "first", invalid.to_rlp());
    let [report, error] = run(&format!("verify {file} {file}.missing"), 2);
    assert!(report.is_empty() && error.contains("first.missing"), "{error}");
}

#[test]
fn a_failure_is_reported_while_the_input_is_still_open() {
    let mut child =
        command("verify -").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let block = reply(&Header { number: 9, ..Header::default() });
    child.stdin.as_mut().unwrap().write_all(format!("[{block}").as_bytes()).unwrap();
    assert!(first_line(child.stdout.as_mut().unwrap()).contains("block 9 is invalid"));
    child.stdin.take().unwrap().write_all(b"]").unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(1));
}

#[test]
fn a_search_seals_the_header_in_a_file() {
    let (folder, sealed) = (TempDir::new().unwrap(), header(8));
    let mut template = reply(&sealed);
    for name in ["hash", "nonce", "mixHash"] {
        template["result"][name] = Value::Null;
    }
    let file = write(&folder, "template", template.to_string());
    let found = answer(&format!("search {file} --start 0 --first"), 0);
    assert_eq!(found["solutions"][0]["nonce"], reply(&sealed)["result"]["nonce"]);
    assert_eq!(found["solutions"][0]["mix_digest"], reply(&sealed)["result"]["mixHash"]);
    let easier = answer(&format!("search {file} --difficulty 1 --count 3"), 0);
    assert_eq!(easier["solutions"].as_array().unwrap().len(), 3);

    for (bytes, cause) in [
        (sealed.to_rlp().repeat(2), "several blocks"),
        (Header { number: 15_537_394, ..Header::default() }.to_rlp(), "no proof of work"),
    ] {
        let file = write(&folder, "refused", bytes);
        assert!(run(&format!("search {file} --first"), 2)[1].contains(cause));
    }
}
