//! Lists each back end by name: as passed if it agrees with the reference, and as ignored if this
//! CPU lacks it. The other tests of this crate cover the same back ends that pass here.
//!
//! The standard harness cannot ignore a test at run time, so this file alone has its own `main`.

pub mod samples;

// That `main` would silently drop an ordinary test, so the attribute is made an error here.
#[expect(unused_imports)]
use std::prelude::v1::global_allocator as test;

use libtest_mimic::{Arguments, Completion, Trial};
use sloth_cpu::{Backend, BackendError};

use crate::samples::Sample;

fn main() {
    let trials = Backend::NAMES.map(|name| {
        Trial::ignorable_test(name, || match name.parse() {
            Ok(backend) => {
                agrees_with_the_reference(backend);
                Ok(Completion::Completed)
            }
            Err(error @ BackendError::Unsupported { .. }) => Ok(Completion::ignored_with(error)),
            Err(error) => Err(error.into()),
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

fn agrees_with_the_reference(backend: Backend) {
    let Sample { originals, ivs, encodings } = Sample::carry_heavy(1, backend.lanes() + 1, 2);
    let mut pieces = originals.clone();
    backend.encode_serial(&mut pieces, &ivs, 2).unwrap();
    assert!(pieces == encodings);
    backend.decode_serial(&mut pieces, &ivs, 2).unwrap();
    assert!(pieces == originals);
}
