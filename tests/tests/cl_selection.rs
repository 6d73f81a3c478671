//! Choosing among devices.

mod cl_support;

use std::process::ExitCode;

use cl_core::{Device, Error, Rule, Rules, Selection, best_device};
use cl_support::*;
use workspace_tests::faults::{Disguise, Plan};
use workspace_tests::harness::{self, Setup, Test};

const UUID: &str = "11111111-1111-1111-1111-111111111111";

fn main() -> ExitCode {
    let card = |index, vendor, name, driver| {
        let disguise = Disguise::device(index).vendor(vendor).name(name).driver_version(driver);
        disguise.pci(index as u8 + 1).uuid([0x11 * index as u8; 16])
    };
    let plan = Plan::default()
        .disguise(card(0, "NVIDIA Corporation", "GeForce RTX 4090", "580.65.06").gpu())
        .disguise(card(1, "NVIDIA Corporation", "GeForce RTX 3060", "95.10").gpu())
        .disguise(
            card(2, "Advanced Micro Devices, Inc.", "Radeon RX 7900", "3602.0 (HSA1.1,LC)").gpu(),
        )
        .disguise(card(3, "AuthenticAMD", "AMD Ryzen 7", "3.1"));
    let rig = |plan: &Plan| {
        Setup::pocl().env("POCL_DEVICES", "basic basic basic basic").plan(plan.clone())
    };
    let isolated = tests![isolated:
        terms_choose_their_devices: rig(&plan),
        no_match_lists_what_there_is: rig(&plan),
        identities_survive_a_new_order: rig(&plan.clone().reversed()),
        rules_allow_and_deny: rig(&plan),
        a_veto_spares_named_devices: rig(&plan),
        the_best_score_wins: rig(&plan),
    ];
    harness::run(isolated.into_iter().chain([
        Test::plain("a_list_is_understood_without_a_driver", a_list_is_understood_without_a_driver),
        Test::plain("senseless_lists_are_refused", senseless_lists_are_refused),
    ]))
}

fn parse(list: &str) -> Selection {
    list.parse().unwrap()
}

fn numbers(devices: cl_core::Result<Vec<Device>>) -> Vec<usize> {
    devices.unwrap().iter().map(|device| device.number).collect()
}

fn a_list_is_understood_without_a_driver() {
    for (list, shown, host, opencl, automatic) in [
        (" Auto ", "auto", true, true, true),
        ("CPU", "cpu", true, false, false),
        ("gpu", "gpu", false, true, false),
        ("cpu, 1,", "cpu,1", true, true, false),
        ("auto,0", "auto,0", true, true, false),
        ("!0", "auto,-0", true, true, true),
        ("-cpu", "auto,-cpu", false, true, false),
        ("-gpu", "auto,-gpu", true, false, true),
        ("NVIDIA,-2B:00.0", "nvidia,-0000:2b:00.0", false, true, false),
    ] {
        let selection = parse(list);
        let answers = (selection.uses_host(), selection.uses_opencl(), selection.is_automatic());
        assert_eq!(answers, (host, opencl, automatic), "{list}");
        assert_eq!(selection.to_string(), shown);
        assert_eq!(parse(shown), selection);
    }
    assert_eq!(Selection::default(), parse("auto"));
}

fn senseless_lists_are_refused() {
    for list in ["", " , ", "-", "cpu,-cpu", "gpu,-gpu", "-auto", "--raw", "01:00", "0:1ff:00.0"] {
        assert!(matches!(list.parse::<Selection>(), Err(Error::Invalid(_))), "{list:?}");
    }
}

fn terms_choose_their_devices() {
    for (list, expected) in [
        ("auto", &[0, 1, 2][..]),
        ("gpu", &[0, 1, 2]),
        ("cpu", &[]),
        ("3,1,1", &[1, 3]),
        ("auto,3", &[0, 1, 2, 3]),
        (UUID, &[1]),
        (&format!("GPU-{UUID}"), &[1]),
        ("0000:03:00.0", &[2]),
        ("00000000:02:00.0,01:00.0", &[0, 1]),
        ("nvidia", &[0, 1]),
        ("amd", &[2]),
        ("4090", &[0]),
        ("ryzen", &[3]),
        ("rtx 3060", &[1]),
        ("pocl", &[0, 1, 2, 3]),
        ("-nvidia", &[2]),
        ("-intel", &[0, 1, 2]),
        ("!0,nvidia", &[1]),
        ("0,2,-0", &[2]),
    ] {
        assert_eq!(numbers(parse(list).resolve()), expected, "{list}");
    }
}

fn no_match_lists_what_there_is() {
    for list in ["4", "7", "0,intel", "auto,5090", "0001:01:00.0", &UUID.replace('1', "f")] {
        let error = parse(list).resolve().unwrap_err();
        assert!(matches!(error, Error::NoMatch { .. }), "{list}");
        assert_mentions(error, &["0 = GeForce RTX 4090", "3 = AMD Ryzen 7", "0000:03:00.0", UUID]);
    }
    let error = parse("nvidia,-geforce").resolve().unwrap_err();
    assert!(matches!(error, Error::AllFiltered { .. }));
    assert_mentions(error, &["-geforce"]);
}

fn identities_survive_a_new_order() {
    for list in [UUID, "0000:02:00.0"] {
        let devices = parse(list).resolve().unwrap();
        assert_eq!((devices[0].number, devices[0].name.as_str()), (2, "GeForce RTX 3060"));
    }
}

fn rules_allow_and_deny() {
    let (none, any) = (Rules::default, Rule::any);
    for (rules, expected) in [
        (none().deny(any().vendor("amd")), &[0, 1][..]),
        (none().deny(any().device("4090")), &[1, 2]),
        (none().deny(any().driver("hsa")), &[0, 1]),
        (none().deny(any().platform("cuda")), &[0, 1, 2]),
        (none().deny(any().vendor("nvidia").driver_below("580.65.6")), &[0, 2]),
        (none().allow(any().driver_from("95.10.0").driver_below("581")), &[0, 1]),
        (none().allow(any().device("3060")).allow(any().vendor("micro")), &[1, 2]),
        (none().allow(any().platform("portable")).deny(any().device("rtx")), &[2]),
    ] {
        assert_eq!(
            numbers(parse("auto").with_rules(rules.clone()).resolve()),
            expected,
            "{rules:?}"
        );
    }
    for list in ["2", "0,2"] {
        let denied = parse(list).with_rules(none().deny(any().vendor("amd"))).resolve();
        assert_mentions(
            denied.unwrap_err(),
            &["Radeon", "a rule denies any device made by \"amd\""],
        );
    }
}

fn a_veto_spares_named_devices() {
    let inventory = cl_core::discover().unwrap();
    let veto = |device: &Device| (device.number == 1).then(|| "it smokes".to_owned());
    assert_eq!(numbers(parse("gpu").resolve_in(inventory, veto)), [0, 2]);
    assert_eq!(numbers(parse("gpu,1").resolve_in(inventory, veto)), [0, 1, 2]);
    assert_mentions(parse("-0,-2").resolve_in(inventory, veto).unwrap_err(), &["it smokes"]);
}

fn the_best_score_wins() {
    let devices = harness::devices();
    let scores = [Ok(f64::NAN), Err(Error::Busy), Ok(-2.0), Ok(-3.0)];
    let best = |devices| best_device(devices, |device| scores[device.number].clone());
    assert_eq!(best(&devices).unwrap().number, 2);
    assert!(matches!(best(&devices[..2]), Err(Error::Busy)));
    assert!(matches!(best(&[]), Err(Error::Invalid(_))));
}
