//! `cargo xtask release`.

mod archive;
mod checks;
mod metadata;
mod outside;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace;

/// Each command, and the package that it comes from.
const COMMANDS: [(&str, &str); 2] = [("sloth", "sloth-cli"), ("ethash", "ethash-gpu")];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Check, package, build and test, but do not tag.
    #[arg(long)]
    dry_run: bool,
    /// After tagging, publish the crates. This cannot be undone.
    #[arg(long, conflicts_with = "dry_run")]
    publish: bool,
}

pub(crate) fn run(sh: &Shell, Args { dry_run, publish }: Args) -> Result<()> {
    checks::tree(sh)?;
    let metadata = metadata::read(sh)?;
    let public = metadata::public(&metadata);
    let version = &checks::versions(&public)?;
    checks::changelog(&sh.read_file("CHANGELOG.md")?, version)?;
    let tag = format!("v{version}");
    let needs_tag = !dry_run && checks::tag_is_missing(sh, &tag)?;

    sh.set_var("CARGO_TARGET_DIR", workspace::build_dir());
    let dist = workspace::scratch("dist");
    sh.remove_path(&dist)?;
    sh.create_dir(&dist)?;

    // Cargo orders them by their dependencies. `outside` builds them, as their users will.
    let selection =
        &Vec::from_iter(public.iter().flat_map(|each| ["--package", each.name.as_str()]));
    cmd!(sh, "cargo package --locked --no-verify {selection...}").run()?;
    for package in &public {
        let file = format!("{}.crate", metadata::folder_name(package));
        sh.copy_file(workspace::scratch("package").join(file), &dist)?;
    }
    let archives = archive::build(sh, &metadata, version, &dist)?;
    outside::test(&public, &dist, &archives)?;
    eprintln!("Version {version} is packaged and tested in {}.", dist.display());

    if needs_tag {
        cmd!(sh, "git tag --annotate {tag} --message {version}").run()?;
    }
    if publish {
        cmd!(sh, "cargo publish --locked {selection...}").run()?;
    }
    Ok(())
}
