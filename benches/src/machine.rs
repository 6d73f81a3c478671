//! What Linux and OpenCL say about this machine.

use std::fs;

use anyhow::{Context, Result};
use cl_core::Selection;

/// The processor, and the threads that this process may use.
pub(crate) fn cpu() -> Result<String> {
    let field = |name| proc_field("/proc/cpuinfo", name).unwrap_or_else(|_| "unknown".into());
    let (name, family, model) = (field("model name"), field("cpu family"), field("model"));
    let threads = std::thread::available_parallelism()?;
    let shared = if field("siblings") == field("cpu cores") { "" } else { " (SMT)" };
    Ok(format!("{name} (family {family}, model {model}), {threads} threads{shared}"))
}

/// The selected devices, and then the processor.
pub(crate) fn with_devices(selection: &Selection) -> Result<String> {
    let mut parts = Vec::new();
    for device in selection.resolve().unwrap_or_default() {
        parts.push(format!("{} (driver {})", device.name, device.driver_version));
    }
    parts.push(cpu()?);
    Ok(parts.join("; "))
}

/// The most bytes that a process has had resident so far.
pub(crate) fn peak_memory(process: u32) -> Result<u64> {
    let kibibytes = proc_field(&format!("/proc/{process}/status"), "VmHWM")?;
    Ok(kibibytes.trim_end_matches(" kB").parse::<u64>()? << 10)
}

fn proc_field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path)?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let field = fields.find(|(key, _)| key.trim() == name);
    Ok(field.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}
