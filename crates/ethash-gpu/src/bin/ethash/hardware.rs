//! Starting the devices that the options name.

use cl_cli::Console;
use ethash_gpu::{Error, Searcher};

use crate::arguments::Hardware;

pub(crate) fn start(options: Hardware, console: Console) -> Result<Searcher, Error> {
    let mut builder = Searcher::builder().devices(options.devices);
    if let Some(threads) = options.threads {
        builder = builder.threads(threads);
    }
    let searcher = builder.build()?;
    if let Some(reason) = searcher.no_gpu() {
        console.warn(format_args!("searching on the CPU, which is slow: {reason}"));
    }
    Ok(searcher)
}
