//! What Cargo says of the packages.

use anyhow::Result;
use cargo_metadata::{Metadata, MetadataCommand, Package};
use xshell::{Shell, cmd};

/// Ours, and all that they depend on.
pub(super) fn read(sh: &Shell) -> Result<Metadata> {
    Ok(MetadataCommand::new()
        .current_dir(sh.current_dir())
        .other_options(["--locked".to_owned()])
        .exec()?)
}

/// The packages that a release publishes.
pub(super) fn public(metadata: &Metadata) -> Vec<&Package> {
    metadata.workspace_packages().into_iter().filter(|package| package.publish.is_none()).collect()
}

/// What a package's `.crate` file unpacks to.
pub(super) fn folder_name(package: &Package) -> String {
    format!("{}-{}", package.name, package.version)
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
