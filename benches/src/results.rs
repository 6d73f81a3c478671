//! The JSON file: a list of rows, each with the machine that it was measured on.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sloth_cpu::PIECE_SIZE;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    /// The group, then whatever tells its rows apart, with slashes between.
    pub(crate) id: String,
    pub(crate) machine: String,
    pub(crate) work: String,
    pub(crate) pieces: usize,
    pub(crate) layers: usize,
    pub(crate) ours: Measure,
    pub(crate) baseline: Option<Baseline>,
}

/// What a row is compared with, on the same work.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) measure: Measure,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Measure {
    /// The median.
    pub(crate) seconds: f64,
    pub(crate) runs: usize,
    /// The most resident bytes in any run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) memory: Option<u64>,
}

impl Row {
    pub(crate) fn group(&self) -> &str {
        self.id.split('/').next().unwrap_or_default()
    }

    /// Bytes a second, counted once for each layer.
    pub(crate) fn rate(&self, measure: Measure) -> f64 {
        (self.pieces * self.layers * PIECE_SIZE) as f64 / measure.seconds
    }
}

impl Measure {
    pub(crate) fn named(self, name: impl Into<String>) -> Baseline {
        Baseline { name: name.into(), measure: self }
    }

    /// The same rate over `factor` times the work.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { seconds: self.seconds * factor, ..self }
    }
}

pub(crate) fn load(path: &Path) -> Result<Vec<Row>> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Adds rows to a file. Each replaces the row with its id and machine, if there is one.
pub(crate) fn merge(path: &Path, new: impl IntoIterator<Item = Row>) -> Result<()> {
    let mut rows = if path.exists() { load(path)? } else { Vec::new() };
    for row in new {
        match rows.iter_mut().find(|old| old.id == row.id && old.machine == row.machine) {
            Some(old) => *old = row,
            None => rows.push(row),
        }
    }
    // A row a line keeps diffs readable, and the rename survives a run that is cut off.
    let lines = rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    let temporary = path.with_extension("json.partial");
    fs::write(&temporary, format!("[\n{}\n]\n", lines.join(",\n")))
        .and_then(|()| fs::rename(&temporary, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
