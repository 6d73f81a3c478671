//! The workspace's own binaries and libraries, for tests to run.

use std::collections::BTreeMap;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

/// The path of a package's binary, such as `binary("sloth-cli", "sloth")`.
///
/// Under Cargo it is built first. Otherwise it must lie beside the test executable, or one folder
/// up.
pub fn binary(package: &str, name: &str) -> PathBuf {
    locate(&["--package", package, "--bin", name], &format!("{name}{EXE_SUFFIX}"))
        .unwrap_or_else(|missing| panic!("{missing}"))
}

pub(super) fn fault_library() -> Result<PathBuf, String> {
    locate(&["--package", "faulty-opencl"], &format!("{DLL_PREFIX}faulty_opencl{DLL_SUFFIX}"))
}

fn locate(target: &[&str], file: &str) -> Result<PathBuf, String> {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let Some(cargo) = std::env::var_os("CARGO") else {
        let executable = std::env::current_exe().expect("the test's own path");
        let mut places = executable.ancestors().skip(1).take(2).map(|folder| folder.join(file));
        return places.find(|path| path.is_file()).ok_or(format!("needs {file} beside the test"));
    };
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(built.entry(file.to_owned()).or_insert_with(|| build(cargo.as_ref(), target, file)).clone())
}

fn build(cargo: &Path, target: &[&str], file: &str) -> PathBuf {
    let output = Command::new(cargo)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--message-format=json-render-diagnostics"])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .args(target)
        .output()
        .expect("running Cargo");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .filter_map(|message| message.ok()?["filenames"].as_array().cloned())
        .flatten()
        .filter_map(|path| path.as_str().map(PathBuf::from))
        .find(|path| path.ends_with(file))
        .unwrap_or_else(|| panic!("Cargo did not build {file}"))
}
