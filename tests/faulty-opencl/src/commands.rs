//! The enqueue functions. Each must be asked for its event, as cl3 always does.

use std::ptr::null_mut;

use crate::protocol::Action;
use crate::state::{Object, Struck, Traits, await_release, intercept, state};
use crate::{Handle, put};

const INVALID_WORK_GROUP_SIZE: i32 = -54;
const MAX_WORK_GROUP_SIZE: u32 = 0x1004;

const MARKER: Traits = Traits {
    enqueues: true,
    skippable: false,
    carries_data: false,
    leaves_unwritten: false,
    repeat: false,
};
const WORK: Traits = Traits { skippable: true, ..MARKER };
const TRANSFER: Traits = Traits { carries_data: true, ..WORK };
const MAPPING: Traits = Traits { carries_data: true, ..MARKER };

fn enqueue(
    function: &str,
    queue: Handle,
    traits: Traits,
    event: *mut Handle,
    call: impl FnOnce(Struck) -> i32,
) -> i32 {
    let struck = match intercept(function, queue, traits) {
        Ok(struck) => struck,
        Err(code) => return code,
    };
    let mut failure = None;
    match struck.action {
        Some(Action::Stall) => bar(queue, move || await_release(struck.releases)),
        Some(Action::Late(delay)) => bar(queue, move || std::thread::sleep(delay)),
        Some(Action::FailLater(code)) => failure = Some(code),
        _ => {}
    }
    let status = match struck.action {
        Some(Action::Skip | Action::FailLater(_)) => {
            real!(clEnqueueMarkerWithWaitList(queue, 0_u32, 0_usize, event) -> i32)
        }
        _ => call(struck),
    };
    if status == 0 {
        state().adopt(
            unsafe { *event },
            queue,
            Object { kind: "event", failure, ..Object::default() },
        );
    }
    status
}

/// Holds a queue's later commands back in the real driver until `wait` returns, so that they
/// really do touch their memory late.
fn bar(queue: Handle, wait: impl FnOnce() + Send + 'static) {
    const QUEUE_CONTEXT: u32 = 0x1090;
    let mut context: Handle = 0;
    let size = size_of::<Handle>();
    real!(clGetCommandQueueInfo(queue, QUEUE_CONTEXT, size, &raw mut context, 0_usize) -> i32);
    let gate = real!(clCreateUserEvent(context, null_mut::<i32>()) -> Handle);
    let status = real!(clEnqueueMarkerWithWaitList(queue, 1_u32, &raw const gate, 0_usize) -> i32);
    assert_eq!(status, 0, "holding a queue back");
    std::thread::spawn(move || {
        wait();
        real!(clSetUserEventStatus(gate, 0_i32) -> i32);
        real!(clReleaseEvent(gate) -> i32);
    });
}

// A corrupted transfer is made blocking, so that the damage is done before anyone can look.

#[unsafe(no_mangle)]
unsafe extern "system" fn clEnqueueReadBuffer(
    queue: Handle,
    buffer: Handle,
    blocking: u32,
    offset: usize,
    size: usize,
    host: *mut u8,
    waits: u32,
    list: Handle,
    event: *mut Handle,
) -> i32 {
    enqueue("clEnqueueReadBuffer", queue, TRANSFER, event, |struck| {
        let blocking = blocking | u32::from(struck.corrupts());
        let status = real!(clEnqueueReadBuffer(
            queue, buffer, blocking, offset, size, host, waits, list, event) -> i32
        );
        if status == 0 {
            unsafe { struck.damage(host, size) };
        }
        status
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clEnqueueWriteBuffer(
    queue: Handle,
    buffer: Handle,
    blocking: u32,
    offset: usize,
    size: usize,
    host: *const u8,
    waits: u32,
    list: Handle,
    event: *mut Handle,
) -> i32 {
    enqueue("clEnqueueWriteBuffer", queue, TRANSFER, event, |struck| {
        if struck.corrupts() {
            // An earlier command may still be filling the source.
            real!(clFinish(queue) -> i32);
        }
        let copy = unsafe { struck.damaged_copy(host, size) };
        let (host, blocking) = copy.as_ref().map_or((host, blocking), |copy| (copy.as_ptr(), 1));
        real!(clEnqueueWriteBuffer(
            queue, buffer, blocking, offset, size, host, waits, list, event
        ) -> i32)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clEnqueueMapBuffer(
    queue: Handle,
    buffer: Handle,
    blocking: u32,
    access: u64,
    offset: usize,
    size: usize,
    waits: u32,
    list: Handle,
    event: *mut Handle,
    status_out: *mut i32,
) -> *mut u8 {
    let mut host = null_mut();
    let status = enqueue("clEnqueueMapBuffer", queue, MAPPING, event, |struck| {
        let (blocking, mut status) = (blocking | u32::from(struck.corrupts()), 0);
        host = real!(clEnqueueMapBuffer(
            queue, buffer, blocking, access, offset, size, waits, list, event, &raw mut status) -> *mut u8
        );
        if status == 0 {
            unsafe { struck.damage(host, size) };
        }
        status
    });
    put(status_out, status);
    host
}

/// The mapping must cover the whole buffer.
#[unsafe(no_mangle)]
unsafe extern "system" fn clEnqueueUnmapMemObject(
    queue: Handle,
    buffer: Handle,
    host: *mut u8,
    waits: u32,
    list: Handle,
    event: *mut Handle,
) -> i32 {
    enqueue("clEnqueueUnmapMemObject", queue, MAPPING, event, |struck| {
        if struck.corrupts() {
            // An earlier command may still be filling the memory.
            real!(clFinish(queue) -> i32);
        }
        let size = state().objects[&buffer].bytes;
        unsafe { struck.damage(host, size) };
        real!(clEnqueueUnmapMemObject(queue, buffer, host, waits, list, event) -> i32)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clEnqueueNDRangeKernel(
    queue: Handle,
    kernel: Handle,
    axes: u32,
    offset: Handle,
    global: Handle,
    group: *const usize,
    waits: u32,
    list: Handle,
    event: *mut Handle,
) -> i32 {
    enqueue("clEnqueueNDRangeKernel", queue, WORK, event, |_| {
        let items = || {
            unsafe { std::slice::from_raw_parts(group, axes as usize) }.iter().product::<usize>()
        };
        if !group.is_null() && items() as u64 > state().false_limit(queue, MAX_WORK_GROUP_SIZE) {
            return INVALID_WORK_GROUP_SIZE;
        }
        real!(clEnqueueNDRangeKernel(
            queue, kernel, axes, offset, global, group, waits, list, event
        ) -> i32)
    })
}

macro_rules! commands {
    ($($name:ident($($parameter:ident: $type:ty),*): $traits:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name(
            queue: Handle, $($parameter: $type,)* waits: u32, list: Handle, event: *mut Handle
        ) -> i32 {
            let call = |_| real!($name(queue, $($parameter,)* waits, list, event) -> i32);
            enqueue(stringify!($name), queue, $traits, event, call)
        }
    )*};
}

commands! {
    clEnqueueCopyBuffer(source: Handle, target: Handle, from: usize, to: usize, size: usize): WORK;
    clEnqueueFillBuffer(
        buffer: Handle, pattern: Handle, width: usize, offset: usize, size: usize
    ): WORK;
    clEnqueueMarkerWithWaitList(): MARKER;
}
