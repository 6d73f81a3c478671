//! An OpenCL library for tests, chosen with `OPENCL_DYLIB_PATH`. It forwards to the real loader,
//! injects faults, disguises devices and counts objects.
//!
//! Each `cl*` export has the contract of the OpenCL function of its name and passes its arguments
//! on, which is the argument for every `unsafe` block that calls the real one.
#![allow(unsafe_code, non_snake_case, clippy::undocumented_unsafe_blocks)]
#![allow(clippy::too_many_arguments)]

/// Calls the real loader's function, whose parameters have the types of the arguments.
macro_rules! real {
    ($name:ident($($argument:expr),*) -> $result:ty) => {{
        let function: unsafe extern "system" fn($(real!(@infer $argument)),*) -> $result =
            unsafe { $crate::loader().symbol(stringify!($name)) }.expect(stringify!($name));
        unsafe { function($($argument),*) }
    }};
    (@infer $argument:expr) => { _ };
}

mod commands;
mod objects;
#[expect(unreachable_pub, reason = "the test package exports these types")]
mod protocol;
mod queries;
mod state;

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;

use dlopen2::raw::Library;

/// Any OpenCL object, or a pointer that is only passed on.
type Handle = usize;

fn loader() -> &'static Library {
    static LOADER: LazyLock<Library> =
        LazyLock::new(|| Library::open("libOpenCL.so.1").expect("the real OpenCL loader"));
    &LOADER
}

/// Stores a result where the caller asked for one.
fn put<T>(target: *mut T, value: T) {
    if !target.is_null() {
        unsafe { target.write(value) };
    }
}

/// Carries out a JSON [`protocol::Request`] and passes JSON [`protocol::Stats`] to `reply`.
#[unsafe(no_mangle)]
unsafe extern "C" fn faulty_opencl_control(
    request: *const c_char,
    reply: unsafe extern "C" fn(*mut c_void, *const c_char),
    context: *mut c_void,
) {
    let request = serde_json::from_slice(unsafe { CStr::from_ptr(request) }.to_bytes());
    let stats = serde_json::to_vec(&state::serve(request.expect("a request"))).expect("JSON");
    unsafe { reply(context, CString::new(stats).expect("JSON has no NUL").as_ptr()) };
}
