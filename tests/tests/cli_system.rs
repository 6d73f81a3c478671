//! The `sloth` command against what only a real system can do to it: mounts, block devices,
//! limits, and system calls that fail. Each test is a shell script in a folder of its own.

use std::process::{Command, ExitCode};

use workspace_tests::harness::{self, Setup, Test};

/// `fails STATUS TEXT COMMAND...` requires that status, and one line that holds the text.
/// `on_a_disk` moves to the build folder, since the temporary one may be in memory.
const PRELUDE: &str = r#"
exec 9>&2; BASH_XTRACEFD=9; set -x
fails() {
    status=$1 text=$2; shift 2
    "$@" 2> err && found=0 || found=$?
    cat err; [ $found = $status ]; [ $(wc -l < err) = 1 ]; grep -q -- "$text" err
}
injecting() { what=$1; shift; strace -f -qq -o /dev/null -e inject=$what "$@"; }
cached_pages() { vmtouch $1 | sed -n 's|.*Resident Pages: \([0-9]*\)/.*|\1|p'; }
on_a_disk() { disk=$(mktemp -dp ${SLOTH%/*}); trap 'rm -r $disk' EXIT; mv in $disk; cd $disk; }
head -c 3000001 /dev/urandom > in
"#;

const WITH_STRACE: [(&str, &str); 4] = [
    (
        "a_file_system_without_sync_is_written",
        "for error in EINVAL EOPNOTSUPP ENOSYS; do
            injecting fsync,fdatasync,fallocate:error=$error $SLOTH encode -f in plot
            injecting fsync,fdatasync,fallocate:error=$error $SLOTH decode -f plot out
            cmp in out
        done",
    ),
    (
        "each_failed_sync_is_an_error",
        "for call in 1 2 3 4; do
            fails 1 'Input/output' injecting fsync:error=EIO:when=$call $SLOTH encode -f in plot
        done
        rm -f plot*; $SLOTH encode in plot
        for call in 1 2; do
            fails 1 'Input/output' injecting fsync:error=EIO:when=$call $SLOTH decode -f plot out
        done",
    ),
    (
        "memory_or_a_file_system_that_refuses_direct_writes_is_written",
        "on_a_disk; for error in EFAULT EINVAL; do
            strace -f -qq -o trace -P $PWD/plot.sloth-partial -e inject=pwritev:error=$error:when=1 \
                $SLOTH encode -f in plot
            grep -q INJECTED trace; $SLOTH verify plot in
        done",
    ),
    (
        "verify_reads_the_medium",
        "on_a_disk; $SLOTH encode in plot; cat plot > /dev/null
        strace -f -qq -o trace -P plot $SLOTH verify plot
        direct=$(sed -n 's/.*O_DIRECT.*= //p' trace)
        [ $(grep -c \"pread64($direct,\" trace) -ge 3 ]",
    ),
];

const AS_ROOT: [(&str, &str); 8] = [
    (
        "no_plot_is_left_in_the_page_cache",
        "truncate -s 200M image; mkfs.ext4 -q image; mkdir disk; mount -o loop image disk
        head -c 20M /dev/urandom > in; $SLOTH encode in disk/plot; $SLOTH decode disk/plot disk/out
        [ $(cached_pages disk/plot) -lt 256 ]; [ $(cached_pages disk/out) -lt 256 ]",
    ),
    (
        "a_plot_that_cannot_fit_is_refused_with_the_figures",
        "mkdir small; mount -t tmpfs -o size=2M none small
        fails 1 'needs 3014656 bytes, and 2097152 are' $SLOTH encode in small/plot
        [ -z \"$(ls small)\" ]
        cat in | fails 1 'No space left.*--resume' $SLOTH encode - small/plot
        mount -o remount,size=4M small; $SLOTH encode --resume in small/plot 2>&1 | grep resuming",
    ),
    (
        "a_mount_point_is_refused_at_the_start",
        "touch host out; mount --bind host out
        fails 1 'mount point' $SLOTH encode --force --layers 4096 in out
        $SLOTH encode in - > out; $SLOTH verify host in",
    ),
    (
        "a_replaced_file_keeps_its_owner",
        "touch plot; chown 54321:54322 plot; chmod 640 plot; $SLOTH encode --force in plot
        [ $(stat -c %u:%g:%a plot) = 54321:54322:640 ]",
    ),
    (
        "a_block_device_works_like_a_file",
        "head -c 8M /dev/urandom > image; disk=$(losetup --find --show image)
        trap 'losetup --detach $disk' EXIT
        fails 2 force $SLOTH encode in $disk
        fails 2 'cannot resume' $SLOTH encode --resume in $disk
        : > empty; fails 2 'cannot resume' $SLOTH encode --resume empty $disk
        fails 1 'no room' $SLOTH encode --force image $disk
        # An older and longer plot stays behind the new one, under another key or the same.
        key=\"--iv $(printf %064d 7)\"; cat in in > long; $SLOTH encode --force $key long $disk
        $SLOTH encode --force in $disk; fails 2 'passes the end' $SLOTH decode --pieces 1100 $disk out
        fails 2 'another key' $SLOTH repair $key $disk long
        $SLOTH encode --force $key long $disk
        for size in 1M 1200K; do
            head -c $size in > start; fails 2 'does not match' $SLOTH encode --resume $key start $disk
        done
        $SLOTH encode --force $key in $disk; $SLOTH verify $disk in; $SLOTH verify --sample 9 $disk
        $SLOTH info $disk | grep '3000001 bytes'; $SLOTH decode $disk - | cmp - in
        for command in \"repair $disk in\" \"encode --resume $key in $disk\"; do
            printf damage | dd of=$disk bs=4096 seek=300 conv=notrunc,fsync
            fails 3 '1 bad piece' $SLOTH verify $disk
            $SLOTH $command; $SLOTH verify $disk in
        done
        fails 2 'same file' $SLOTH rekey --force $disk $disk
        $SLOTH rekey $disk plot; $SLOTH decode --force plot $disk; cmp -n 3000001 in $disk
        printf damage | dd of=plot bs=4096 seek=300 conv=notrunc; $SLOTH repair plot $disk
        $SLOTH verify plot in
        $SLOTH encode --force --raw $key start $disk; $SLOTH verify --sample 50 --raw $key $disk start
        $SLOTH encode $disk whole; $SLOTH decode whole - | cmp - $disk",
    ),
    (
        "two_spellings_of_one_name_are_one_file",
        "truncate -s 32M image; mkfs.exfat image; disk=$(losetup --find --show image)
        mkdir m; trap 'umount m; losetup --detach $disk' EXIT; mount.exfat-fuse $disk m
        mkdir m/dir; cp in m/dir/data.bin; cp in m/dir/other.bin
        for out in m/dir/DATA.BIN m/DIR/data.bin; do
            fails 2 'same file' $SLOTH encode --force m/dir/data.bin $out
            fails 2 'same file' $SLOTH encode --force - $out < m/dir/data.bin
        done
        $SLOTH encode --force m/dir/data.bin m/dir/OTHER.BIN; $SLOTH verify m/dir/other.bin in
        cmp in m/dir/data.bin; [ $(ls m/dir | wc -l) = 2 ]",
    ),
    (
        "a_limit_on_threads_is_one_line_or_no_harm",
        "cp $SLOTH sloth; chmod 777 . sloth in; refused=0
        limited() { setpriv --reuid 54323 --regid 54323 --clear-groups prlimit --nproc=$limit ./sloth \"$@\"; }
        ./sloth encode in plot
        for limit in 1 2 3 4 5 6 8 1000; do
            for command in 'encode -f in out' 'decode -f plot out' 'rekey -f plot out'; do
                limited -q $command 2> err && continue
                [ $? = 1 ]; [ $(wc -l < err) = 1 ]; grep 'cannot start a thread' err
                refused=$limit
            done
        done
        [ $refused -gt 0 ]; [ $refused -lt 1000 ]",
    ),
    (
        "a_limit_on_memory_is_one_line_or_no_harm",
        // One piece is decoded on one thread, so the allocations always come in the same order.
        "echo > in; $SLOTH encode in plot; : > causes
        for limit in $(seq 3 12); do
            prlimit --data=$((limit << 20)) $SLOTH decode -qf plot out 2> err && continue
            [ $? = 1 ]; [ $(wc -l < err) = 1 ]; cat err >> causes
        done
        grep 'cannot allocate' causes; cmp in out",
    ),
];

fn main() -> ExitCode {
    let works = |program: &str, args: &[&str]| {
        Command::new(program).args(args).output().is_ok_and(|output| output.status.success())
    };
    let has_strace = works("strace", &["true"]) || cl_core::switch_is_set("REQUIRE_OPENCL");
    let is_root = works("unshare", &["--mount", "losetup", "--find"]);
    let with_strace = WITH_STRACE
        .map(|(name, script)| test(name, &["bash"], script).only_if(has_strace, "needs strace"));
    let as_root = AS_ROOT.map(|(name, script)| {
        let test = test(name, &["unshare", "--mount", "bash"], script);
        test.only_if(is_root, "needs root, with mounts and loop devices")
    });
    harness::run(with_strace.into_iter().chain(as_root))
}

fn test(name: &str, shell: &'static [&str], script: &'static str) -> Test {
    Test::sandboxed(name, Setup::no_platform(), move |sandbox| {
        let mut command = sandbox.command(shell[0]);
        command.args(&shell[1..]).args(["-ec", &format!("{PRELUDE}{script}")]);
        command.current_dir(sandbox.path()).env("SLOTH", harness::binary("sloth-cli", "sloth"));
        sandbox.succeed(command.env("OPENCL_DISABLE", "1"));
    })
}
