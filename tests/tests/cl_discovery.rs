//! Loading OpenCL and listing its devices.

mod cl_support;

use std::process::ExitCode;
use std::time::Duration;

use cl_cache::Cache;
use cl_core::{
    Context, DeviceKind, Discovery, Error, Program, Selection, SkipReason, Vendor, Version,
    discover,
};
use cl_support::*;
use workspace_tests::faults::{self, Action, DEVICE_LOST, Disguise, Fault, Plan};
use workspace_tests::harness::{self, Sandbox, Setup, Test};

fn main() -> ExitCode {
    let twins = |first: fn(Disguise) -> Disguise, second: fn(Disguise) -> Disguise| {
        let plan = Plan::default()
            .disguise(first(Disguise::device(0)))
            .disguise(second(Disguise::device(1)));
        Setup::pocl_twins().plan(plan)
    };
    let two_vendors = || Setup::pocl_and_oclgrind().warm();
    // Device 0 is alone on platform 0, and devices 1 to 3 are on platform 1.
    let beside_three = || two_vendors().env("POCL_DEVICES", "basic basic basic");
    let small = Setup::pocl().env("POCL_MEMORY_LIMIT", "1").env("POCL_MAX_WORK_GROUP_SIZE", "32");
    let old_amd = Disguise::device(1).opencl_version("OpenCL 1.0");
    let isolated = tests![isolated:
        a_missing_driver_says_what_to_install: Setup::no_platform(),
        a_driver_without_devices_says_so: Setup::pocl().env("POCL_DEVICES", "none"),
        the_option_switches_opencl_off: Setup::pocl(),
        the_variable_switches_opencl_off: Setup::pocl().env("OPENCL_DISABLE", "1"),
        a_false_variable_leaves_opencl_on: Setup::pocl().env("OPENCL_DISABLE", "0"),
        threads_share_one_walk: Setup::pocl_twins().faults(),
        two_vendors_are_listed_and_work: two_vendors(),
        a_failing_platform_hides_no_other: two_vendors().faults(),
        a_hanging_platform_hides_no_other: two_vendors().faults(),
        facts_are_read: twins(nvidia, amd),
        limits_are_the_drivers: small,
        unusable_devices_are_skipped_by_name: Setup::pocl()
            .env("POCL_DEVICES", "basic basic basic")
            .plan(unusable()),
        the_vendors_driver_is_preferred: two_vendors().plan(mesa_and_amd()),
        mesa_is_the_fallback: two_vendors().plan(mesa_and_amd().disguise(old_amd)),
        cards_that_differ_only_in_their_domain_stay_apart: beside_three().plan(mesa_and_rocm()),
        direct3d_adds_only_cards_that_have_no_driver: beside_three().plan(nvidia_and_direct3d()),
        direct3d_pairs_off_by_name: beside_three().plan(intel_and_direct3d()),
    ];
    let identities = [
        ("twins_stay_two", Setup::pocl_twins(), 2),
        ("a_handle_listed_twice_counts_once", Setup::pocl_listed_twice(), 1),
        ("equal_uuids_count_once", twins(|d| d.uuid([1; 16]), |d| d.uuid([1; 16])), 1),
        ("equal_addresses_count_once", twins(|d| d.pci(1), |d| d.pci(1)), 1),
        (
            "zeros_identify_nothing",
            twins(|d| d.uuid([0; 16]).pci(0), |d| d.uuid([0; 16]).pci(0)),
            2,
        ),
        (
            "addresses_outrank_uuids",
            twins(|d| d.uuid([1; 16]).pci(1), |d| d.uuid([1; 16]).pci(2)),
            2,
        ),
        ("partitions_stay_two", twins(|d| d.uuid([1; 16]).pci(1), |d| d.uuid([2; 16]).pci(1)), 2),
    ];
    let identities = identities
        .map(|(name, setup, cards)| Test::isolated(name, setup, move || assert_cards(cards)));
    let sandboxed = tests![sandboxed:
        a_broken_loader_is_told_from_a_missing_driver: Setup::no_platform(),
        each_call_of_discovery_can_fail: Setup::pocl().faults(),
    ];
    let helpers =
        [Test::helper("list", || match discover().and_then(|all| all.require_device()) {
            Ok(device) => println!("found {device}"),
            Err(error) => println!("{error}"),
        })];
    harness::run(isolated.into_iter().chain(identities).chain(sandboxed).chain(helpers))
}

fn a_broken_loader_is_told_from_a_missing_driver(sandbox: &Sandbox) {
    std::fs::write(sandbox.path().join("libOpenCL.so.1"), "not a library").unwrap();
    let output = sandbox.succeed(sandbox.helper("list").env("LD_LIBRARY_PATH", sandbox.path()));
    assert_mentions(output, &["loader is missing", "libOpenCL.so.1", "ocl-icd-libopencl1"]);
}

fn a_missing_driver_says_what_to_install() {
    let error = discover().unwrap_err();
    assert!(matches!(error, Error::NoPlatform | Error::NoLoader { .. }));
    assert_eq!(matches!(error, Error::NoPlatform), is_loaded("libOpenCL"));
    assert_mentions(error, &["install"]);
}

fn a_driver_without_devices_says_so() {
    assert!(discover().unwrap().devices().is_empty());
    let error = Selection::default().resolve().unwrap_err();
    assert!(matches!(error, Error::NoDevice { .. }));
    assert_mentions(error, &["Portable Computing Language", "install"]);
}

fn is_loaded(library: &str) -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().contains(library)
}

fn assert_off(cache: &Cache) {
    assert!(matches!(cache.resolve(&"0".parse().unwrap()), Err(Error::Disabled { .. })));
    assert!(matches!(cache.inventory(), Err(Error::Disabled { .. })));
    assert!(!is_loaded("libOpenCL") && !cache.dir().unwrap().exists());
}

fn the_option_switches_opencl_off() {
    for host_only in ["cpu", "-gpu"] {
        assert!(Cache::default().resolve(&host_only.parse().unwrap()).unwrap().is_empty());
    }
    assert_off(&Cache::default().discovery(Discovery::default().enabled(false)));
    discover().unwrap();
    assert!(is_loaded("libOpenCL"));
}

fn the_variable_switches_opencl_off() {
    assert_mentions(discover().unwrap_err(), &["OPENCL_DISABLE"]);
    assert_off(&Cache::default());
}

fn a_false_variable_leaves_opencl_on() {
    assert_cards(1);
}

fn threads_share_one_walk() {
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(Cache::default().inventory().unwrap().devices().len(), 2));
        }
    });
    // Each listing is a call for the count and a call for the handles.
    let stats = faults::stats();
    assert_eq!((stats.calls_of("clGetPlatformIDs"), stats.calls_of("clGetDeviceIDs")), (2, 2));
}

fn two_vendors_are_listed_and_work() {
    let devices = discover().unwrap().devices();
    let kinds: Vec<_> = devices.iter().map(|device| device.kind).collect();
    assert_eq!(kinds, [DeviceKind::Simulator, DeviceKind::Cpu]);
    for device in devices {
        let program = Program::from_source(&Context::new(device).unwrap(), SOURCE, "").unwrap();
        assert_eq!(step_of(&program).unwrap(), 1);
    }
    let error = Selection::default().resolve().unwrap_err();
    assert!(matches!(error, Error::AllFiltered { .. }));
    assert_mentions(error, &["Oclgrind", "simulator", "select it by its number, 1"]);
}

fn assert_only_pocl_is_left(action: Action, reason: &str) {
    // Loaded beforehand, so that the timeout covers only the fault.
    opencl3::device::get_all_devices(opencl3::device::CL_DEVICE_TYPE_ALL).unwrap();
    faults::arm([Fault::nth(1, action).function("clGetDeviceIDs")]);
    let inventory = Discovery::default().timeout(Duration::from_secs(5)).run().unwrap();
    let ([device], [skipped]) = (inventory.devices(), inventory.skipped()) else {
        panic!("{inventory:?}")
    };
    assert_eq!((device.number, device.kind), (0, DeviceKind::Cpu));
    assert_mentions(skipped, &["Oclgrind", "clGetDeviceIDs", reason]);
}

fn a_failing_platform_hides_no_other() {
    assert_only_pocl_is_left(Action::Fail(DEVICE_LOST), "-9999");
}

fn a_hanging_platform_hides_no_other() {
    assert_only_pocl_is_left(Action::Hang, "did not finish");
}

fn each_call_of_discovery_can_fail(sandbox: &Sandbox) {
    for n in 1.. {
        let plan = Plan::default().fault(Fault::nth(n, Action::Fail(DEVICE_LOST)));
        let output = sandbox.succeed(sandbox.replan(&mut sandbox.helper("list"), &plan));
        let Some(function) = sandbox.fired().into_iter().nth(n as usize - 1) else {
            assert!(n > 30 && output.contains("found"));
            break;
        };
        if !output.contains("found") {
            assert_mentions(output, &[&function, "-9999"]);
        }
    }
}

fn nvidia(disguise: Disguise) -> Disguise {
    let named = disguise.gpu().vendor("NVIDIA Corporation").name("  GeForce RTX 4090 ");
    let placed =
        named.answer(0x4008, 0x2b_u32.to_ne_bytes()).answer(0x4009, 0x19_u32.to_ne_bytes());
    placed.answer(0x400a, 1_u32.to_ne_bytes()).watchdog(true).uuid([0xab; 16]).unified_memory(false)
}

fn amd(disguise: Disguise) -> Disguise {
    let named = disguise.gpu().vendor("Advanced Micro Devices, Inc.").name("gfx1100");
    named.amd_topology(0xc1, 2, 1).answer(0x4038, "Radeon\0")
}

fn facts_are_read() {
    let [nvidia, amd] = discover().unwrap().devices() else { panic!("expected two devices") };
    assert_eq!((nvidia.vendor, nvidia.name.as_str()), (Vendor::Nvidia, "GeForce RTX 4090"));
    assert_eq!(nvidia.pci.unwrap().to_string(), "0001:2b:03.1");
    assert_eq!(nvidia.uuid.unwrap().to_string(), "abababab-abab-abab-abab-abababababab");
    assert_eq!((nvidia.watchdog, nvidia.unified_memory), (Some(true), false));
    assert!(nvidia.is_gpu() && nvidia.fp64 && !nvidia.has_vendor_driver());

    assert_eq!((amd.vendor, amd.name.as_str()), (Vendor::Amd, "Radeon (gfx1100)"));
    assert_eq!(amd.pci.unwrap().to_string(), "0000:c1:02.1");
    assert_eq!((amd.watchdog, amd.unified_memory), (None, true));
}

fn limits_are_the_drivers() {
    let device = discover().unwrap().require_device().unwrap();
    assert_eq!((device.global_memory, device.max_allocation), (1 << 30, 256 << 20));
    assert_eq!((device.max_work_group_size, device.alignment), (32, 128));
    assert!(device.version >= Version::MINIMUM && !device.driver_version.is_empty());
}

fn unusable() -> Plan {
    const AVAILABLE: u32 = 0x1027;
    const COMPILER_AVAILABLE: u32 = 0x1028;
    Plan::default()
        .disguise(Disguise::device(0).name("Old").opencl_version("OpenCL 1.1 Mesa"))
        .disguise(Disguise::device(1).answer(AVAILABLE, [0; 4]))
        .disguise(Disguise::device(2).answer(COMPILER_AVAILABLE, [0; 4]))
}

fn unusable_devices_are_skipped_by_name() {
    let error = discover().unwrap().require_device().unwrap_err();
    assert!(matches!(error, Error::AllFiltered { .. }));
    assert_mentions(
        error,
        &["Old on", "OpenCL 1.1 Mesa", "1.2 is needed", "unavailable", "no compiler"],
    );
}

fn assert_cards(cards: usize) {
    let inventory = discover().unwrap();
    assert_eq!(inventory.devices().len(), cards);
    assert!(inventory.skipped().iter().all(|skip| matches!(skip.reason, SkipReason::Duplicate(0))));
}

/// One card, listed first by Mesa and then by AMD.
fn mesa_and_amd() -> Plan {
    Plan::default()
        .platform(0, "rusticl", "Mesa/X.org")
        .platform(1, "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc.")
        .disguise(Disguise::all().gpu().vendor("AMD").pci(3))
        .disguise(Disguise::device(0).uuid([1; 16]))
        .disguise(Disguise::device(1).uuid([2; 16]))
}

fn the_vendors_driver_is_preferred() {
    assert_cards(1);
    assert!(harness::devices()[0].has_vendor_driver());
    assert_mentions(&discover().unwrap().skipped()[0], &["rusticl", "same card as device 0"]);
}

fn mesa_is_the_fallback() {
    let [device] = &Selection::default().resolve().unwrap()[..] else { panic!("expected one") };
    assert_eq!(device.platform.name, "rusticl");
}

/// Three cards at `000N:02:00.0`, of which Mesa lists one too.
fn mesa_and_rocm() -> Plan {
    let plan = Plan::default()
        .platform(0, "rusticl", "Mesa/X.org")
        .platform(1, "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc.")
        .disguise(Disguise::all().gpu().vendor("AMD"))
        .disguise(Disguise::device(0).pci_in_domain(1, 2));
    (1..=3).fold(plan, |plan, card| plan.disguise(Disguise::device(card).amd_topology(2, 0, 0)))
}

fn cards_that_differ_only_in_their_domain_stay_apart() {
    assert_cards(3);
    let cards = Selection::default().resolve().unwrap();
    assert!(cards.iter().all(|card| card.has_vendor_driver() && card.pci.is_none()));
}

fn direct3d_adapter(index: usize, name: &str, vendor_id: u32) -> Disguise {
    Disguise::device(index)
        .gpu()
        .name(name)
        .vendor("Microsoft")
        .answer(0x1001, vendor_id.to_ne_bytes())
}

fn chosen_by_default() -> Vec<String> {
    let cards = Selection::default().resolve().unwrap();
    cards.iter().map(|card| format!("{} on {}", card.name, card.platform.name)).collect()
}

fn nvidia_and_direct3d() -> Plan {
    (Plan::default().platform(0, "CUDA", "NVIDIA Corporation").platform(
        1,
        "OpenCLOn12",
        "Microsoft",
    ))
    .disguise(nvidia(Disguise::device(0)))
    .disguise(direct3d_adapter(1, "Adreno", 0x5143))
    .disguise(direct3d_adapter(2, "NVIDIA GeForce RTX 4090", 0x10de))
    .disguise(direct3d_adapter(3, "Microsoft Basic Render Driver", 0x1414))
}

fn direct3d_adds_only_cards_that_have_no_driver() {
    assert_eq!(chosen_by_default(), ["GeForce RTX 4090 on CUDA", "Adreno on OpenCLOn12"]);
    assert_cards(3);
}

fn intel_and_direct3d() -> Plan {
    (Plan::default().platform(0, "Graphics", "Intel(R) Corporation").platform(
        1,
        "OpenCLOn12",
        "Microsoft",
    ))
    .disguise(Disguise::device(0).gpu().vendor("Intel(R) Corporation").name("Arc A770"))
    .disguise(direct3d_adapter(1, "HD 4600", 0x8086))
    .disguise(direct3d_adapter(2, "Arc A770", 0x8086))
    .disguise(direct3d_adapter(3, "Microsoft Basic Render Driver", 0x1414))
}

fn direct3d_pairs_off_by_name() {
    assert_eq!(chosen_by_default(), ["Arc A770 on Graphics", "HD 4600 on OpenCLOn12"]);
}
