//! Lists the OpenCL devices, then runs a kernel on those that the first argument selects.
#![allow(unsafe_code)]

use std::process::ExitCode;
use std::time::Duration;

use cl_core::{Buffer, Context, Device, Program, Queue, Result, Selection};

const SOURCE: &str = "kernel void ramp(global uint *x, uint n) {
    size_t i = get_global_id(0); if (i < n) x[i] = 10 * i; }";

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let inventory = cl_core::discover()?;
    for device in inventory.devices() {
        println!("{:#?}", **device);
    }
    for skipped in inventory.skipped() {
        println!("skipped {skipped}");
    }
    let selection: Selection = std::env::args().nth(1).as_deref().unwrap_or("0").parse()?;
    for device in selection.resolve()? {
        println!("{device} computes {:?}", ramp(&device, 5)?);
    }
    Ok(())
}

fn ramp(device: &Device, len: u32) -> Result<Vec<u32>> {
    let context = Context::new(device)?;
    let mut kernel = Program::from_source(&context, SOURCE, "")?.kernel("ramp")?;
    let (queue, buffer) = (Queue::new(&context)?, Buffer::new(&context, len as usize)?);
    // SAFETY: the arguments match the kernel, which stays below `n`.
    unsafe { queue.launch(&mut kernel, buffer.len(), &[&buffer, &len]) }?;
    queue.read(&buffer, .., Duration::from_secs(10))
}
