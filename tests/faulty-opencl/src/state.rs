//! The plan, the counts, and the decision for each call.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard};

use crate::Handle;
use crate::protocol::{Action, Fault, LOG_VARIABLE, PLAN_VARIABLE, Plan, Request, Stats};

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| Mutex::new(State::from_environment()));
static RELEASED: Condvar = Condvar::new();

#[derive(Default)]
pub(crate) struct State {
    pub(crate) plan: Plan,
    /// In the real order.
    pub(crate) platforms: Vec<Handle>,
    pub(crate) devices: Vec<Handle>,
    pub(crate) objects: HashMap<Handle, Object>,
    /// How many calls each fault has seen.
    seen: HashMap<usize, u64>,
    stats: Stats,
    releases: u64,
    log: Option<File>,
}

#[derive(Default)]
pub(crate) struct Object {
    pub(crate) kind: &'static str,
    pub(crate) device: Option<usize>,
    pub(crate) bytes: usize,
    /// Its references beyond the first.
    pub(crate) retained: u32,
    /// For an event: whether it has been polled, and the failure that it will report.
    pub(crate) polled: bool,
    pub(crate) failure: Option<i32>,
}

/// What a call does, which decides the actions that apply to it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    pub(crate) enqueues: bool,
    pub(crate) skippable: bool,
    pub(crate) carries_data: bool,
    pub(crate) leaves_unwritten: bool,
    /// A further poll: it advances no count, so that counts do not depend on timing.
    pub(crate) repeat: bool,
}

/// What the caller of [`intercept`] must still do about a fault.
#[derive(Clone, Copy)]
pub(crate) struct Struck {
    pub(crate) action: Option<Action>,
    /// For [`await_release`].
    pub(crate) releases: u64,
}

pub(crate) fn state() -> MutexGuard<'static, State> {
    STATE.lock().expect("a panic here aborts")
}

impl State {
    fn from_environment() -> Self {
        let plan =
            std::env::var(PLAN_VARIABLE).map(|json| serde_json::from_str(&json).expect("a plan"));
        let open = |path| File::options().create(true).append(true).open(path).expect("the log");
        let log = std::env::var_os(LOG_VARIABLE).map(open);
        Self { plan: plan.unwrap_or_default(), log, ..Self::default() }
    }

    /// The device that a handle is, or belongs to.
    pub(crate) fn device_of(&self, handle: Handle) -> Option<usize> {
        let itself = self.devices.iter().position(|&device| device == handle);
        itself.or_else(|| self.objects.get(&handle)?.device)
    }

    pub(crate) fn adopt(&mut self, handle: Handle, parent: Handle, object: Object) {
        self.objects.insert(handle, Object { device: self.device_of(parent), ..object });
        self.stats.peak_bytes = self.stats.peak_bytes.max(self.live_bytes(None));
    }

    pub(crate) fn live_bytes(&self, device: Option<usize>) -> u64 {
        let on_device = self.objects.values().filter(|o| device.is_none() || o.device == device);
        on_device.map(|object| object.bytes as u64).sum()
    }

    fn strike(&mut self, function: &str, subject: Handle, traits: Traits) -> Option<Action> {
        *self.stats.calls.entry(function.to_owned()).or_default() += 1;
        let device = self.device_of(subject);
        let mut action = None;
        for (index, fault) in self.plan.faults.iter().enumerate() {
            if concerns(fault, function, device, traits) {
                let seen = self.seen.entry(index).or_default();
                *seen += u64::from(!traits.repeat);
                let due = if fault.onwards {
                    *seen >= fault.nth
                } else {
                    *seen == fault.nth && !traits.repeat
                };
                action = action.or(due.then_some(fault.action));
            }
        }
        if action.is_some() {
            self.stats.fired.push(function.to_owned());
            if let Some(log) = &mut self.log {
                // The test may have ended and removed its folder.
                let _ = log.write_all(format!("{function}\n").as_bytes());
            }
        }
        action
    }
}

fn concerns(fault: &Fault, function: &str, device: Option<usize>, traits: Traits) -> bool {
    let applies = match fault.action {
        Action::FailLater(_) | Action::Skip => traits.skippable,
        Action::Corrupt | Action::Scramble => traits.carries_data,
        Action::Garbage => traits.leaves_unwritten,
        Action::Stall | Action::Late(_) => traits.enqueues,
        Action::Fail(_)
        | Action::Hang
        | Action::Delay(_)
        | Action::Crash
        | Action::Exit
        | Action::AbortAtExit => true,
    };
    applies
        && (fault.device.is_none() || fault.device == device)
        && fault.function.as_deref().is_none_or(|name| name == function)
}

/// Counts a call on `subject` and carries out the actions that are the same for every function.
pub(crate) fn intercept(function: &str, subject: Handle, traits: Traits) -> Result<Struck, i32> {
    let struck = {
        let mut state = state();
        Struck { action: state.strike(function, subject, traits), releases: state.releases }
    };
    match struck.action {
        Some(Action::Fail(code)) => return Err(code),
        Some(Action::Hang) => await_release(struck.releases),
        Some(Action::Delay(duration)) => std::thread::sleep(duration),
        Some(Action::Crash) => std::process::abort(),
        Some(Action::Exit) => std::process::exit(1),
        Some(Action::AbortAtExit) => _ = unsafe { libc::atexit(abort) },
        _ => {}
    }
    Ok(struck)
}

extern "C" fn abort() {
    std::process::abort();
}

/// Runs a call that only returns a status.
pub(crate) fn plain(function: &str, subject: Handle, call: impl FnOnce() -> i32) -> i32 {
    intercept(function, subject, Traits::default()).map_or_else(|code| code, |_| call())
}

pub(crate) fn await_release(releases: u64) {
    drop(RELEASED.wait_while(state(), |state| state.releases == releases));
}

pub(crate) fn serve(request: Request) -> Stats {
    let mut state = state();
    match request {
        Request::Arm(faults) => {
            state.plan.faults = faults;
            state.seen.clear();
            state.stats = Stats { peak_bytes: state.live_bytes(None), ..Stats::default() };
        }
        Request::Release => {
            state.releases += 1;
            RELEASED.notify_all();
        }
        Request::Report => {}
    }
    let mut stats = Stats { live_bytes: state.live_bytes(None), ..state.stats.clone() };
    for object in state.objects.values() {
        *stats.live.entry(object.kind.to_owned()).or_default() += 1;
    }
    stats
}

impl Struck {
    pub(crate) fn corrupts(self) -> bool {
        matches!(self.action, Some(Action::Corrupt | Action::Scramble))
    }

    /// # Safety
    /// `data` must point to `size` writable bytes.
    pub(crate) unsafe fn damage(self, data: *mut u8, size: usize) {
        let bytes = || unsafe { std::slice::from_raw_parts_mut(data, size) };
        match self.action {
            Some(Action::Corrupt) => bytes()[size / 2] ^= 1,
            Some(Action::Scramble) => bytes().iter_mut().for_each(|byte| *byte = !*byte),
            _ => {}
        }
    }

    /// # Safety
    /// `data` must point to `size` bytes.
    pub(crate) unsafe fn damaged_copy(self, data: *const u8, size: usize) -> Option<Vec<u8>> {
        self.corrupts().then(|| unsafe {
            let mut copy = std::slice::from_raw_parts(data, size).to_vec();
            self.damage(copy.as_mut_ptr(), size);
            copy
        })
    }
}
