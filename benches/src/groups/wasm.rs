//! `sloth-cpu` in WebAssembly without SIMD, under Node, one piece a call.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use crate::incumbent::NAME;
use crate::input::Input;
use crate::race::{Contender, Effort, Sample};
use crate::results::Row;
use crate::{Bench, machine};

/// `cargo xtask bench` builds it from `benches/wasm/lib.rs`, and puts it beside this program.
const MODULE: &str = "sloth-bench.wasm";

/// The operation, and the calls that are timed together.
const CASES: [(&str, usize); 2] = [("encode", 8), ("decode", 128)];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let version = Command::new("node").arg("--version").output().context("cannot run `node`")?;
    let version = String::from_utf8(version.stdout)?;
    for (operation, calls) in CASES {
        let id = format!("wasm/{operation}");
        if !bench.wants(&id) {
            continue;
        }
        let input = &Input::new(calls);
        let encoded = &input.encoded(calls)?;
        let contender = |side: &str| -> Result<Contender> {
            let mut node = Node::start(&format!("{side}_{operation}"), calls)?;
            Ok(Box::new(move || {
                // Node's own clock leaves out the pipes.
                let mut seconds = 0.0;
                let call = |pieces: &mut [u8], ivs: &[u8]| {
                    seconds = node.call(pieces, ivs).context("Node failed")?;
                    Ok(())
                };
                match operation {
                    "encode" => input.encode(calls, 1, call)?,
                    _ => input.decode(encoded, call)?,
                };
                Ok(Sample { seconds: seconds / calls as f64, memory: None })
            }))
        };
        let mut contenders = vec![contender("our")?];
        if bench.incumbent.is_some() {
            contenders.push(contender("their")?);
        }
        let measures = Effort::STEADY.race(contenders)?;
        bench.record(Row {
            id,
            machine: format!("Node {}; {}", version.trim(), machine::cpu()?),
            work: operation.into(),
            pieces: 1,
            layers: 1,
            ours: measures[0],
            baseline: measures.get(1).map(|theirs| theirs.named(NAME)),
        })?;
    }
    Ok(())
}

/// A process that runs one of the module's functions on request.
struct Node(Child);

impl Node {
    fn start(function: &str, pieces: usize) -> Result<Self> {
        let module = std::env::current_exe()?.with_file_name(MODULE);
        ensure!(module.exists(), "{} is missing: run `cargo xtask bench wasm`", module.display());
        let child = Command::new("node")
            .args(["--eval", include_str!("../../wasm/serve.js")])
            .arg(module)
            .args([function, &(pieces * (PIECE_SIZE + IV_SIZE)).to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        Ok(Self(child))
    }

    /// Replaces the pieces by the function's output, and returns the seconds that it took.
    fn call(&mut self, pieces: &mut [u8], ivs: &[u8]) -> Result<f64> {
        let request = self.0.stdin.as_mut().expect("it is piped");
        request.write_all(pieces)?;
        request.write_all(ivs)?;
        let (reply, mut seconds) = (self.0.stdout.as_mut().expect("it is piped"), [0; 8]);
        reply.read_exact(&mut seconds)?;
        reply.read_exact(pieces)?;
        reply.read_exact(&mut vec![0; ivs.len()])?;
        Ok(f64::from_le_bytes(seconds))
    }
}

impl Drop for Node {
    /// Waiting closes the input, which ends the process.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
