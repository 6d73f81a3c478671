//! What tests and the fault-injecting library say to each other, as JSON. Both compile this file.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Holds the [`Plan`] that a process starts with.
pub(crate) const PLAN_VARIABLE: &str = "FAULTY_OPENCL_PLAN";
/// Names a file that is created at the first call and gains a line whenever a fault fires.
pub(crate) const LOG_VARIABLE: &str = "FAULTY_OPENCL_LOG";

/// What happens to a call. Calls that an action cannot apply to do not count towards its `nth`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Any call returns this code and does nothing; a release still releases.
    Fail(i32),
    /// A transfer, fill, copy or launch is accepted, does nothing, and ends with this code.
    FailLater(i32),
    /// One bit in the middle of a read, write, map, unmap or buffer's initial data is flipped.
    Corrupt,
    /// The same calls have every bit flipped.
    Scramble,
    /// A buffer that is made without data has every bit set, as if the memory had been used.
    Garbage,
    /// A transfer, fill, copy or launch reports success and does nothing.
    Skip,
    /// Any call blocks until hangs are released, and then goes ahead.
    Hang,
    /// Any call blocks for this long, and then goes ahead.
    Delay(Duration),
    /// A command, and the queue behind it, starts only when hangs are released. Not on Oclgrind.
    Stall,
    /// A command, and the queue behind it, starts this much later. Not on Oclgrind.
    Late(Duration),
    /// Any call aborts the process.
    Crash,
    /// Any call ends the process through `exit`, as a compiler does on a fatal error.
    Exit,
    /// Any call registers a destructor that aborts the process at its exit, and then goes ahead.
    AbortAtExit,
}

/// An action and the calls that it strikes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    /// What happens.
    pub action: Action,
    /// Only calls on this device, counted from 0 in the real drivers' order.
    pub device: Option<usize>,
    /// Only calls of this function.
    pub function: Option<String>,
    /// Which of those calls, from 1. Only the first poll of each event counts.
    pub nth: u64,
    /// Whether all later ones are struck too.
    pub onwards: bool,
}

/// False answers to `clGetDeviceInfo`. False limits are enforced.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Disguise {
    /// The device, as in [`Fault`]; `None` for all.
    pub device: Option<usize>,
    /// The answer for each parameter.
    pub answers: BTreeMap<u32, Vec<u8>>,
    /// Extensions that it also lists.
    pub extensions: Vec<String>,
    /// The four profiling times of every command, from queued to ended.
    pub profile: Option<[u64; 4]>,
}

/// Everything that the library does differently from the real one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The faults.
    pub faults: Vec<Fault>,
    /// The disguises; later ones win.
    pub disguises: Vec<Disguise>,
    /// False answers to `clGetPlatformInfo`: the platform in the real order, the parameter, the
    /// text.
    pub platform_answers: Vec<(usize, u32, String)>,
    /// Whether platforms, and each one's devices, are listed backwards.
    pub reversed: bool,
}

/// What has happened since faults were last armed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    /// The calls of each function, with every poll.
    pub calls: BTreeMap<String, u64>,
    /// The function that each firing struck, in order.
    pub fired: Vec<String>,
    /// Objects of each kind that are not yet released, whenever they were made.
    pub live: BTreeMap<String, u64>,
    /// The bytes in live buffers.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been.
    pub peak_bytes: u64,
}

/// An order to the library, which answers with [`Stats`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Replaces the faults and resets the counts.
    Arm(Vec<Fault>),
    /// Lets everything that is hung or stalled go ahead.
    Release,
    /// Changes nothing.
    Report,
}
