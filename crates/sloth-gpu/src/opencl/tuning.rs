//! Every choice that depends on the vendor or on a device's limits.

use std::num::NonZeroUsize;

use cl_core::{Device, DeviceKind, Kernel, Vendor};
use opencl_kernels::{Program, sloth};

use crate::worker::{Abilities, KernelTraits, STAGED_PIECE_SIZE};

/// NVIDIA's driver has eight hardware channels by default; further queues wait on each other.
pub(super) const QUEUES: NonZeroUsize = NonZeroUsize::new(8).unwrap();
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
    let is_volta = device.compute_capability.is_some_and(|version| version.major >= 7);
    let program = if is_volta { sloth::TEAM_VOLTA } else { sloth::TEAM };
    let variant = Variant { program, team: sloth::TEAM_SIZE, width_per_unit: 17 };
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

/// What a device can take within `budget` bytes.
pub(super) fn abilities(device: &Device, budget: usize, kernels: Vec<KernelTraits>) -> Abilities {
    // Two warps or waves for each of a compute unit's schedulers, and as many again in transit.
    let per_unit = match device.vendor {
        _ if !device.is_gpu() => 32,
        Vendor::Intel => 64,
        _ => 512,
    };
    let bytes = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
    Abilities {
        queues: QUEUES.get(),
        full_load: device.compute_units.max(1) as usize * per_unit,
        largest_buffer: (bytes(device.max_allocation) / STAGED_PIECE_SIZE).max(1),
        // Half of the device's memory is left to the display and other programs.
        budget: budget.min(bytes(device.global_memory / 2)).max(STAGED_PIECE_SIZE),
        kernels,
    }
}
