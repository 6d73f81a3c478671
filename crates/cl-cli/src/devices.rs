//! The subcommand `devices`.

use std::io;

use cl_cache::Cache;
use cl_core::{Device, Skipped};
use indicatif::BinaryBytes;
use serde_json::{Value, json};

use crate::console::{Console, counted};

/// How a command describes its own code for the CPU.
#[derive(Debug)]
pub struct Cpu {
    /// The rest of the line that begins with `cpu`.
    pub line: String,
    /// The member `cpu` of the JSON.
    pub json: Value,
}

/// Having no OpenCL is an answer and no failure: the CPU is always there.
pub(crate) fn run(console: Console, cpu: Cpu) -> io::Result<()> {
    let cache = Cache::default();
    let (devices, skipped, none): (&[Device], &[Skipped], _) = match cache.inventory() {
        Ok(found) => (found.devices(), found.skipped(), found.require_device().err()),
        Err(error) => (&[], &[], Some(error)),
    };
    let none = none.map(|why| why.to_string());

    let mut lines = vec![format!("cpu  {}", cpu.line)];
    for device in devices {
        lines.extend(describe(device, cache.veto(device), console.name()));
    }
    lines.extend(skipped.iter().map(|skipped| format!("skipped: {skipped}")));
    lines.extend(none.clone());

    let value = json!({
        "cpu": cpu.json,
        "devices": devices.iter().map(|d| to_json(d, cache.veto(d))).collect::<Vec<_>>(),
        "skipped": skipped.iter().map(|skipped| json!({
            "platform": skipped.platform,
            "device": skipped.device,
            "reason": skipped.reason.to_string(),
        })).collect::<Vec<_>>(),
        "no_devices": none,
    });
    console.result(&value, &lines)
}

fn describe(device: &Device, veto: Option<String>, command: &str) -> Vec<String> {
    let units = counted(device.compute_units.into(), "compute unit");
    let mut lines = vec![
        format!("{:<4} {}", device.number, device.name),
        format!("     {}, {}, {units}", device.kind, BinaryBytes(device.global_memory)),
        format!(
            "     {}, OpenCL {}, driver {}",
            device.platform.name, device.version, device.driver_version
        ),
    ];
    lines.extend(device.pci.map(|pci| format!("     PCI {pci}")));
    lines.extend(device.uuid.map(|uuid| format!("     UUID {uuid}")));
    match veto {
        Some(why) => lines.push(format!("     left out: {why} (or run `{command} cache retry`)")),
        None if device.is_gpu() => {}
        None => lines.push(format!("     no GPU, so used only with --devices {}", device.number)),
    }
    lines
}

fn to_json(device: &Device, veto: Option<String>) -> Value {
    json!({
        "number": device.number,
        "name": device.name,
        "vendor": device.vendor.to_string(),
        "kind": device.kind.to_string(),
        "platform": device.platform.name,
        "opencl": device.version.to_string(),
        "driver": device.driver_version,
        "compute_units": device.compute_units,
        "memory": device.global_memory,
        "pci": device.pci.map(|pci| pci.to_string()),
        "uuid": device.uuid.map(|uuid| uuid.to_string()),
        "default": device.is_gpu() && veto.is_none(),
        "left_out": veto,
    })
}
