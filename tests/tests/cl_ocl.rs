//! `cl-cache` in a program that uses the crate `ocl`.
#![allow(unsafe_code)]

use std::error::Error;
use std::process::ExitCode;

use workspace_tests::harness::{self, Setup, Test};

const SOURCE: &str = "kernel void twice(global uint *x) { x[get_global_id(0)] *= 2; }";

fn main() -> ExitCode {
    harness::run([
        Test::sandboxed("the_cache_serves_ocl", Setup::pocl().warm(), |sandbox| {
            for expected in ["miss: [2, 4, 6]", "hit: [2, 4, 6]"] {
                assert_eq!(sandbox.succeed(&mut sandbox.helper("ocl")), expected);
            }
        }),
        Test::helper("ocl", || a_program_on_ocl().unwrap()),
    ])
}

fn a_program_on_ocl() -> Result<(), Box<dyn Error>> {
    let context = ocl::Context::builder().build()?;
    let device = context.devices()[0];

    // SAFETY: both are live.
    let shared = unsafe {
        cl_core::Context::from_raw(&cl_core::Device::from_raw(device.as_raw())?, context.as_ptr())?
    };
    let built = cl_cache::Cache::default().build(&shared, SOURCE, "", |it| it.kernel("twice"))?;
    // SAFETY: a live program, of which `ocl` takes its own reference.
    let program = unsafe { ocl::core::Program::from_raw_copied_ptr(built.program.as_raw()) };
    let program = ocl::Program::from(program);

    let (queue, mut numbers) = (ocl::Queue::new(&context, device, None)?, vec![1_u32, 2, 3]);
    let buffer =
        ocl::Buffer::builder().queue(queue.clone()).len(3).copy_host_slice(&numbers).build()?;
    let mut kernel = ocl::Kernel::builder();
    let kernel =
        kernel.program(&program).name("twice").queue(queue).global_work_size(3).arg(&buffer);
    // SAFETY: one work-item for each element.
    unsafe { kernel.build()?.enq() }?;
    buffer.read(&mut numbers).enq()?;
    print!("{}: {numbers:?}", built.outcome);
    Ok(())
}
