//! `ethash search`.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cl_cli::{Console, counted, interrupt};
use ethash_gpu::{
    Chain, Epoch, Error, Goal, Header, LightCache, Nonces, Outcome, Seal, Search, Target,
};
use serde_json::{Value, json};

use crate::output::{DeviceSummary, HexSeal, hex_hash, hex_nonce};
use crate::progress::ProgressLine;
use crate::{arguments, files, hardware, status};

pub(crate) fn run(arguments: arguments::Search, chain: Chain, console: Console) -> Result<u8> {
    let (block, search) = request(&arguments)?;
    let epoch = Epoch::of_block(chain, block)?;
    console.detail(format_args!(
        "block {block}, epoch {}, seal hash {}, target {}",
        epoch.number(),
        hex_hash(&search.header),
        hex_hash(&search.target.to_be_bytes())
    ));

    interrupt::defer();
    // The devices compile their kernels while the light cache is built.
    let mut searcher = hardware::start(arguments.hardware, console)?;
    let mut line = ProgressLine::new(console, arguments.count);
    let cache = LightCache::new(epoch)?;
    let mut printer = SolutionPrinter { console, printed: 0 };
    let mut printing = Ok(());
    let result = searcher.search_with(&cache, &search, |progress| {
        line.update(progress);
        printing = printer.print_new(progress.solutions);
        if printing.is_err() || interrupt::is_pending() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    printing?;

    let mut failure = None;
    let (outcome, solutions, remaining) = match result {
        Ok(Outcome::Found(solutions)) => ("found", solutions, None),
        Ok(Outcome::Exhausted) => ("exhausted", Vec::new(), None),
        Ok(Outcome::Stopped(partial)) => ("stopped", partial.solutions, Some(partial.remaining)),
        // What was found before the last device failed is still worth having.
        Err(ref error @ Error::NoDeviceLeft { ref partial, .. })
            if partial.remaining != search.nonces =>
        {
            failure = Some(error.to_string());
            ("failed", partial.solutions.clone(), Some(partial.remaining))
        }
        Err(error) => return Err(error.into()),
    };
    printer.print_new(&solutions)?;
    let devices: Vec<_> = searcher.reports().iter().map(DeviceSummary::from).collect();
    let value = json!({
        "outcome": outcome,
        "start": hex_nonce(search.nonces.start),
        "count": search.nonces.count,
        "solutions": [],
        "remaining": remaining.map(range_to_json),
        "devices": devices,
    });
    let found = counted(solutions.len() as u64, "solution");
    let Some(Nonces { start, count }) = remaining else {
        let range = arguments.count.map_or(String::new(), |count| format!(" in {count} nonces"));
        let start = hex_nonce(search.nonces.start);
        console.summary(&value, format_args!("{found}{range} from {start}"))?;
        return Ok(status::SUCCESS);
    };
    console.result(&value, &[])?;
    console.note(format_args!(
        "{outcome} after {found}; continue with --start {} --count {count}",
        hex_nonce(start)
    ));
    match failure {
        Some(failure) => bail!(failure),
        None => Ok(status::STOPPED),
    }
}

/// The block's number, and what to search for.
fn request(arguments: &arguments::Search) -> Result<(u64, Search)> {
    let arguments::Search { file, work, start, count, first, .. } = arguments;
    let (block, header, target) = match file {
        Some(path) => {
            let header = only_header(path)?;
            let target = work.target().or(Target::from_difficulty(header.difficulty).ok());
            let target = target.with_context(|| {
                let (name, number) = (files::name(path), header.number);
                format!(
                    "{name}: block {number} has a difficulty of 0, as blocks after the merge \
                         do, and so no proof of work"
                )
            })?;
            (header.number, header.seal_hash(), target)
        }
        None => match (work.block, work.header, work.target()) {
            (Some(block), Some(header), Some(target)) => (block, header, target),
            _ => unreachable!("without a file, the parser requires these"),
        },
    };
    let count = count.unwrap_or(u64::MAX);
    let nonces = start.map_or_else(|| Nonces::random(count), |start| Nonces { start, count });
    let goal = if *first { Goal::First } else { Goal::All };
    Ok((block, Search { header, target, nonces, goal }))
}

fn only_header(path: &Path) -> Result<Header> {
    let mut blocks = files::blocks(path)?.take(2).collect::<Result<Vec<_>>>()?;
    ensure!(blocks.len() == 1, "{} holds several blocks; a search takes one", files::name(path));
    let (_, block) = blocks.remove(0);
    Ok(block.header)
}

fn range_to_json(nonces: Nonces) -> Value {
    json!({ "start": hex_nonce(nonces.start), "count": nonces.count })
}

/// Prints each solution once, as soon as it is known, so that none is lost to a kill.
struct SolutionPrinter {
    console: Console,
    printed: usize,
}

impl SolutionPrinter {
    /// `solutions` is all of them so far.
    fn print_new(&mut self, solutions: &[Seal]) -> io::Result<()> {
        for &seal in solutions.iter().skip(self.printed) {
            let seal = HexSeal::from(seal);
            let line = format!("{} {} {}", seal.nonce, seal.mix_digest, seal.hash);
            self.console.entry("solutions", &json!(seal), &line)?;
            self.printed += 1;
        }
        Ok(())
    }
}
