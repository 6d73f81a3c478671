//! What `cargo metadata` says.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use xshell::{Shell, cmd};

#[derive(Deserialize)]
pub(super) struct Metadata {
    /// Ours, and all that they depend on.
    pub(super) packages: Vec<Package>,
}

#[derive(Default, Deserialize)]
pub(super) struct Package {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) license: Option<String>,
    pub(super) manifest_path: PathBuf,
    pub(super) dependencies: Vec<Dependency>,
    pub(super) targets: Vec<Target>,
    /// `None` for ours.
    pub(super) source: Option<String>,
    /// `None` unless publishing is restricted.
    pub(super) publish: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Dependency {
    pub(super) name: String,
    pub(super) req: String,
    /// `None` for a normal dependency.
    pub(super) kind: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Target {
    pub(super) name: String,
    pub(super) kind: Vec<String>,
}

impl Metadata {
    pub(super) fn read(sh: &Shell) -> Result<Self> {
        Ok(serde_json::from_str(&cmd!(sh, "cargo metadata --locked --format-version 1").read()?)?)
    }

    /// The packages that a release publishes.
    pub(super) fn public(&self) -> Vec<&Package> {
        self.packages
            .iter()
            .filter(|each| each.source.is_none() && each.publish.is_none())
            .collect()
    }
}

impl Package {
    /// What its `.crate` file unpacks to.
    pub(super) fn folder_name(&self) -> String {
        format!("{}-{}", self.name, self.version)
    }
}

/// The name and version of each package that goes into a build, as `cargo tree` selects it.
pub(super) fn dependency_tree(sh: &Shell, selection: &[&str]) -> Result<Vec<(String, String)>> {
    let tree = cmd!(sh, "cargo tree --quiet --edges normal --prefix none {selection...}").read()?;
    let parse = |line: &str| {
        let (name, rest) = line.split_once(" v")?;
        Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
    };
    Ok(tree.lines().filter_map(parse).collect())
}
