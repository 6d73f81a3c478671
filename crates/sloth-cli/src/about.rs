//! What `sloth` adds to the shared subcommands `devices` and `man`.

use cl_cli::{Cpu, ManPage, counted};
use serde_json::json;
use sloth_cpu::Backend;

use crate::args::Hardware;
use crate::failure::EXIT_STATUSES;

const DESCRIPTION: &str = "\
sloth turns a file of any length into a plot, which is slow to make and quick to check and decode. \
It cuts the file into pieces of 4096 bytes, and encodes each with Sloth-256-189 under an IV of its \
own, on every GPU and CPU core at once. Every piece from a GPU is checked before it is written. \
Encoding is not encryption.

A plot stores its parameters, its length and a checksum for each piece, so that reading it takes no \
options. A raw plot is Subspace's layout, and stores nothing but the pieces.

A regular OUT appears only once it is complete and on the disk. An OUT that exists needs --force, \
and survives a failed run. Block devices are read and written like files, and - is standard input \
or output.";

const RESUMING: &str = "\
After Ctrl-C, a kill, a power cut or a full disk, repeat an encode or rekey with --resume. All that \
is kept is checked against the input, and what is wrong is encoded again, so the plot ends with the \
bytes of an unbroken run. For a huge plot, --recheck end checks only the last pieces, unless the \
input shows a sign of change.

With nothing to resume the run starts afresh, and a finished plot is checked and accepted, so a \
script can always pass --resume. Other plot options or another input are refused, and the \
unfinished plot is kept. A crash loses five seconds of work or the pieces in flight, whichever is \
more, unless --max-loss is given.";

const RESCUE: &str = "\
verify names the damage by piece. Damage costs only the pieces that it hit: a damaged header is \
rebuilt where its checksum proves the result, an unreadable sector is passed over, and after lost \
or inserted bytes the next header is found.

Without the original, decode --keep-going writes all that can be had at its right offsets, with \
zeros for the pieces that it lists. With the original, repair makes the plot exactly what it was, \
in place. It writes only what is wrong, can be killed and run again, and changes nothing if a sound \
piece contradicts the original.";

const ENVIRONMENT: [(&str, &str); 1] =
    [("TMPDIR", "Where a list of --indices that is text or comes from a pipe is converted.")];

const FILES: [(&str, &str); 2] = [
    ("OUT.sloth-partial", "OUT while it is being written."),
    (
        "OUT.sloth-resume",
        "The record of how much of that has reached the disk. Delete both to give a run up. If \
         only this one is lost, --resume goes by the plot's own headers.",
    ),
];

pub(crate) fn cpu() -> Cpu {
    let (name, threads) =
        (Hardware::default().cpu_name(), Hardware::default().cpu().threads().get());
    let backends: Vec<_> = Backend::available().map(Backend::name).collect();
    let counted_threads = counted(threads as u64, "thread");
    Cpu {
        line: format!("{name}, {counted_threads} (back ends: {})", backends.join(", ")),
        json: json!({ "threads": threads, "backend": Backend::best().name(), "backends": backends }),
    }
}

pub(crate) fn manual(page: ManPage) -> ManPage {
    page.description(DESCRIPTION)
        .text("RESUMING", RESUMING)
        .text("DAMAGE AND RESCUE", RESCUE)
        .list("EXIT STATUS", EXIT_STATUSES.into_iter().chain(cl_cli::SIGNAL_STATUSES))
        .list("ENVIRONMENT", cl_cli::ENVIRONMENT.into_iter().chain(ENVIRONMENT))
        .list("FILES", FILES.into_iter().chain(cl_cli::FILES))
        .examples()
}
