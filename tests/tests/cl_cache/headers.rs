//! Programs that depend on files and variables.

use std::fs;
use std::path::Path;

use cl_cache::{Cache, Outcome};
use workspace_tests::harness::{Sandbox, Setup, Test};

use crate::cl_support::*;
use crate::{assert_builds, paths};

pub(crate) fn tests() -> impl Iterator<Item = Test> {
    let pocl = || Setup::pocl().warm();
    let isolated = tests![isolated:
        an_edit_at_any_depth_is_a_miss: Setup::test_devices().warm(),
        every_spelling_of_an_include_is_followed: pocl(),
        a_header_that_appears_is_a_miss: pocl(),
        what_no_key_covers_is_not_cached: pocl(),
        an_edit_during_the_build_saves_nothing: pocl(),
        the_driver_sees_a_new_source_after_an_edit: pocl(),
    ];
    let helper = Test::helper("step", || {
        let built = Cache::default().build(&context(), SOURCE, "", step_of).unwrap();
        print!("{} {}", built.outcome, built.tested);
    });
    isolated
        .into_iter()
        .chain(tests![sandboxed: build_variables_are_in_the_key: pocl()])
        .chain([helper])
}

/// Also makes it the working folder.
fn new_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    folder
}

fn write(path: &str, text: &str) {
    fs::create_dir_all(Path::new(".").join(path).parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn define_step(path: &str, step: u32) {
    write(path, &format!("#define STEP {step}\n"));
}

#[track_caller]
fn assert_follows(head: &str, options: &str, header: &str) {
    for (step, outcome) in [(2, "miss"), (2, "hit"), (3, "miss"), (3, "hit")] {
        define_step(header, step);
        assert_builds(&context(), &format!("{head}\n{SOURCE}"), options, step, outcome);
    }
}

fn an_edit_at_any_depth_is_a_miss() {
    let _folder = new_folder();
    write("include/a.h", "#include \"deep/b.h\"\n");
    write("include/deep/b.h", "#pragma once\n#include \"b.h\"\n#include \"../../beside/c.h\"\n");
    write("beside/c.h", "#ifdef __CUDACC__\n#include <absent.h>\n#endif\n#include <step.h>\n");
    assert_follows("#include <a.h>", "-I include -Iother", "other/step.h");
}

fn every_spelling_of_an_include_is_followed() {
    let folder = new_folder();
    for head in [
        "#import \"step.h\"",
        "#/**/include \"step.h\"",
        "%:include \"step.h\"",
        "#inc\\\nlude \"step.h\"",
        "??=include \"step.h\"",
        "// #include WHAT\n/*\n#include ELSE */\n#include \"step.h\"",
        &format!("# include \"{}/step.h\"", folder.path().display()),
    ] {
        assert_follows(head, "-I.", "step.h");
    }
}

fn a_header_that_appears_is_a_miss() {
    let _folder = new_folder();
    let source = format!("#if __has_include(<step.h>)\n#include <step.h>\n#endif\n{SOURCE}");
    let check = |step, outcome| assert_builds(&context(), &source, "-Ifirst -Ilast", step, outcome);
    check(1, "miss");
    for (header, step) in [("last/step.h", 2), ("first/step.h", 3)] {
        define_step(header, step);
        check(step, "miss");
    }
    ["first", "last"].into_iter().try_for_each(fs::remove_dir_all).unwrap();
    check(1, "hit");
}

fn what_no_key_covers_is_not_cached() {
    let _folder = new_folder();
    write("outer.h", "#define NAME \"step.h\"\n#include NAME\n");
    let source = format!("#include \"outer.h\"\n{SOURCE}");
    for step in [2, 3] {
        define_step("step.h", step);
        let built = Cache::default().build(&context(), &source, "-I.", adds(step)).unwrap();
        assert_eq!(built.outcome, Outcome::Bypassed);
        assert_mentions(built.store_error.unwrap(), &["outer.h", "computed"]);
    }
    assert!(paths(&Cache::default()).is_empty());
}

fn an_edit_during_the_build_saves_nothing() {
    let _folder = new_folder();
    define_step("step.h", 2);
    let edit = |program: &_| adds(2)(program).map(|()| define_step("step.h", 3));
    let built =
        Cache::default().build(&context(), &format!("#include <step.h>{SOURCE}"), "-I.", edit);
    assert_mentions(built.unwrap().store_error.unwrap(), &["changed during the build"]);
    assert!(paths(&Cache::default()).is_empty());
}

/// Or a driver whose own cache goes by the source would give the old binary.
fn the_driver_sees_a_new_source_after_an_edit() {
    let _folder = new_folder();
    let [old, new] = [2, 3].map(|step| {
        define_step("step.h", step);
        let source = format!("#include <step.h>{SOURCE}");
        let program =
            Cache::default().build(&context(), &source, "-I.", adds(step)).unwrap().program;
        opencl3::program::get_program_data(program.as_raw(), opencl3::program::CL_PROGRAM_SOURCE)
    });
    assert_ne!(old.unwrap(), new.unwrap());
}

fn build_variables_are_in_the_key(sandbox: &Sandbox) {
    for (name, value, expected) in [
        ("POCL_EXTRA_BUILD_FLAGS", "-DSTEP=2", "miss 2"),
        ("POCL_EXTRA_BUILD_FLAGS", "-DSTEP=3", "miss 3"),
        ("POCL_EXTRA_BUILD_FLAGS", "-DSTEP=2", "hit 2"),
        ("POCL_MAX_PTHREAD_COUNT", "1", "miss 1"),
        ("POCL_MAX_PTHREAD_COUNT", "2", "hit 1"),
        ("AMD_OCL_BUILD_OPTIONS_APPEND", "-O0", "miss 1"),
        ("AMD_OCL_BUILD_OPTIONS", "-include a.h", "bypassed 1"),
    ] {
        assert_eq!(sandbox.succeed(sandbox.helper("step").env(name, value)), expected, "{name}");
    }
}
