//! Makes the tables in `docs/performance.md` and the README's chart from `benches/results.json`.

mod chart;
mod table;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(crate) use self::table::cells;
use crate::results;

const RESULTS: &str = "benches/results.json";
const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/throughput.svg";

/// Merges `runs` into the results of the checkout at `root`, and rewrites what is made from them.
/// With `check`, fails if that is out of date instead.
pub fn update(root: &Path, runs: &[PathBuf], check: bool) -> Result<()> {
    for run in runs {
        results::merge(&root.join(RESULTS), results::load(run)?)?;
    }
    let rows = results::load(&root.join(RESULTS))?;
    let page =
        fs::read_to_string(root.join(PAGE)).with_context(|| format!("cannot read {PAGE}"))?;
    let page = (PAGE, table::fill(&page, &rows)?);
    for (path, text) in [page].into_iter().chain(chart::draw(&rows).map(|svg| (CHART, svg))) {
        if fs::read_to_string(root.join(path)).ok().as_ref() != Some(&text) {
            ensure!(!check, "{path} does not match {RESULTS}: run `cargo xtask bench-report`");
            fs::write(root.join(path), text)?;
        }
    }
    Ok(())
}

/// With commas between the thousands.
fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// With three significant digits, from 0.1 up.
fn rounded(number: f64) -> String {
    let decimals = [1.0, 10.0, 100.0].into_iter().filter(|&bound| number < bound).count();
    format!("{number:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Measure, Row};

    fn row(machine: &str, pieces: usize, seconds: f64) -> Row {
        let measure = |seconds| Measure { seconds, runs: 5, memory: None };
        Row {
            id: format!("encoder/{pieces}x1"),
            machine: machine.into(),
            work: "encode".into(),
            pieces,
            layers: 1,
            ours: measure(seconds),
            baseline: Some(measure(0.25).named("theirs")),
        }
    }

    #[test]
    fn merges_runs_fills_the_page_and_notices_edits() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let read = |path| fs::read_to_string(root.join(path)).unwrap();
        fs::create_dir(root.join("docs")).unwrap();
        fs::create_dir(root.join("benches")).unwrap();
        let runs = [root.join("first.json"), root.join("second.json")];
        results::merge(&runs[0], [row("A <&>", 262_144, 1.0), row("B", 262_144, 0.5)]).unwrap();
        results::merge(&runs[1], [row("A <&>", 262_144, 0.0625), row("A <&>", 256, 0.1)]).unwrap();

        fs::write(root.join(PAGE), "Prose.\n").unwrap();
        let error = update(root, &runs, false).unwrap_err().to_string();
        assert!(error.contains("<!-- bench encoder -->"), "{error}");

        fs::write(root.join(PAGE), "Before.\n<!-- bench encoder -->\nold\n<!-- end -->\nAfter.\n")
            .unwrap();
        update(root, &runs, false).unwrap();
        update(root, &[], true).unwrap();
        let page = read(PAGE);
        assert!(page.starts_with("Before.\n") && page.ends_with("<!-- end -->\nAfter.\n"));
        assert!(
            page.contains(
                "| encode | 262,144 | 62.5 ms | 17.2 GB/s | theirs | 4.29 GB/s | 4.00× |"
            )
        );
        assert!(
            page.contains("| 500 ms |") && !page.contains("| 1.00 s |") && !page.contains("old")
        );
        assert!(page.find("| 256 |") < page.find("| 262,144 |"));
        assert!(read(CHART).contains("A &lt;&amp;>") && read(CHART).contains(">17.2<"));

        fs::write(root.join(PAGE), page.replace("17.2", "19.2")).unwrap();
        assert!(update(root, &[], true).is_err());
    }
}
