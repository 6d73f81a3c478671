//! Listings and queries, where disguises take effect.

use std::ptr::null_mut;

use crate::protocol::Disguise;
use crate::state::{State, Traits, intercept, plain, state};
use crate::{Handle, put};

const INVALID_VALUE: i32 = -30;
const DEVICE_EXTENSIONS: u32 = 0x1030;
const EVENT_STATUS: u32 = 0x11d3;
const PROFILING_QUEUED: u32 = 0x1280;

impl State {
    fn disguises(&self, device: Option<usize>) -> impl Iterator<Item = &Disguise> {
        self.plan.disguises.iter().filter(move |d| d.device.is_none() || d.device == device)
    }

    fn false_answer(&self, device: Option<usize>, parameter: u32) -> Option<Vec<u8>> {
        self.disguises(device)
            .filter_map(|disguise| disguise.answers.get(&parameter))
            .last()
            .cloned()
    }

    /// A false limit of the device that `handle` belongs to.
    pub(crate) fn false_limit(&self, handle: Handle, parameter: u32) -> u64 {
        let answer = self.false_answer(self.device_of(handle), parameter);
        answer.and_then(|bytes| bytes.try_into().ok()).map_or(u64::MAX, u64::from_ne_bytes)
    }
}

fn answer(bytes: &[u8], size: usize, value: *mut u8, size_out: *mut usize) -> i32 {
    put(size_out, bytes.len());
    if !value.is_null() {
        if size < bytes.len() {
            return INVALID_VALUE;
        }
        unsafe { value.copy_from(bytes.as_ptr(), bytes.len()) };
    }
    0
}

/// Numbers the handles of a listing, which must be complete, and reverses it if the plan says so.
fn enrol(
    status: i32,
    list: *mut Handle,
    len: u32,
    known: fn(&mut State) -> &mut Vec<Handle>,
) -> i32 {
    if status == 0 && !list.is_null() {
        let (list, mut state) =
            (unsafe { std::slice::from_raw_parts_mut(list, len as usize) }, state());
        for handle in &*list {
            if !known(&mut state).contains(handle) {
                known(&mut state).push(*handle);
            }
        }
        if state.plan.reversed {
            list.reverse();
        }
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clGetPlatformIDs(len: u32, list: *mut Handle, count: *mut u32) -> i32 {
    let status = plain("clGetPlatformIDs", 0, || real!(clGetPlatformIDs(len, list, count) -> i32));
    enrol(status, list, len, |state| &mut state.platforms)
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clGetDeviceIDs(
    platform: Handle,
    kind: u64,
    len: u32,
    list: *mut Handle,
    count: *mut u32,
) -> i32 {
    let call = || real!(clGetDeviceIDs(platform, kind, len, list, count) -> i32);
    enrol(plain("clGetDeviceIDs", 0, call), list, len, |state| &mut state.devices)
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clGetPlatformInfo(
    platform: Handle,
    parameter: u32,
    size: usize,
    value: *mut u8,
    size_out: *mut usize,
) -> i32 {
    plain("clGetPlatformInfo", 0, || {
        let text = {
            let state = state();
            let mut answers = state.plan.platform_answers.iter();
            let found =
                answers.find(|a| state.platforms.get(a.0) == Some(&platform) && a.1 == parameter);
            found.map(|(_, _, text)| format!("{text}\0"))
        };
        match text {
            Some(text) => answer(text.as_bytes(), size, value, size_out),
            None => real!(clGetPlatformInfo(platform, parameter, size, value, size_out) -> i32),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clGetDeviceInfo(
    device: Handle,
    parameter: u32,
    size: usize,
    value: *mut u8,
    size_out: *mut usize,
) -> i32 {
    plain("clGetDeviceInfo", device, || {
        let index = state().device_of(device);
        if let Some(bytes) = state().false_answer(index, parameter) {
            return answer(&bytes, size, value, size_out);
        }
        if parameter != DEVICE_EXTENSIONS {
            return real!(clGetDeviceInfo(device, parameter, size, value, size_out) -> i32);
        }
        let mut list = vec![0_u8; 1 << 16];
        let (room, start) = (list.len(), list.as_mut_ptr());
        real!(clGetDeviceInfo(device, parameter, room, start, null_mut::<usize>()) -> i32);
        list.retain(|&byte| byte != 0);
        for worn in state().disguises(index) {
            list.extend(format!(" {}", worn.extensions.join(" ")).bytes());
        }
        list.push(0);
        answer(&list, size, value, size_out)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clGetEventInfo(
    event: Handle,
    parameter: u32,
    size: usize,
    value: *mut u8,
    size_out: *mut usize,
) -> i32 {
    let (repeat, failure) = (state().objects.get_mut(&event))
        .map_or((false, None), |event| (std::mem::replace(&mut event.polled, true), event.failure));
    if let Err(code) = intercept("clGetEventInfo", event, Traits { repeat, ..Traits::default() }) {
        return code;
    }
    let status = real!(clGetEventInfo(event, parameter, size, value, size_out) -> i32);
    if let Some(code) = failure
        && (status, parameter) == (0, EVENT_STATUS)
        && !value.is_null()
        && unsafe { value.cast::<i32>().read_unaligned() } == 0
    {
        return answer(&code.to_ne_bytes(), size, value, size_out);
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clGetEventProfilingInfo(
    event: Handle,
    parameter: u32,
    size: usize,
    value: *mut u8,
    size_out: *mut usize,
) -> i32 {
    plain("clGetEventProfilingInfo", event, || {
        let device = state().device_of(event);
        let profile = state().disguises(device).filter_map(|disguise| disguise.profile).last();
        match profile.map(|times| times[(parameter - PROFILING_QUEUED) as usize]) {
            Some(time) => answer(&time.to_ne_bytes(), size, value, size_out),
            None => real!(clGetEventProfilingInfo(event, parameter, size, value, size_out) -> i32),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn clWaitForEvents(count: u32, events: *const Handle) -> i32 {
    plain("clWaitForEvents", unsafe { *events }, || real!(clWaitForEvents(count, events) -> i32))
}

/// Exports functions that return a status and whose first parameter is their subject.
macro_rules! forward {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name(subject: Handle, $($parameter: $type),*) -> i32 {
            plain(stringify!($name), subject, || real!($name(subject $(, $parameter)*) -> i32))
        }
    )*};
}

forward! {
    clBuildProgram(count: u32, devices: Handle, options: Handle, notify: Handle, data: Handle);
    clFlush();
    clGetCommandQueueInfo(parameter: u32, size: usize, value: Handle, size_out: Handle);
    clGetContextInfo(parameter: u32, size: usize, value: Handle, size_out: Handle);
    clGetKernelArgInfo(index: u32, parameter: u32, size: usize, value: Handle, size_out: Handle);
    clGetKernelInfo(parameter: u32, size: usize, value: Handle, size_out: Handle);
    clGetKernelWorkGroupInfo(
        device: Handle, parameter: u32, size: usize, value: Handle, size_out: Handle
    );
    clGetMemObjectInfo(parameter: u32, size: usize, value: Handle, size_out: Handle);
    clGetProgramBuildInfo(
        device: Handle, parameter: u32, size: usize, value: Handle, size_out: Handle
    );
    clGetProgramInfo(parameter: u32, size: usize, value: Handle, size_out: Handle);
    clSetKernelArg(index: u32, size: usize, value: Handle);
}
