//! The environment variables that can change what a driver builds.

use std::ffi::OsString;
use std::path::PathBuf;

use super::options;

/// By family, so that a driver's new variables are covered too.
const PREFIXES: [&str; 13] = [
    "AMD_COMGR_",
    "AMD_OCL_",
    "CLOVER_",
    "CLVK_",
    "CL_CONFIG_",
    "GPU_ENABLE_",
    "HSA_OVERRIDE_",
    "IGC_",
    "NEO_",
    "OCLGRIND_",
    "OverrideDefaultFP64Settings",
    "POCL_",
    "RUSTICL_",
];
/// Members of those families that often differ between runs, and change no binary.
const HARMLESS: [&str; 9] = [
    "NEO_CACHE_DIR",
    "OCLGRIND_LOG",
    "POCL_CACHE_DIR",
    "POCL_DEBUG",
    "POCL_DEVICES",
    "POCL_KERNEL_CACHE",
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_MEMORY_LIMIT",
    "RUSTICL_ENABLE",
];
/// Lists of folders in which Clang looks for headers.
const SEARCH_PATHS: [&str; 3] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: OsString,
}

/// Those that are set, by name.
pub(super) fn read() -> Vec<Variable> {
    let matters = |name: &str| {
        let in_family = PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        (in_family && !HARMLESS.contains(&name)) || SEARCH_PATHS.contains(&name)
    };
    let mut variables: Vec<_> = std::env::vars_os()
        .filter_map(|(name, value)| Some(Variable { name: name.into_string().ok()?, value }))
        .filter(|variable| matters(&variable.name))
        .collect();
    variables.sort();
    variables
}

impl Variable {
    pub(super) fn include_folders(&self) -> Result<Vec<PathBuf>, String> {
        let Self { name, value } = self;
        if SEARCH_PATHS.contains(&name.as_str()) {
            Ok(std::env::split_paths(value).filter(|path| !path.as_os_str().is_empty()).collect())
        } else if name.contains("_OPTIONS") || name.contains("_FLAGS") {
            options::include_folders(&value.to_string_lossy())
                .map_err(|why| format!("{name}: {why}"))
        } else {
            Ok(Vec::new())
        }
    }
}
