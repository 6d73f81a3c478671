//! The recipes in `docs/command-line.md` for many machines, run as they are printed.

use std::process::{Command, ExitCode};
use std::{env, fs};

use workspace_tests::harness::{self, Sandbox, Setup, Test};

const MANUAL: &str = include_str!("../../docs/command-line.md");
const KEY: &str = "5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e";

fn main() -> ExitCode {
    let has_parallel = Command::new("parallel").arg("--version").output().is_ok();
    let required = cl_core::switch_is_set("REQUIRE_OPENCL");
    harness::run([
        Test::sandboxed(
            "gnu_parallel_gives_the_single_machine_plot",
            Setup::no_platform(),
            |sandbox| {
                expect_whole_plot(sandbox, recipe("| parallel"));
            },
        )
        .only_if(has_parallel || required, "needs GNU parallel"),
        Test::sandboxed(
            "the_slurm_tasks_give_the_single_machine_plot",
            Setup::no_platform(),
            |sandbox| {
                fs::write(sandbox.path().join("encode.sh"), recipe("#SBATCH")).unwrap();
                let tasks =
                    "for task in $(seq 12); do SLURM_ARRAY_TASK_ID=$task sh encode.sh; done";
                expect_whole_plot(sandbox, &format!("{tasks}; cat shard.?? > data.plot"));
            },
        )
        .only_if(cfg!(unix), "needs a POSIX shell"),
    ])
}

/// The shell block of the manual that contains `marker`.
fn recipe(marker: &str) -> &'static str {
    let mut blocks = MANUAL.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    blocks.find(|block| block.contains(marker)).expect("the recipe is in the manual")
}

fn expect_whole_plot(sandbox: &Sandbox, script: &str) {
    let mut input = vec![0; 1001 * 4096];
    fastrand::Rng::with_seed(7).fill(&mut input);
    fs::write(sandbox.path().join("data.bin"), input).unwrap();
    let folder = harness::binary("sloth-cli", "sloth").with_file_name("");
    let inherited = env::var_os("PATH").unwrap();
    let path = env::join_paths([folder].into_iter().chain(env::split_paths(&inherited))).unwrap();
    for script in [script, "sloth encode --raw --public-key $KEY data.bin - | cmp - data.plot"] {
        let mut shell = sandbox.command("sh");
        shell.args(["-ec", script]).current_dir(sandbox.path());
        sandbox.succeed(shell.env("PATH", &path).env("KEY", KEY).env("HOME", sandbox.path()));
    }
}
