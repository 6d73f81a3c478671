//! One suite for every back end of `sloth-cpu`. Those that this CPU lacks are listed as ignored.

mod batches;
mod edges;
mod parity;

use libtest_mimic::{Arguments, Trial};
use sloth_cpu::{Backend, BackendError};

/// Pairs each test with its path.
macro_rules! named {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as _)),*] };
}

type Named<Test> = (&'static str, Test);

fn main() {
    let once: [Named<fn()>; _] = named![
        known_answers::check_reference,
        parity::reference_matches_the_incumbent,
        edges::reference_refuses_bad_input,
        batches::free_functions_follow_the_iv_rule,
        batches::back_ends_are_listed_and_parsed,
    ];
    let on_each: [Named<fn(Backend)>; _] = named![
        known_answers::check_backend,
        parity::single_pieces_match_the_reference_and_the_incumbent,
        parity::chosen_encodings_come_back,
        parity::any_bytes_decode_as_in_the_reference,
        parity::values_near_zero_and_p,
        edges::roots_of_p_or_more_are_refused_in_any_layer,
        edges::the_lowest_failing_piece_is_named,
        edges::zero_layers_change_nothing,
        edges::blocks_of_p_or_more_decode_but_do_not_verify,
        edges::wrong_lengths_are_refused,
        batches::every_count_works_on_one_thread,
        batches::counts_around_the_shares_of_a_pool,
        batches::unaligned_slices,
        batches::any_flipped_bit_fails_verification,
        batches::the_lowest_mismatch_is_named,
    ];

    let mut trials = Vec::from(once.map(|(name, test)| trial(name.into(), test)));
    for backend_name in Backend::NAMES {
        for (name, test) in on_each {
            let backend = backend_name.parse::<Backend>();
            let lacking = matches!(backend, Err(BackendError::Unsupported { .. }));
            let trial = trial(format!("{backend_name}::{name}"), move || test(backend.unwrap()));
            let kind = if lacking { "not on this CPU" } else { "" };
            trials.push(trial.with_ignored_flag(lacking).with_kind(kind));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}
