use crate::support::*;

#[test]
fn every_length_round_trips_alike_through_files_and_pipes() {
    let near = |size: usize| [size - 1, size, size + 1];
    for length in
        [0, 1, MIB - PIECE, 9 * MIB + 5].into_iter().chain([PIECE, MIB, 4 * MIB].map(near).concat())
    {
        let (dir, input) = Dir::with_input(length);
        dir.run("encode in plot --iv KEY").ok();
        let plot = dir.read("plot");
        assert!(dir.pipe("encode - - --iv KEY", &input).bytes() == plot, "{length} bytes");
        dir.run("decode plot out").ok();
        assert!(dir.read("out") == input, "{length} bytes");
        assert!(dir.pipe("decode - -", &plot).bytes() == input, "{length} bytes");
        dir.run("verify plot in").ok();
        dir.pipe("verify plot -", &input).ok();
        assert_eq!(dir.run("info plot --json").ok().json()["length"], length);
        assert_eq!(dir.pipe("info - --json", &plot).ok().json()["length"], length);
        assert_eq!(dir.names(), ["in", "out", "plot"]);
    }
}

#[test]
fn the_default_iv_is_random_and_encodes_all_ones() {
    let dir = Dir::new();
    dir.write("in", &[0xff; 3 * PIECE]);
    let plots = [(); 2].map(|()| dir.run("encode in -").bytes());
    assert!(plots[0][PIECE..] != plots[1][PIECE..]);
    assert!(dir.pipe("decode - -", &plots[0]).bytes() == dir.read("in"));
}

#[test]
fn a_block_beyond_the_prime_is_named_and_leaves_nothing() {
    let (dir, mut input) = Dir::with_input(6 * MIB);
    for piece in [1300, 1400] {
        // All ones once the IV, which is zero but for the index, has been mixed in.
        let block = &mut input[piece * PIECE..][..32];
        block.fill(0xff);
        block[24..].copy_from_slice(&(!(piece as u64)).to_le_bytes());
    }
    dir.write("in", &input);
    dir.run(&format!("encode in plot --iv {}", "0".repeat(64))).fails(2, "piece 1300 of in");
    assert_eq!(dir.names(), ["in"]);
}

#[test]
fn threads_back_ends_and_buffer_sizes_give_the_same_bytes() {
    let (dir, _) = Dir::with_input(MIB + 70 * PIECE + 9);
    let encode = |options: &str| dir.run(&format!("encode in - --iv KEY --layers 2 {options}"));
    let expected = encode("").bytes();
    for options in ["--threads 1", "--threads 7", "--devices cpu", "--max-loss 0.01"] {
        assert!(encode(options).bytes() == expected, "{options}");
    }
    for name in sloth_cpu::Backend::NAMES {
        let run = encode(&format!("--cpu-backend {name}"));
        if name.parse::<sloth_cpu::Backend>().is_ok() {
            assert!(run.stderr().contains(name), "{}", run.stderr());
            assert!(run.bytes() == expected, "{name}");
        } else {
            run.fails(2, "this CPU cannot run");
        }
    }
}

#[test]
fn ranges_decode_from_files_and_pipes() {
    let (dir, input) = Dir::with_input(2 * MIB + 10 * PIECE + 7);
    dir.run("encode in plot --first-index 99").ok();
    let plot = dir.read("plot");
    let ranges = [
        ("0..1", 0..1),
        ("255..257", 255..257),
        ("256..512", 256..512),
        ("3..=4", 3..5),
        ("..300", 0..300),
        ("520..", 520..523),
        ("7..523", 7..523),
        ("522", 522..523),
    ];
    for (text, pieces) in ranges {
        let at = |piece: usize| (piece * PIECE).min(input.len());
        let expected = &input[at(pieces.start)..at(pieces.end)];
        dir.run(&format!("decode plot out --force --pieces {text}")).ok();
        assert!(dir.read("out") == expected, "{text}");
        assert!(
            dir.pipe(&format!("decode - - --pieces {text}"), &plot).bytes() == expected,
            "{text}"
        );
        dir.run(&format!("verify plot in --pieces {text}")).ok();
    }
    for text in ["0..524", "523..", "524..", "600..601", "1,9999"] {
        dir.run(&format!("decode plot none --pieces {text}")).fails(2, "holds pieces 0..523");
        dir.pipe(&format!("decode - none --pieces {text}"), &plot).fails(2, "holds pieces 0..523");
    }
    dir.run("decode plot none --pieces 18446744073709551615..").fails(2, "passes the end");
    assert_eq!(dir.names(), ["in", "out", "plot"]);
}

#[test]
fn lists_of_pieces_are_decoded_in_their_order() {
    let (dir, input, plot) = Dir::plotted();
    let of = |pieces: &[usize]| -> Vec<u8> {
        pieces.iter().flat_map(|&piece| input.chunks(PIECE).nth(piece).unwrap()).copied().collect()
    };
    assert!(
        dir.run("decode plot - --pieces 778,5,255..257,5").bytes() == of(&[778, 5, 255, 256, 5])
    );
    assert!(dir.pipe("decode - - --pieces 5,7,300,778", &plot).bytes() == of(&[5, 7, 300, 778]));
    dir.pipe("decode - - --pieces 7,5", &plot).fails(2, "does not rise");
    let checked = dir.pipe("verify - in --pieces 700,5,5 --json", &plot).ok().json();
    assert_eq!(checked["bytes"], 2 * PIECE);
}

#[test]
fn shards_with_headers_decode_to_their_shares() {
    let (dir, input) = Dir::with_input(10 * PIECE + 1);
    let mut joined = Vec::new();
    for (shard, first_index) in [(1, 5), (2, 8), (3, 12)] {
        dir.run(&format!("encode in plot -f --first-index 5 --shard {shard}/3")).ok();
        assert_eq!(dir.run("info plot --json").json()["first_index"], first_index);
        dir.run(&format!("verify plot in --shard {shard}/3")).ok();
        joined.extend(dir.run("decode plot -").bytes());
    }
    assert!(joined == input);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_follow_the_input() {
    use std::io::Write;
    use std::process::Stdio;

    let dir = Dir::new();
    let mut encode = dir.command("encode - - --threads 2").spawn().unwrap();
    let plot = encode.stdout.take().unwrap();
    let decode =
        dir.command("decode - - --threads 2").stdin(plot).stdout(Stdio::null()).spawn().unwrap();
    // Without IFMA the full amount takes too long.
    let (mebibytes, limit) =
        if sloth_cpu::Backend::best().name() == "ifma" { (300, 200) } else { (64, 56) };
    let chunk = random(MIB);
    for _ in 0..mebibytes {
        encode.stdin.as_mut().unwrap().write_all(&chunk).unwrap();
    }
    for child in [&encode, &decode] {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let kibibytes: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
        assert!(kibibytes < limit << 10, "{peak}");
    }
    Run::feed(encode, &[]).ok();
    Run::feed(decode, &[]).ok();
}
