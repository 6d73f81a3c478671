//! Verifying the blocks in files. One thread reads, while the verifier works on a batch.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cl_cli::Console;
use ethash_gpu::{Chain, Error, Header, Verifier};

use super::report::{Origin, Report};
use crate::files;

/// A batch this large keeps 32 threads busy, and holds 10 MB. As many again are read ahead.
const BATCH_SIZE: usize = 1 << 14;
/// How long a batch waits for more input, so that a slow pipe gets its answers as it goes.
const BATCH_WAIT: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(1);

type Entry = Result<(Origin, Header)>;

/// Prints the report, and says whether no block is invalid. Bad input is an error, once all the
/// blocks before it have been reported.
pub(super) fn verify(
    paths: Vec<PathBuf>,
    threads: Option<NonZeroUsize>,
    chain: Chain,
    console: Console,
) -> Result<bool> {
    paths.iter().try_for_each(|path| files::check_exists(path))?;
    let mut builder = Verifier::builder(chain);
    if let Some(threads) = threads {
        builder = builder.threads(threads);
    }
    let mut verifier = builder.build()?;
    let mut report = Report::new(chain, console);

    let (sender, entries) = mpsc::sync_channel(BATCH_SIZE);
    let reading = thread::Builder::new().name("reader".into()).spawn(move || {
        if let Err(error) = read(&paths, &sender) {
            // If nobody listens, the command is ending with another error.
            let _ = sender.send(Err(error));
        }
    });
    let reading = reading.map_err(Error::Thread)?;

    while let Ok(first) = entries.recv() {
        let (mut origins, mut headers) = (Vec::new(), Vec::new());
        let input = batch(first, &entries).try_for_each(|entry| {
            entry.map(|(origin, header)| {
                origins.push(origin);
                headers.push(header);
            })
        });
        let verdicts = verifier.verify(&headers)?;
        for ((origin, header), verdict) in origins.iter().zip(&headers).zip(verdicts) {
            report.add(origin, header, verdict)?;
        }
        report.show_progress();
        input?;
    }
    ensure!(reading.join().is_ok(), "the reader stopped before the end of the input");
    report.finish()
}

fn batch(first: Entry, entries: &Receiver<Entry>) -> impl Iterator<Item = Entry> {
    let deadline = Instant::now() + BATCH_WAIT;
    let next = move || loop {
        match entries.try_recv() {
            // Waking this thread for each block would take a third of the reader's time.
            Err(TryRecvError::Empty) if Instant::now() < deadline => thread::sleep(POLL),
            entry => return entry.ok(),
        }
    };
    std::iter::once(first).chain(std::iter::from_fn(next)).take(BATCH_SIZE)
}

fn read(paths: &[PathBuf], sender: &SyncSender<Entry>) -> Result<()> {
    for path in paths {
        let file = files::name(path).into();
        for block in files::blocks(path)? {
            let (place, block) = block?;
            let origin = Origin::new(&file, place, &block);
            ensure!(
                !block.is_pending,
                "{origin}: block {} lacks its nonce or mixHash, as a pending block does",
                block.header.number
            );
            sender.send(Ok((origin, block.header)))?;
        }
    }
    Ok(())
}
