//! Starting the devices that the options name.

use std::mem::ManuallyDrop;

use cl_cli::Console;
use ethash_gpu::{Error, Searcher};

use crate::arguments::Hardware;

/// The searcher is never dropped, because that would wait for a driver that is busy or hung.
pub(crate) fn start(options: Hardware, console: Console) -> Result<ManuallyDrop<Searcher>, Error> {
    let mut builder = Searcher::builder().devices(options.devices);
    if let Some(threads) = options.threads {
        builder = builder.threads(threads);
    }
    let searcher = builder.build()?;
    for ban in searcher.bans() {
        cl_cli::warn_of_ban(console, ban);
    }
    if let Some(reason) = searcher.no_gpu() {
        console.warn(format_args!("searching on the CPU, which is slow: {reason}"));
    }
    Ok(ManuallyDrop::new(searcher))
}
