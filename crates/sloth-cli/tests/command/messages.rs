use serde_json::Value;

use crate::support::*;

#[test]
fn a_run_ends_with_one_line_that_names_the_device() {
    let (dir, _) = Dir::with_input(MIB);
    for (line, start) in
        [("encode in plot", "encoded 1.05 MB in "), ("decode plot out", "decoded 1.05 MB in ")]
    {
        let run = dir.run(line).ok();
        let summary = run.stderr();
        assert!(summary.starts_with(start) && summary.contains("/s) on CPU"), "{summary}");
        assert_eq!(
            (summary.lines().count(), summary.contains('\r'), &*run.stdout()),
            (1, false, "")
        );
    }
    assert!(dir.run("verify plot in").ok().stdout().starts_with("plot matches in: "));
}

#[test]
fn quiet_says_nothing_and_verbose_more() {
    let (dir, _) = Dir::with_input(PIECE);
    for line in ["encode in plot -q", "-q decode plot out", "verify plot --quiet"] {
        let run = dir.run(line).ok();
        assert_eq!(run.stdout() + &run.stderr(), "", "{line}");
    }
    let details = dir.run("encode in plot -f --iv KEY --verbose").ok().stderr();
    assert!(details.contains(KEY) && details.contains("1 piece at"), "{details}");
}

#[test]
fn json_keeps_out_of_the_data() {
    let (dir, input) = Dir::with_input(PIECE + 1);
    let result = dir.run("encode in plot --json --iv KEY").ok().json();
    assert_eq!((&result["bytes"], &result["base_iv"]), (&4097.into(), &KEY.into()));
    assert_eq!(result["devices"][0]["pieces"], 2);
    let run = dir.run("decode plot - --json");
    assert_eq!(serde_json::from_str::<Value>(&run.stderr()).unwrap()["bytes"], 4097);
    assert!(run.bytes() == input);
    assert_eq!(dir.run("verify plot --json").ok().json()["ok"], true);
}

#[cfg(unix)]
#[test]
fn file_names_stay_text() {
    let (dir, name) = (Dir::new(), "a\"\n\u{1b}[2J");
    let run = Run::feed(dir.command("info --json").arg(name).spawn().unwrap(), &[]);
    let run = run.fails(1, r#"a"\n\u{1b}[2J"#);
    assert!(run.json()["error"].as_str().unwrap().contains(name));
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_ends_quietly() {
    let (dir, _) = Dir::with_input(3 * MIB);
    dir.run("encode in plot").ok();
    for line in ["encode in -", "decode plot -", "info plot", "man", "completions bash"] {
        // The shell makes the pipe, so that no child of another test can hold its reading end.
        let closed = "rm -f fifo; mkfifo fifo; exec 3<> fifo 4> fifo 3<&-";
        let run = dir.shell(&format!("{closed}; exec $SLOTH {line} >&4"));
        assert_eq!((run.0.status.code(), &*run.stderr()), (Some(141), ""), "{line}");
    }
}

#[test]
fn without_a_terminal_verbose_gives_progress_as_lines() {
    let (dir, _) = Dir::with_input(MIB);
    for (line, start) in [
        ("encode in plot", "encoding: 0 B of 1.05 MB (0%)"),
        ("verify plot", "verifying: 1.05 MB of"),
    ] {
        let lines = dir.run(&format!("{line} --verbose")).ok().stderr();
        assert!(lines.lines().any(|line| line.starts_with(start)), "{lines}");
    }
}

#[test]
fn completions_and_the_man_page_cover_the_options() {
    let dir = Dir::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(
            dir.run(&format!("completions {shell}")).ok().stdout().contains("public-key"),
            "{shell}"
        );
    }
    let page = dir.run("man").ok().stdout();
    for part in [".TH sloth 1", r"\-\-resume", "sloth verify", "retry", r"sloth\-partial"] {
        assert!(page.contains(part), "{part}");
    }
    for heading in
        ["DESCRIPTION", "RESUMING", "DAMAGE AND RESCUE", "EXIT STATUS", "ENVIRONMENT", "FILES"]
    {
        assert!(
            page.lines().any(|line| line.replace('"', "") == format!(".SH {heading}")),
            "{heading}"
        );
    }
}

#[test]
fn without_opencl_devices_and_bench_show_the_cpu_and_say_why() {
    let dir = Dir::new();
    let listing = dir.run("devices").ok().stdout();
    assert!(listing.starts_with("cpu ") && listing.contains("OPENCL_DISABLE"), "{listing}");
    assert_eq!(dir.run("devices --json").ok().json()["devices"], serde_json::json!([]));

    let bench = dir.run("bench --seconds 0.01 --layers 2 --json").ok().json();
    assert_eq!(bench["layers"], 2);
    assert!(bench["no_gpu"].as_str().unwrap().contains("OPENCL_DISABLE"));
    for (row, work) in ["encode", "decode"].into_iter().enumerate() {
        assert_eq!(bench["results"][row]["work"], work);
        assert!(bench["results"][row]["bytes_per_second"].as_f64().unwrap() > 0.0);
    }
    dir.run("bench --devices gpu").fails(4, "OPENCL_DISABLE");
}

#[test]
fn an_empty_cache_says_so() {
    let dir = Dir::new();
    assert!(dir.run("cache list").ok().stdout().starts_with("0 files"));
    assert!(dir.run("cache clear").ok().stdout().starts_with("removed 0 files"));
    assert!(dir.run("cache retry").ok().stdout().starts_with("no driver"));
    let off = dir.command("cache list").env("OPENCL_CACHE_DISABLE", "1").spawn().unwrap();
    assert!(Run::feed(off, &[]).ok().stdout().starts_with("the cache is off"));
}
