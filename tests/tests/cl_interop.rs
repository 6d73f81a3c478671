//! Sharing objects with opencl3.
#![allow(unsafe_code)]

mod cl_support;

use std::process::ExitCode;
use std::ptr::null_mut;

use cl_cache::Cache;
use cl_core::{Buffer, Context, Device, Error, Event, Program, Queue, RawArg};
use cl_support::*;
use opencl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue};
use opencl3::device::{CL_DEVICE_TYPE_ALL, get_all_devices};
use opencl3::kernel::ExecuteKernel;
use opencl3::memory::{self, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::CL_BLOCKING;
use workspace_tests::faults;
use workspace_tests::harness::{self, Sandbox, Setup, Test};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let (pocl, twins) = (|| Setup::pocl().warm(), || Setup::pocl_twins().warm());
    let test =
        |name, setup, body: fn() -> Result| Test::isolated(name, setup, move || body().unwrap());
    harness::run([
        test("objects_come_in", pocl().faults(), || {
            objects_come_in()?;
            faults::assert_no_leak();
            Ok(())
        }),
        test("objects_go_out", pocl().faults(), || {
            objects_go_out()?;
            faults::assert_no_leak();
            Ok(())
        }),
        test("unfit_objects_are_refused", twins(), unfit_objects_are_refused),
        test("a_user_event_holds_a_queue_back", pocl(), a_user_event_holds_a_queue_back),
        test("images_and_shared_memory_reach_a_kernel", pocl(), images_and_shared_memory),
        Test::sandboxed("the_cache_serves_opencl3", twins(), the_cache_serves_opencl3),
        Test::helper("opencl3", || a_program_on_opencl3().unwrap()),
    ])
}

/// On all of the platform's devices.
fn their_context() -> Result<opencl3::context::Context> {
    let devices = get_all_devices(CL_DEVICE_TYPE_ALL)?;
    Ok(opencl3::context::Context::from_devices(&devices, &[], None, null_mut())?)
}

fn share(theirs: &opencl3::context::Context, device: usize) -> cl_core::Result<Context> {
    // SAFETY: both are live.
    unsafe { Context::from_raw(&Device::from_raw(theirs.devices()[device])?, theirs.get()) }
}

fn their_buffer(context: &opencl3::context::Context, len: usize) -> Result<memory::Buffer<u32>> {
    // SAFETY: no host memory is named.
    Ok(unsafe { memory::Buffer::create(context, CL_MEM_READ_WRITE, len, null_mut()) }?)
}

fn objects_come_in() -> Result {
    let theirs = their_context()?;
    let (their_queue, mut memory) =
        (CommandQueue::create_default(&theirs, 0)?, their_buffer(&theirs, 3)?);
    let their_program =
        opencl3::program::Program::create_and_build_from_source(&theirs, SOURCE, "")?;
    let context = share(&theirs, 0)?;
    // SAFETY: each object is live, and the data is static.
    let (queue, buffer, program, written) = unsafe {
        let written = their_queue.enqueue_write_buffer(&mut memory, 0, 0, &[1, 2, 3], &[])?;
        (
            Queue::from_raw(&context, their_queue.get())?,
            Buffer::<u32>::from_raw(&context, memory.get())?,
            Program::from_raw(&context, their_program.get())?,
            Event::from_raw(&context, written.get())?,
        )
    };
    assert_eq!(context, share(&theirs, 0)?);
    assert_eq!(*context.device(), harness::devices()[0]);
    drop((their_queue, memory, their_program, theirs));
    written.wait(LONG)?;
    add(&queue, &mut program.kernel("add")?, &buffer, buffer.len())?;
    assert_eq!(queue.read(&buffer, .., LONG)?, [2, 3, 4]);
    Ok(())
}

fn objects_go_out() -> Result {
    faults::arm([faults::Fault::always(faults::Action::Garbage)]);
    let queue = queue();
    let context = queue.context();
    let (buffer, program) =
        (Buffer::<u32>::new(context, 3)?, Program::from_source(context, SOURCE, "")?);
    let theirs = opencl3::context::Context::new(context.to_raw()?, &[context.device().as_raw()]);
    let their_queue = CommandQueue::new(queue.to_raw()?, 3);
    let kernel = opencl3::kernel::Kernel::new(program.kernel("add")?.to_raw()?);
    let memory = memory::Buffer::<u32>::new(buffer.to_raw()?);
    let filled = opencl3::event::Event::new(queue.fill(&buffer, ..1, 5)?.to_raw()?);
    assert_eq!(kernel.program()?, program.as_raw());
    drop((queue, buffer, program));

    let mut found = [9; 3];
    // SAFETY: the kernel stays below its count, and the read blocks.
    unsafe {
        let mut launch = ExecuteKernel::new(&kernel);
        launch.set_arg(&memory).set_arg(&3_u32).set_global_work_size(3).set_wait_event(&filled);
        launch.enqueue_nd_range(&their_queue)?;
        their_queue.enqueue_read_buffer(&memory, CL_BLOCKING, 0, &mut found, &[])?;
    }
    assert_eq!((found, theirs.num_devices()), ([6, 1, 1], 1));
    Ok(())
}

fn unfit_objects_are_refused() -> Result {
    let theirs = their_context()?;
    let (first, second, other) = (share(&theirs, 0)?, share(&theirs, 1)?, context());
    let unordered = CommandQueue::create_default(&theirs, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)?;
    let (queue, buffer) = (Queue::new(&first)?, their_buffer(&theirs, 3)?);
    let (program, event) = (Program::from_source(&first, SOURCE, "")?, queue.marker()?);
    // SAFETY: each object is live, and of the right type.
    let refused = unsafe {
        [
            (Context::from_raw(second.device(), other.as_raw()).err(), "not in the context"),
            (Queue::from_raw(&first, unordered.get()).err(), "out-of-order"),
            (Queue::from_raw(&second, queue.as_raw()).err(), "not on device 1"),
            (Queue::from_raw(&other, queue.as_raw()).err(), "another context"),
            (Buffer::<u32>::from_raw(&other, buffer.get()).err(), "another context"),
            (Buffer::<u64>::from_raw(&first, buffer.get()).err(), "12 bytes are not whole"),
            (Buffer::<()>::from_raw(&first, buffer.get()).err(), "12 bytes are not whole"),
            (Program::from_raw(&other, program.as_raw()).err(), "another context"),
            (Event::from_raw(&other, event.as_raw()).err(), "another context"),
        ]
    };
    for (error, expected) in refused {
        assert_mentions(error.expect(expected), &[expected]);
    }
    Ok(())
}

fn a_user_event_holds_a_queue_back() -> Result {
    let queue = queue();
    let raw = opencl3::event::create_user_event(queue.context().as_raw()).unwrap();
    // SAFETY: a live event.
    let gate = unsafe { Event::from_raw(queue.context(), raw) }?;
    queue.wait_for(&[&gate])?;
    assert!(matches!(queue.finish(SHORT), Err(Error::Timeout { .. })));
    opencl3::event::set_user_event_status(raw, 0).unwrap();
    Ok(gate.wait(LONG).and_then(|()| queue.finish(LONG))?)
}

fn images_and_shared_memory() -> Result {
    const SOURCE: &str = "kernel void pick(read_only image2d_t image, global uint *out) {
        *out = read_imageui(image, (int2)(1, 0)).x; }";
    let queue = queue();
    let context = queue.context();
    let theirs = opencl3::context::Context::new(context.to_raw()?, &[context.device().as_raw()]);
    let mut kernel = Program::from_source(context, SOURCE, "")?.kernel("pick")?;
    let format = memory::cl_image_format {
        image_channel_order: memory::CL_RGBA,
        image_channel_data_type: memory::CL_UNSIGNED_INT8,
    };
    let (mut pixels, buffer) = ([0_u8, 0, 0, 0, 42, 0, 0, 0], Buffer::<u32>::new(context, 1)?);
    // SAFETY: zeros are a valid description, the image copies its two pixels, and the kernel writes
    // one number. PoCL's shared memory is the host's own.
    unsafe {
        let size = memory::cl_image_desc { image_width: 2, image_height: 1, ..std::mem::zeroed() };
        let size = memory::cl_image_desc { image_type: memory::CL_MEM_OBJECT_IMAGE2D, ..size };
        let (flags, pixels) = (memory::CL_MEM_COPY_HOST_PTR, pixels.as_mut_ptr().cast());
        let image = memory::Image::create(&theirs, flags, &format, &size, pixels)?;
        let shared = memory::svm_alloc(theirs.get(), CL_MEM_READ_WRITE, 4, 0).unwrap();
        queue.launch(&mut kernel, 1, &[&RawArg::Handle(image.get()), &RawArg::Svm(shared)])?;
        queue.finish(LONG)?;
        assert_eq!(shared.cast::<u32>().read(), 42);

        let error = queue.launch(&mut kernel, 1, &[&buffer, &buffer]).unwrap_err();
        assert_mentions(error, &["image2d_t image", "cannot be a buffer"]);
        assert_mentions(Buffer::<u8>::from_raw(context, image.get()).unwrap_err(), &["an image"]);
    }
    Ok(())
}

/// Works on the second device of a context of two.
fn a_program_on_opencl3() -> Result {
    let theirs = their_context()?;
    // SAFETY: the device is the context's.
    let queue = unsafe { CommandQueue::create(&theirs, theirs.devices()[1], 0) }?;
    let built = Cache::default().build(&share(&theirs, 1)?, SOURCE, "", |it| it.kernel("add"))?;
    let kernel = opencl3::kernel::Kernel::new(built.tested.to_raw()?);

    let (mut memory, mut numbers) = (their_buffer(&theirs, 2)?, [10, 20]);
    // SAFETY: the kernel stays below its count, and the transfers block.
    unsafe {
        queue.enqueue_write_buffer(&mut memory, CL_BLOCKING, 0, &numbers, &[])?;
        let mut launch = ExecuteKernel::new(&kernel);
        launch.set_arg(&memory).set_arg(&2_u32).set_global_work_size(2).enqueue_nd_range(&queue)?;
        queue.enqueue_read_buffer(&memory, CL_BLOCKING, 0, &mut numbers, &[])?;
    }
    print!("{}: {numbers:?}", built.outcome);
    Ok(())
}

fn the_cache_serves_opencl3(sandbox: &Sandbox) {
    for expected in ["miss: [11, 21]", "hit: [11, 21]"] {
        assert_eq!(sandbox.succeed(&mut sandbox.helper("opencl3")), expected);
    }
}
