//! The archive of the commands, laid out so that it can be unpacked over a prefix.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::COMMANDS;
use super::metadata::{Metadata, dependency_tree};
use crate::workspace;

/// Each shell, and where it looks for a command's completions below a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/COMMAND"),
    ("fish", "share/fish/vendor_completions.d/COMMAND.fish"),
    ("zsh", "share/zsh/site-functions/_COMMAND"),
];
const DOCUMENTS: [&str; 4] = ["CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "README.md"];

/// Puts the archive in `dist`, with the checksums of everything there, and returns its path.
pub(super) fn build(
    sh: &Shell,
    metadata: &Metadata,
    version: &str,
    dist: &Path,
) -> Result<PathBuf> {
    let name = format!("sloth-{version}-{}", cmd!(sh, "rustc --print host-tuple").read()?);
    let prefix = dist.join(&name);
    let selection = &COMMANDS.map(|(_, package)| ["--package", package]).concat();
    cmd!(sh, "cargo build --release --locked {selection...}").run()?;

    for (command, _) in COMMANDS {
        let program = sh.create_dir(prefix.join("bin"))?.join(command);
        sh.copy_file(workspace::scratch("release").join(command), &program)?;
        let generate = |path: String, args: &[&str]| {
            let text = cmd!(sh, "{program} {args...}").read()?;
            ensure!(text.contains(command), "`{command} {}` gave no usable text", args.join(" "));
            Ok(sh.write_file(prefix.join(path), text + "\n")?)
        };
        generate(format!("share/man/man1/{command}.1"), &["man"])?;
        for (shell, path) in COMPLETIONS {
            generate(path.replace("COMMAND", command), &["completions", shell])?;
        }
    }
    let documents = sh.create_dir(prefix.join("share/doc/sloth"))?;
    for document in DOCUMENTS {
        sh.copy_file(document, &documents)?;
    }
    cmd!(sh, "cp -r docs {documents}").run()?;
    sh.write_file(documents.join("LICENSES-THIRD-PARTY"), licences(sh, metadata, selection)?)?;

    let _cwd = sh.push_dir(dist);
    cmd!(sh, "tar --create --gzip --owner=0 --group=0 --sort=name --file {name}.tar.gz {name}")
        .run()?;
    sh.remove_path(&prefix)?;
    let files = sh.read_dir(dist)?;
    let names = files.iter().filter_map(|path| path.file_name());
    sh.write_file("SHA256SUMS", cmd!(sh, "sha256sum {names...}").read()? + "\n")?;
    Ok(dist.join(format!("{name}.tar.gz")))
}

/// The licence texts of the crates that are linked into the commands.
fn licences(sh: &Shell, metadata: &Metadata, selection: &[&str]) -> Result<String> {
    let linked = dependency_tree(sh, selection)?;
    let mut text = String::new();
    for package in metadata.packages.iter().filter(|package| package.source.is_some()) {
        if !linked.contains(&(package.name.clone(), package.version.clone())) {
            continue;
        }
        let licence = package.license.as_deref().unwrap_or("see below");
        text += &format!("==== {} ({licence}) ====\n\n", package.folder_name());
        for path in sh.read_dir(package.manifest_path.with_file_name(""))? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
            if path.is_file()
                && ["LICEN", "COPY", "NOTICE"].iter().any(|stem| name.starts_with(stem))
            {
                text += &(sh.read_file(path)? + "\n");
            }
        }
    }
    Ok(text)
}
