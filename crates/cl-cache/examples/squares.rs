//! From a device to a cached kernel to its result. Run it twice to see a hit.
use cl_core::{Buffer, Context, Program, Queue};
use std::{error::Error, time::Duration};

const SOURCE: &str = "kernel void square(global uint *x, uint n) {
    size_t i = get_global_id(0); if (i < n) x[i] *= x[i]; }";

#[allow(unsafe_code)]
fn squares(program: &Program, x: &[u32]) -> cl_core::Result<Vec<u32>> {
    let (context, mut kernel) = (program.context(), program.kernel("square")?);
    let (queue, buffer) = (Queue::new(context)?, Buffer::from_slice(context, x)?);
    // SAFETY: the arguments match the kernel, which stays below `n`.
    unsafe { queue.launch(&mut kernel, x.len(), &[&buffer, &(x.len() as u32)]) }?;
    queue.read(&buffer, .., Duration::from_secs(60))
}

fn main() -> Result<(), Box<dyn Error>> {
    let cache = cl_cache::Cache::default();
    let context = Context::new(cache.inventory()?.require_device()?)?;
    let built = cache.build(&context, SOURCE, "", |program| match squares(program, &[7])?[..] {
        [49] => Ok(()),
        _ => Err(Box::<dyn Error>::from("7 squared is not 49")),
    })?;
    println!("{}: {:?}", built.outcome, squares(&built.program, &[1, 2, 3, 4])?);
    Ok(())
}
