//! `ethash verify`.

mod blocks;
mod hints;
mod proof;
mod report;

use anyhow::Result;
use cl_cli::Console;
use ethash_gpu::Chain;

use self::proof::Proof;
use crate::arguments::Verify;
use crate::status;

pub(crate) fn run(arguments: Verify, chain: Chain, console: Console) -> Result<u8> {
    let is_valid = match Proof::from_options(&arguments) {
        Some(proof) => proof.verify(chain, console)?,
        None => blocks::verify(arguments.files, arguments.threads, chain, console)?,
    };
    Ok(if is_valid { status::SUCCESS } else { status::INVALID })
}
