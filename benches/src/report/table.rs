//! Markdown tables: one for each group and machine.

use anyhow::{Context, Result};

use super::{PAGE, grouped, rounded};
use crate::groups::GROUPS;
use crate::results::Row;

const END: &str = "<!-- end -->";
const COLUMNS: [(&str, &str); 8] = [
    ("Work", "---"),
    ("Pieces", "--:"),
    ("Time", "--:"),
    ("Rate", "--:"),
    ("Baseline", "---"),
    ("Its rate", "--:"),
    ("Ratio", "--:"),
    ("Peak memory", "--:"),
];

/// Replaces what stands between `<!-- bench GROUP -->` and the next `<!-- end -->`.
pub(super) fn fill(page: &str, rows: &[Row]) -> Result<String> {
    let mut page = page.to_owned();
    for (group, _) in GROUPS {
        let rows: Vec<_> = rows.iter().filter(|row| row.group() == group).collect();
        let marker = format!("<!-- bench {group} -->");
        if rows.is_empty() && !page.contains(&marker) {
            continue;
        }
        let parts = page.split_once(&marker);
        let parts = parts.and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
        let (before, after) =
            parts.with_context(|| format!("{PAGE} lacks {marker} or its {END}"))?;
        let tables: String = by_machine(&rows).into_iter().map(table).collect();
        page = format!("{before}{marker}\n{tables}\n{END}{after}");
    }
    Ok(page)
}

/// Splits rows by machine, in the order in which the machines first appear.
pub(super) fn by_machine<'a>(rows: &[&'a Row]) -> Vec<Vec<&'a Row>> {
    let mut sorted = rows.to_vec();
    sorted.sort_by_key(|row| {
        let machine = rows.iter().position(|first| first.machine == row.machine);
        (machine, rows.iter().position(|first| first.work == row.work), row.layers, row.pieces)
    });
    sorted.chunk_by(|a, b| a.machine == b.machine).map(<[_]>::to_vec).collect()
}

fn table(rows: Vec<&Row>) -> String {
    let body: Vec<_> = rows.iter().map(|row| cells(row)).collect();
    let line = |cells: [&str; 8]| {
        let used =
            (0..cells.len()).filter(|&column| body.iter().any(|row| !row[column].is_empty()));
        format!("| {} |\n", Vec::from_iter(used.map(|column| cells[column])).join(" | "))
    };
    let head = line(COLUMNS.map(|(title, _)| title)) + &line(COLUMNS.map(|(_, rule)| rule));
    let lines: String = body.iter().map(|row| line(row.each_ref().map(String::as_str))).collect();
    format!("\n{}:\n\n{head}{lines}", rows[0].machine)
}

pub(crate) fn cells(row: &Row) -> [String; 8] {
    let rate = |measure| scaled(row.rate(measure) / 1e6, &["MB/s", "GB/s"]);
    let layers = if row.layers == 1 { String::new() } else { format!(" × {} layers", row.layers) };
    let theirs = row.baseline.as_ref();
    let mebibytes = |bytes: u64| grouped(bytes.div_ceil(1 << 20) as usize);
    [
        row.work.clone(),
        grouped(row.pieces) + &layers,
        scaled(row.ours.seconds * 1e6, &["µs", "ms", "s"]),
        rate(row.ours),
        theirs.map(|theirs| theirs.name.clone()).unwrap_or_default(),
        theirs.map(|theirs| rate(theirs.measure)).unwrap_or_default(),
        theirs
            .map(|theirs| rounded(theirs.measure.seconds / row.ours.seconds) + "×")
            .unwrap_or_default(),
        match (row.ours.memory, theirs.and_then(|theirs| theirs.measure.memory)) {
            (Some(ours), Some(its)) => format!("{} MiB (its {})", mebibytes(ours), mebibytes(its)),
            (Some(ours), None) => format!("{} MiB", mebibytes(ours)),
            (None, _) => String::new(),
        },
    ]
}

/// In the first of `units` that keeps it below 1000; each is 1000 of the one before.
fn scaled(number: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if number >= 1000.0 && !larger.is_empty() => {
            scaled(number / 1000.0, larger)
        }
        _ => format!("{} {}", rounded(number), units[0]),
    }
}
