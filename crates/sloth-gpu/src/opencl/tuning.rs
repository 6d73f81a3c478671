//! Every choice that depends on the vendor or on a device's limits.

use cl_core::{Device, DeviceKind, Kernel, Vendor};
use opencl_kernels::{Program, sloth};

use crate::worker::STAGED_PIECE_SIZE;

/// NVIDIA's driver has eight hardware channels by default; further queues wait on each other.
pub(super) const QUEUES: usize = 8;
/// One for each queue, four for the host to fill and check meanwhile, and one for other calls.
const SLOTS: usize = QUEUES + 5;
/// One warp for each of a multiprocessor's four schedulers.
const GPU_GROUP: usize = 128;

/// A program, and how it occupies a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Variant {
    pub(super) program: Program,
    /// Work-items for one piece.
    pub(super) team: usize,
    /// Pieces that a compute unit finishes in one latency when it is full.
    pub(super) width_per_unit: usize,
}

/// The programs for throughput, best first: the first that passes its self-test is used.
pub(super) fn bulk_variants(device: &Device) -> Vec<Variant> {
    let width_per_unit = match device.vendor {
        _ if !device.is_gpu() => 1,
        Vendor::Nvidia => 192,
        // A compute unit is one execution unit.
        Vendor::Intel => 16,
        _ => 128,
    };
    let programs = speaks_ptx(device).then_some(sloth::PTX).into_iter().chain([sloth::PORTABLE]);
    programs.map(|program| Variant { program, team: 1, width_per_unit }).collect()
}

/// A program for small batches, if the device has one.
pub(super) fn quick_variant(device: &Device) -> Option<Variant> {
    let variant = Variant { program: sloth::TEAM, team: sloth::TEAM_SIZE, width_per_unit: 17 };
    speaks_ptx(device).then_some(variant)
}

fn speaks_ptx(device: &Device) -> bool {
    device.vendor == Vendor::Nvidia && device.has_vendor_driver()
}

/// Work-items in a group. On a CPU a group runs on one thread, so each piece gets its own.
pub(super) fn group_size(device: &Device, kernel: &Kernel) -> usize {
    if device.is_gpu() { GPU_GROUP.min(kernel.max_work_group_size()) } else { 1 }
}

/// The pieces and layers of the self-test. A simulator takes seconds over one layer of one piece.
pub(super) fn self_test_shape(device: &Device) -> (usize, usize) {
    match device.kind {
        DeviceKind::Gpu => (3, 2),
        DeviceKind::Simulator => (1, 1),
        _ => (1, 2),
    }
}

/// The number of slots and the pieces in each, within `budget` bytes, which hold two or more pieces.
pub(super) fn staging(device: &Device, budget: usize) -> (usize, usize) {
    // NVIDIA runs all queues at once, so small chunks fill the card and keep the pipeline short.
    // Elsewhere one launch must be able to fill it.
    let per_unit = match device.vendor {
        Vendor::Nvidia | Vendor::Intel => 64,
        _ => 256,
    };
    let pieces_in = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX) / STAGED_PIECE_SIZE;
    // Half of the device's memory is left to the display and other programs.
    let total = (budget / STAGED_PIECE_SIZE).min(pieces_in(device.global_memory / 2));
    let slots = total.clamp(2, SLOTS);
    let pieces = (device.compute_units as usize * per_unit).min(total / slots);
    (slots, pieces.min(pieces_in(device.max_allocation)).max(1))
}
