//! The recipes of the manual, run as they are printed.

use std::net::TcpListener;
use std::process::{Command, ExitCode};
use std::{env, fs};

use workspace_tests::harness::{self, Sandbox, Setup, Test};

const PAGES: [&str; 4] = [
    include_str!("../../docs/command-line.md"),
    include_str!("../../docs/writing-plots.md"),
    include_str!("../../docs/many-disks.md"),
    include_str!("../../docs/damage.md"),
];
const KEY: &str = "5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e";
const NEW_KEY: &str = "7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a";
const IS_THE_WHOLE_PLOT: &str = "sloth encode --public-key $KEY data.bin - | cmp - data.plot";

/// One node on the loopback address, which claims the CPUs and the GPU that the recipe asks for.
const SLURM_CONF: &str = "ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=CONTROLLER_PORT
SlurmdPort=NODE_PORT
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=USER
SlurmdUser=USER
AuthInfo=socket=FOLDER/munge.socket,cred_expire=5
StateSaveLocation=FOLDER/state
SlurmdSpoolDir=FOLDER/spool
SlurmctldPidFile=FOLDER/slurmctld.pid
SlurmdPidFile=FOLDER/slurmd.pid
ProctrackType=proctrack/pgid
MailProg=/bin/true
KillWait=5
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=64 Gres=gpu:4
PartitionName=all Nodes=node Default=YES State=UP
";

/// Holds the first attempt at task 5 in its second write, so that it is killed with work to keep.
const STALLING_SLOTH: &str = r#"#!/bin/sh
PATH=${PATH#*:}
if [ "$SLURM_ARRAY_TASK_ID" = 5 ] && [ -z "$SLURM_RESTART_COUNT" ]; then
    exec strace -f -o writes -e trace=pwritev -P "$PWD/shard.05.sloth-partial" \
        -e inject=pwritev:delay_enter=100s:when=2 sloth "$@"
fi
exec sloth "$@"
"#;

fn main() -> ExitCode {
    let required = cl_core::switch_is_set("REQUIRE_OPENCL");
    let has = |program: &str| required || Command::new(program).arg("--version").output().is_ok();
    let test = |name, body: fn(&Sandbox)| {
        Test::sandboxed(name, Setup::no_platform(), body).only_if(cfg!(unix), "needs a POSIX shell")
    };
    harness::run([
        test("gnu_parallel_gives_the_single_machine_plot", parallel)
            .only_if(has("parallel"), "needs GNU parallel"),
        test("slurm_gives_it_too_with_a_task_killed_and_requeued", slurm)
            .only_if(has("slurmd") && has("strace"), "needs Slurm and strace"),
        test("the_later_iv_is_the_keys_blake2b", later_iv),
        test("a_farm_is_written_and_audited", farm),
        test("a_plot_is_challenged_rescued_repaired_and_rekeyed", life_of_a_plot),
    ])
}

/// The shell block of the manual that contains `marker`.
fn recipe(marker: &str) -> &'static str {
    let blocks = PAGES.iter().flat_map(|page| page.split("```"));
    let mut scripts = blocks.filter_map(|block| block.strip_prefix("sh\n"));
    scripts.find(|script| script.contains(marker)).expect("the recipe is in the manual")
}

/// Each of twelve shards is a group and a bit, and the last ends inside a piece.
fn write_input(sandbox: &Sandbox) {
    let mut input = vec![0; (13 << 20) + 1001];
    fastrand::Rng::with_seed(7).fill(&mut input);
    fs::write(sandbox.path().join("data.bin"), input).unwrap();
}

fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let folders =
        [sandbox.path().join("bin"), harness::binary("sloth-cli", "sloth").with_file_name("")];
    let inherited = env::var_os("PATH").unwrap();
    let path = folders.into_iter().chain(env::split_paths(&inherited)).chain(["/usr/sbin".into()]);
    let mut shell = sandbox.command("sh");
    shell.args(["-ec", script]).current_dir(sandbox.path());
    shell.env("PATH", env::join_paths(path).unwrap()).env("HOME", sandbox.path());
    shell
        .env("KEY", KEY)
        .env("NEW_KEY", NEW_KEY)
        .env("SLURM_CONF", sandbox.path().join("slurm.conf"));
    shell
}

#[track_caller]
fn run(sandbox: &Sandbox, script: &str) -> String {
    sandbox.succeed(&mut shell(sandbox, script))
}

fn parallel(sandbox: &Sandbox) {
    write_input(sandbox);
    for before in ["true", "rm shard.07 data.plot", "true"] {
        run(sandbox, &format!("{before}; {}", recipe("| parallel")));
        run(sandbox, IS_THE_WHOLE_PLOT);
    }
}

fn slurm(sandbox: &Sandbox) {
    write_input(sandbox);
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [controller, node] =
        listeners.map(|listener| listener.local_addr().unwrap().port().to_string());
    let conf = SLURM_CONF.replace("CONTROLLER_PORT", &controller).replace("NODE_PORT", &node);
    let conf = conf.replace("USER", run(sandbox, "id -un").trim());
    let write = |name: &str, text: &str| fs::write(sandbox.path().join(name), text).unwrap();
    write("slurm.conf", &conf.replace("FOLDER", sandbox.path().to_str().unwrap()));
    write(
        "gres.conf",
        &["null", "zero", "full", "random"]
            .map(|file| format!("Name=gpu File=/dev/{file}\n"))
            .concat(),
    );
    write("encode.sh", recipe("#SBATCH"));
    write("stalling", STALLING_SLOTH);
    run(
        sandbox,
        "mkdir bin state spool; install stalling bin/sloth; mungekey --create --keyfile=munge.key",
    );

    let start = |daemon: &str| sandbox.spawn(&mut shell(sandbox, &format!("exec {daemon}")));
    let munge = start(
        "munged --foreground --force --socket=$PWD/munge.socket --key-file=$PWD/munge.key \
         --pid-file=$PWD/munge.pid --seed-file=$PWD/munge.seed",
    );
    run(sandbox, "until [ -S munge.socket ]; do sleep 0.1; done");
    let daemons = [munge, start("slurmctld -D"), start("slurmd -D -N node")];
    let wait_until = |condition: &str| {
        let script = format!(
            "for _ in $(seq 400); do if {condition}; then exit; fi; sleep 0.2; done; exit 1"
        );
        if !sandbox.spawn(&mut shell(sandbox, &script)).wait().success() {
            let jobs = run(sandbox, "squeue; scancel --me; tail slurm-*.out; true");
            panic!(
                "never: {condition}\n{jobs}{}",
                daemons.each_ref().map(|daemon| daemon.output()).concat()
            );
        }
    };
    wait_until("sinfo --noheader | grep -q idle");

    run(sandbox, &format!("{}\necho $job > job", recipe("sbatch --parsable")));
    // strace may give a call two lines, and only the first has the bracket.
    wait_until("[ -e writes ] && [ $(grep -c 'pwritev(' writes) = 2 ]");
    run(sandbox, "scontrol requeue $(cat job)_5");
    wait_until("[ -e data.plot ] && [ -z \"$(squeue --noheader)\" ]");
    run(sandbox, "grep 'resuming after' slurm-*_5.out");
    run(sandbox, IS_THE_WHOLE_PLOT);
}

fn later_iv(sandbox: &Sandbox) {
    let before = format!("KEY=0x{}; head -c 8192 /dev/zero > pieces.bin", "01".repeat(32));
    run(sandbox, &format!("{before}; {}", recipe("b2sum")));
    let iv = "f40ceaf86e5776923332b8d8fd3bef849cadb19c6996bc272af1f648d9566a4c";
    run(sandbox, &format!("sloth verify --raw --iv {iv} pieces.plot pieces.bin"));
}

fn farm(sandbox: &Sandbox) {
    write_input(sandbox);
    run(sandbox, &format!("mkdir disk1 disk2 disk3; {0}{0}", recipe("--across")));
    let audit = run(sandbox, recipe("--each"));
    assert_eq!(audit.lines().filter(|line| line.contains("is sound in a sample")).count(), 3);
    run(
        sandbox,
        "sloth verify disk2/data.plot data.bin; sloth verify --shard 1/3 disk1/data.plot data.bin",
    );
}

fn life_of_a_plot(sandbox: &Sandbox) {
    write_input(sandbox);
    run(sandbox, recipe("encode --resume --public-key"));
    run(sandbox, &format!("{}{}", recipe("sloth extract"), recipe("--extracted")));

    run(sandbox, "printf damage | dd of=data.plot bs=4096 seek=8 conv=notrunc");
    assert_eq!(sandbox.spawn(&mut shell(sandbox, recipe("--keep-going"))).wait().code(), Some(3));
    let [mut input, rescued] =
        ["data.bin", "rescued.bin"].map(|name| fs::read(sandbox.path().join(name)).unwrap());
    input[7 * 4096..8 * 4096].fill(0);
    assert!(rescued == input);
    run(sandbox, recipe("sloth repair"));
    run(sandbox, IS_THE_WHOLE_PLOT);

    run(sandbox, &format!("{0}{0} KEY=$NEW_KEY; {IS_THE_WHOLE_PLOT}", recipe("sloth rekey")));
}
