//! Who should get which pieces. It reads the ledger and answers "run this" or "sleep until".
//!
//! [`Workers`] holds what has been observed. Each question is a function of a [`View`], which
//! changes nothing. Times are seconds. A wrong guess here can cost time and never memory safety.

mod constants;
mod decision;
mod device;
mod device_work;
mod host;
mod host_work;
mod launches;
mod share;
mod sizing;
mod speed;
mod view;
mod workers;

pub(crate) use self::constants::{LARGEST_SLOT, LIGHT_TASK, PLAN_SECONDS};
pub(crate) use self::decision::{Decision, decide};
pub(crate) use self::device::DeviceState;
pub(crate) use self::device_work::{
    DeviceWork, device_work, loads, missing_slots, slot_for_buffer,
};
pub(crate) use self::host::Host;
pub(crate) use self::host_work::{HostWorkKind, host_work};
pub(crate) use self::launches::NewLaunches;
pub(crate) use self::sizing::Sizing;
pub(crate) use self::view::View;
pub(crate) use self::workers::{OpenStream, Workers};
