//! What `ethash` adds to the shared subcommands `devices` and `man`.

use cl_cli::{Cpu, ManPage, counted};
use serde_json::json;

use crate::status;

const DESCRIPTION: &str = "\
ethash verifies the proofs of work of Ethereum and Ethereum Classic blocks on the CPU, and searches \
for nonces on OpenCL devices. It does no networking.

Numbers are decimal, or hex after 0x. Hashes are 64 hex digits, with or without 0x. A nonce of \
sixteen digits could be either, so it needs 0x before it, or a 0 if it is decimal.";

const BLOCKS: &str = "\
A FILE holds replies to eth_getBlockByNumber or bare block objects, alone, in arrays or one a \
line. Or it holds the RLP of headers or whole blocks, binary as geth export writes it, or in hex. \
It may be compressed with gzip. A block may have up to 64 MiB, and its header 4 KiB.

verify checks each header's proof of work against its own difficulty, and a stated hash against \
the header. It checks no other rule of consensus, and no block's body. The genesis block and \
blocks after the merge have no proof of work; they are counted, and are not invalid.";

const SEARCHES: &str = "\
search prints each solution when it is found: the nonce, the mix digest and the hash. A signal \
stops it with status 130, and it says which range is left.";

pub(crate) fn cpu() -> Cpu {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Cpu {
        line: format!("CPU, {}", counted(threads as u64, "thread")),
        json: json!({ "threads": threads }),
    }
}

pub(crate) fn manual(page: ManPage) -> ManPage {
    page.description(DESCRIPTION)
        .text("BLOCKS", BLOCKS)
        .text("SEARCHES", SEARCHES)
        .list("EXIT STATUS", status::MEANINGS.into_iter().chain(cl_cli::SIGNAL_STATUSES))
        .list("ENVIRONMENT", cl_cli::ENVIRONMENT)
        .list("FILES", cl_cli::FILES)
        .examples()
}
