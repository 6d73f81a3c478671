//! Uses the release as a stranger would, in a folder outside the checkout.

use std::path::Path;

use anyhow::{Result, ensure};
use cargo_metadata::Package;
use xshell::{Cmd, Shell, cmd};

use super::COMMANDS;
use super::archive::Archives;
use super::metadata::{dependency_tree, folder_name};
use crate::windows::Wine;
use crate::{install, workspace};

const IN_EVERY_PACKAGE: [&str; 3] = ["LICENSE-APACHE", "LICENSE-MIT", "README.md"];

/// Packages whose names start with the first may pull in none whose names start with the rest.
const KEPT_APART: [(&str, &[&str]); 5] = [
    ("sloth-cpu", &["cl-", "cl3", "opencl"]),
    ("sloth-plot", &["cl-", "cl3", "opencl", "clap"]),
    ("sloth-", &["ethash"]),
    ("cl-", &["sloth", "ethash", "opencl-kernels"]),
    ("ethash-", &["sloth"]),
];

pub(super) fn test(public: &[&Package], dist: &Path, archives: &Archives) -> Result<()> {
    let sh = &workspace::shell()?;
    install::apt(sh, &[install::POCL, &["unzip"]].concat())?;
    let (Archives { native, windows }, wine) = (archives, Wine::install(sh)?);
    let (root, commit) = (workspace::root(), cmd!(sh, "git rev-parse HEAD").read()?);
    sh.change_dir(dist);
    cmd!(sh, "sha256sum --check --quiet SHA256SUMS").run()?;

    let outside = sh.create_temp_dir()?;
    sh.change_dir(outside.path());
    sh.set_var("CARGO_TARGET_DIR", workspace::build_dir());
    sh.set_var("XDG_CACHE_HOME", outside.path().join("cache"));
    sh.set_var("OCL_ICD_VENDORS", install::POCL_ICD);
    sh.write_file("input", "Some text that ends inside a piece.\n".repeat(1000))?;

    sh.create_dir("archive")?;
    cmd!(sh, "tar --extract --strip-components=1 --directory archive --file {native}").run()?;
    try_installed(sh, &outside.path().join("archive"))?;
    cmd!(sh, "unzip -q -j {windows} '*.exe' -d windows").run()?;
    try_commands(sh, |command| wine.command(sh, &format!(r"windows\{command}.exe")))?;

    let (url, packages) = (format!("file://{}", root.display()), COMMANDS.map(|(_, name)| name));
    cmd!(sh, "cargo install --quiet --locked --root git --git {url} --rev {commit} {packages...}")
        .run()?;
    try_installed(sh, &outside.path().join("git"))?;

    unpack(sh, public, dist)?;
    for package in public {
        if packages.contains(&package.name.as_str()) {
            let folder = folder_name(package);
            cmd!(sh, "cargo install --quiet --root packages --path {folder}").run()?;
        }
        depend_on(sh, package)?;
    }
    try_installed(sh, &outside.path().join("packages"))
}

/// Unpacks the packages, and makes them stand in for the registry's below this folder.
fn unpack(sh: &Shell, public: &[&Package], dist: &Path) -> Result<()> {
    let mut config = String::from("[patch.crates-io]\n");
    for package in public {
        let (name, folder) = (&package.name, folder_name(package));
        // New file times, or cargo could take an earlier package's build for this one's.
        cmd!(sh, "tar --extract --touch --file {dist}/{folder}.crate").run()?;
        for file in IN_EVERY_PACKAGE {
            ensure!(
                sh.path_exists(Path::new(&folder).join(file)),
                "{name} is packaged without {file}"
            );
        }
        config += &format!("{name} = {{ path = \"{folder}\" }}\n");
    }
    Ok(sh.write_file(".cargo/config.toml", config)?)
}

/// Builds and runs a crate whose only dependency is this package's library, if it has one.
fn depend_on(sh: &Shell, package: &Package) -> Result<()> {
    let Package { name, version, targets, .. } = package;
    let Some(library) = targets.iter().find(|target| target.is_lib()) else { return Ok(()) };
    let user = format!("uses-{name}");
    let _cwd = sh.push_dir(sh.create_dir(&user)?);
    let main = format!("use {} as _;\n\nfn main() {{}}\n", library.name);
    workspace::write_package(sh, &user, &format!("{name} = \"={version}\""), &main)?;
    eprintln!("Depending on {name} alone");
    cmd!(sh, "cargo run --quiet").run()?;

    let tree = dependency_tree(sh, &[])?;
    ensure!(tree.iter().any(|(found, _)| name == found), "{name} is not in its user's tree");
    let rules = KEPT_APART.iter().filter(|(prefix, _)| name.starts_with(prefix));
    for prefix in rules.flat_map(|(_, forbidden)| *forbidden) {
        let found = tree.iter().find(|(other, _)| other.starts_with(prefix));
        ensure!(found.is_none(), "{name} pulls in {found:?}");
    }
    Ok(())
}

fn try_installed(sh: &Shell, prefix: &Path) -> Result<()> {
    try_commands(sh, |command| cmd!(sh, "{prefix}/bin/{command}"))
}

/// Encodes on PoCL, which takes the embedded kernels, and on the CPU; then decodes through pipes.
fn try_commands<'a>(sh: &'a Shell, program: impl Fn(&str) -> Cmd<'a>) -> Result<()> {
    for (command, _) in COMMANDS {
        program(command).arg("--version").run()?;
        program(command).arg("devices").run()?;
    }
    for devices in ["0", "cpu"] {
        let encode =
            program("sloth").args(["encode", "input", &format!("plot-{devices}"), "--force"]);
        encode.args(["--iv", &"5a".repeat(32), "--devices", devices]).run()?;
    }
    cmd!(sh, "cmp plot-0 plot-cpu").run()?;
    let decode = program("sloth").args(["decode", "-", "-"]).stdin(sh.read_binary_file("plot-0")?);
    ensure!(decode.output()?.stdout == sh.read_binary_file("input")?, "the decoding differs");
    Ok(())
}
