//! What `sloth` adds to the shared subcommands `devices` and `man`.

use cl_cli::{Cpu, ManPage, counted};
use serde_json::json;
use sloth_cpu::Backend;

use crate::args::Hardware;
use crate::failure::EXIT_STATUSES;

pub(crate) fn cpu() -> Cpu {
    let (name, threads) = (Hardware::default().cpu_name(), Hardware::default().threads().get());
    let backends: Vec<_> = Backend::available().map(Backend::name).collect();
    let counted_threads = counted(threads as u64, "thread");
    Cpu {
        line: format!("{name}, {counted_threads} (back ends: {})", backends.join(", ")),
        json: json!({ "threads": threads, "backend": Backend::best().name(), "backends": backends }),
    }
}

pub(crate) fn manual(page: ManPage) -> ManPage {
    page.list("EXIT STATUS", EXIT_STATUSES.into_iter().chain(cl_cli::SIGNAL_STATUSES))
        .list("ENVIRONMENT", cl_cli::ENVIRONMENT)
        .list("FILES", cl_cli::FILES)
        .examples()
}
