//! What `ethash` adds to the shared subcommands `devices` and `man`.

use cl_cli::{Cpu, ManPage, counted};
use serde_json::json;

use crate::status;

const DESCRIPTION: &str = "\
ethash hashes and verifies Ethash proofs of work on the CPU, and searches for nonces on OpenCL \
devices. It does no networking.

Numbers are decimal, or hex after 0x. Hashes are 64 hex digits, with or without 0x.";

pub(crate) fn cpu() -> Cpu {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Cpu {
        line: format!("CPU, {}", counted(threads as u64, "thread")),
        json: json!({ "threads": threads }),
    }
}

pub(crate) fn manual(page: ManPage) -> ManPage {
    page.description(DESCRIPTION)
        .list("EXIT STATUS", status::MEANINGS.into_iter().chain(cl_cli::SIGNAL_STATUSES))
        .list("ENVIRONMENT", cl_cli::ENVIRONMENT)
        .list("FILES", cl_cli::FILES)
}
