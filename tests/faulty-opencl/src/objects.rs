//! Creating and releasing objects, which is where they are counted.

use crate::protocol::Action;
use crate::state::{Object, Struck, Traits, intercept, plain, state};
use crate::{Handle, put};

const ALLOCATION_FAILURE: i32 = -4;
const INVALID_BUFFER_SIZE: i32 = -61;
const MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
const GLOBAL_MEM_SIZE: u32 = 0x101f;
const COPY_HOST_PTR: u64 = 1 << 5;

fn create(
    function: &str,
    parent: Handle,
    object: Object,
    traits: Traits,
    status_out: *mut i32,
    call: impl FnOnce(Struck, *mut i32) -> Handle,
) -> Handle {
    let mut status = 0;
    let (handle, status) = match intercept(function, parent, traits) {
        Ok(struck) => (call(struck, &raw mut status), status),
        Err(code) => (0, code),
    };
    if status == 0 {
        state().adopt(handle, parent, object);
    }
    put(status_out, status);
    handle
}

fn named(kind: &'static str) -> Object {
    Object { kind, ..Object::default() }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clCreateContext(
    properties: Handle,
    count: u32,
    devices: *const Handle,
    notify: Handle,
    data: Handle,
    status: *mut i32,
) -> Handle {
    let call = |_, status| {
        real!(clCreateContext(
            properties, count, devices, notify, data, status) -> Handle
        )
    };
    create(
        "clCreateContext",
        unsafe { *devices },
        named("context"),
        Traits::default(),
        status,
        call,
    )
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clCreateBuffer(
    context: Handle,
    flags: u64,
    bytes: usize,
    host: *const u8,
    status: *mut i32,
) -> Handle {
    let (carries_data, leaves_unwritten) = (flags & COPY_HOST_PTR != 0, host.is_null());
    let traits = Traits { carries_data, leaves_unwritten, ..Traits::default() };
    create(
        "clCreateBuffer",
        context,
        Object { bytes, ..named("buffer") },
        traits,
        status,
        |struck, status| {
            if let Some(code) = refusal(context, bytes as u64) {
                put(status, code);
                return 0;
            }
            let (flags, copy) = match struck.action {
                Some(Action::Garbage) => (flags | COPY_HOST_PTR, Some(vec![0xff; bytes])),
                _ => (flags, unsafe { struck.damaged_copy(host, bytes) }),
            };
            let host = copy.as_ref().map_or(host, Vec::as_ptr);
            real!(clCreateBuffer(context, flags, bytes, host, status) -> Handle)
        },
    )
}

fn refusal(context: Handle, bytes: u64) -> Option<i32> {
    let state = state();
    if bytes > state.false_limit(context, MAX_MEM_ALLOC_SIZE) {
        return Some(INVALID_BUFFER_SIZE);
    }
    let total = state.live_bytes(state.device_of(context)).saturating_add(bytes);
    (total > state.false_limit(context, GLOBAL_MEM_SIZE)).then_some(ALLOCATION_FAILURE)
}

macro_rules! creators {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $kind:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name(
            parent: Handle, $($parameter: $type,)* status: *mut i32
        ) -> Handle {
            let call = |_, status| real!($name(parent, $($parameter,)* status) -> Handle);
            create(stringify!($name), parent, named($kind), Traits::default(), status, call)
        }
    )*};
}

creators! {
    clCreateCommandQueue(device: Handle, properties: u64) -> "queue";
    clCreateKernel(name: Handle) -> "kernel";
    clCreateProgramWithBinary(
        count: u32, devices: Handle, sizes: Handle, binaries: Handle, statuses: Handle
    ) -> "program";
    clCreateProgramWithSource(count: u32, texts: Handle, sizes: Handle) -> "program";
    clCreateSubBuffer(flags: u64, kind: u32, region: Handle) -> "sub-buffer";
}

fn drop_reference(handle: Handle) {
    let mut state = state();
    match &mut state.objects.get_mut(&handle).expect("a release of a live object").retained {
        0 => _ = state.objects.remove(&handle),
        retained => *retained -= 1,
    }
}

macro_rules! reference_counters {
    ($($retain:ident, $release:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $retain(handle: Handle) -> i32 {
            plain(stringify!($retain), handle, || {
                state().objects.get_mut(&handle).expect("a live object").retained += 1;
                real!($retain(handle) -> i32)
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "system" fn $release(handle: Handle) -> i32 {
            let verdict = intercept(stringify!($release), handle, Traits::default());
            // First, because the driver may hand out the same address again at once.
            drop_reference(handle);
            let status = real!($release(handle) -> i32);
            verdict.err().unwrap_or(status)
        }
    )*};
}

reference_counters! {
    clRetainCommandQueue, clReleaseCommandQueue;
    clRetainContext, clReleaseContext;
    clRetainEvent, clReleaseEvent;
    clRetainKernel, clReleaseKernel;
    clRetainMemObject, clReleaseMemObject;
    clRetainProgram, clReleaseProgram;
}
