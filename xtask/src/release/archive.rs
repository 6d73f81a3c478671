//! The archives of the commands. This system's can be unpacked over a prefix.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cargo_metadata::Metadata;
use xshell::{Shell, cmd};

use super::COMMANDS;
use super::metadata::{dependency_tree, folder_name};
use crate::{install, windows, workspace};

/// Each shell, and where it looks for a command's completions below a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/COMMAND"),
    ("fish", "share/fish/vendor_completions.d/COMMAND.fish"),
    ("zsh", "share/zsh/site-functions/_COMMAND"),
];
const DOCUMENTS: [&str; 4] = ["CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "README.md"];

pub(super) struct Archives {
    pub(super) native: PathBuf,
    pub(super) windows: PathBuf,
}

/// Puts the archives in `dist`, with the checksums of everything there.
pub(super) fn build(
    sh: &Shell,
    metadata: &Metadata,
    version: &str,
    dist: &Path,
) -> Result<Archives> {
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    let selection = &COMMANDS.map(|(_, package)| ["--package", package]).concat();
    cmd!(sh, "cargo build --release --locked {selection...}").run()?;
    let compiler = windows::Compiler::install(sh)?;
    compiler.cargo(sh, "build").args(selection).run()?;

    let [native, windows] =
        [&host, windows::TARGET].map(|target| format!("sloth-{version}-{target}"));
    let (prefix, folder) = (dist.join(&native), sh.create_dir(dist.join(&windows))?);
    for (command, _) in COMMANDS {
        let program = sh.create_dir(prefix.join("bin"))?.join(command);
        sh.copy_file(workspace::scratch("release").join(command), &program)?;
        let generate = |path: PathBuf, args: &[&str]| {
            let text = cmd!(sh, "{program} {args...}").read()?;
            ensure!(text.contains(command), "`{command} {}` gave no usable text", args.join(" "));
            Ok(sh.write_file(path, text + "\n")?)
        };
        generate(prefix.join(format!("share/man/man1/{command}.1")), &["man"])?;
        for (shell, path) in COMPLETIONS {
            generate(prefix.join(path.replace("COMMAND", command)), &["completions", shell])?;
        }
        sh.copy_file(compiler.output().join(format!("{command}.exe")), &folder)?;
        generate(folder.join(format!("{command}.ps1")), &["completions", "powershell"])?;
    }
    for (documents, target) in
        [(prefix.join("share/doc/sloth"), &*host), (folder.clone(), windows::TARGET)]
    {
        sh.create_dir(&documents)?;
        for document in DOCUMENTS {
            sh.copy_file(document, &documents)?;
        }
        cmd!(sh, "cp -r docs {documents}").run()?;
        let selection = [selection, &["--target", target][..]].concat();
        sh.write_file(documents.join("LICENSES-THIRD-PARTY"), licences(sh, metadata, &selection)?)?;
    }

    install::apt(sh, &["zip"])?;
    let _cwd = sh.push_dir(dist);
    cmd!(sh, "tar --create --gzip --owner=0 --group=0 --sort=name --file {native}.tar.gz {native}")
        .run()?;
    cmd!(sh, "zip --quiet --recurse-paths -X {windows}.zip {windows}").run()?;
    sh.remove_path(&prefix)?;
    sh.remove_path(&folder)?;
    let files = sh.read_dir(dist)?;
    let names = files.iter().filter_map(|path| path.file_name());
    sh.write_file("SHA256SUMS", cmd!(sh, "sha256sum {names...}").read()? + "\n")?;
    Ok(Archives { native: dist.join(native + ".tar.gz"), windows: dist.join(windows + ".zip") })
}

/// The licence texts of the crates that are linked into the commands.
fn licences(sh: &Shell, metadata: &Metadata, selection: &[&str]) -> Result<String> {
    let linked = dependency_tree(sh, selection)?;
    let mut text = String::new();
    for package in metadata.packages.iter().filter(|package| package.source.is_some()) {
        if !linked.contains(&(package.name.to_string(), package.version.to_string())) {
            continue;
        }
        let licence = package.license.as_deref().unwrap_or("see below");
        text += &format!("==== {} ({licence}) ====\n\n", folder_name(package));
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
