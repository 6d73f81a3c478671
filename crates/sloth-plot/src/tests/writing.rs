use std::fs::File;
use std::sync::Condvar;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use super::*;
use crate::encoder::{Buffer, EncodeError, Encoded, Encoder, Stream, StreamOptions};
use crate::storage::probe::{self, Operation};
use crate::{Layout, Plot, Progress, Reader, Recheck, Stage, Unfinished};

/// Long enough to tell a hang from a busy machine.
const HANG: Duration = Duration::from_secs(120);

/// Lends at most so many pieces at a time, and notes how it was used.
#[derive(Default)]
struct Watched {
    most: usize,
    cpu: CpuEncoder,
    opened: Mutex<Vec<StreamOptions>>,
    batches: Mutex<Vec<usize>>,
}

struct WatchedStream<'a>(&'a Watched, Box<dyn Stream + 'a>);

impl Watched {
    fn lending(most: usize) -> Self {
        Self { most, ..Self::default() }
    }
}

impl Encoder for Watched {
    fn open(&self, options: StreamOptions) -> Box<dyn Stream + '_> {
        self.opened.lock().unwrap().push(options);
        Box::new(WatchedStream(self, self.cpu.open(StreamOptions { max_delay: None, ..options })))
    }
}

impl Stream for WatchedStream<'_> {
    fn lend(&self, most: usize) -> Result<Box<dyn Buffer + '_>, EncodeError> {
        self.1.lend(most.min(self.0.most))
    }

    fn receive(&self) -> Result<Option<Box<dyn Encoded + '_>>, EncodeError> {
        let encoded = self.1.receive()?;
        self.0
            .batches
            .lock()
            .unwrap()
            .extend(encoded.as_ref().map(|encoded| encoded.checksums().len()));
        Ok(encoded)
    }

    fn close(&self) {
        self.1.close();
    }

    fn cancel(&self) {
        self.1.cancel();
    }
}

#[test]
fn buffers_of_any_size_give_the_same_plot() {
    for (length, layout) in
        [(MIB - 1, Layout::Headers), (3 * MIB + 1, Layout::Headers), (2 * MIB + PIECE, Layout::Raw)]
    {
        let (input, folder, job) = (random(length), Folder::new(), Job { layout, ..job() });
        let expected = plot_of(&input, job.clone());
        for (most, source) in
            [(7, folder.file("in", &input)), (256, stream(&input)), (700, stream(&input))]
        {
            let encoder = Watched::lending(most);
            let writer = Writer {
                max_loss: Some(Duration::from_millis(1)),
                ..Writer::new(&source, job.clone(), &encoder)
            };
            assert_eq!(folder.write(&writer, REPLACE).unwrap().length, length as u64);
            assert!(folder.read("plot") == expected, "{length} bytes in buffers of {most}");
        }
    }
}

#[test]
fn the_encoder_gets_the_plots_layers_and_no_others_are_accepted() {
    let (folder, encoder) = (Folder::new(), Watched::lending(4096));
    let source = folder.file("in", &random(5000));
    for layers in [0, 4097] {
        let refused =
            folder.write(&Writer::new(&source, Job { layers, ..job() }, &encoder), REPLACE);
        assert!(matches!(refused, Err(Error::Layers(_))));
    }
    let writer = Writer::new(&source, Job { layers: 3, ..job() }, &encoder);
    folder.write(&writer, REPLACE).unwrap();
    folder.write(&Writer { max_loss: Some(Duration::from_secs(10)), ..writer }, REPLACE).unwrap();
    let opened = encoder.opened.lock().unwrap();
    let opened: Vec<_> =
        opened.iter().map(|at| (at.layers, at.expected_pieces, at.max_delay)).collect();
    assert_eq!(opened, [(3, Some(2), None), (3, Some(2), Some(Duration::from_secs(4)))]);
}

/// What has been peeked at is at hand at once, like the bytes of a very fast pipe.
#[test]
fn a_fast_pipe_fills_its_buffers() {
    let (source, encoder) = (stream(&random(8 * MIB)), Watched::lending(1024));
    source.peek_at(8 * MIB as u64, &mut [0]).unwrap();
    Writer::new(&source, job(), &encoder).write(&Output::stream("nothing", io::sink())).unwrap();
    assert_eq!(*encoder.batches.lock().unwrap(), [1024, 1024]);
}

/// The first write does not return until a second has begun.
#[test]
fn several_writes_are_in_flight() {
    // The usual temporary folder may be in memory, where writes gain nothing by overlapping.
    let folder =
        Folder(TempDir::new_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap());
    let source = folder.file("in", &random(17 * MIB));
    let begun = (Mutex::new(0), Condvar::new());
    let _watch = probe::watch(&folder.path("plot.sloth-partial"), move |_, operation| {
        if let Operation::Write(bytes) = operation {
            assert!(bytes.start % 4096 == 0 && bytes.end % 4096 == 0);
            *begun.0.lock().unwrap() += 1;
            begun.1.notify_all();
            let waited =
                begun.1.wait_timeout_while(begun.0.lock().unwrap(), HANG, |count| *count < 2);
            assert!(!waited.unwrap().1.timed_out());
        }
        Ok(())
    });
    folder.write(&Writer::new(&source, job(), &CpuEncoder::default()), REPLACE).unwrap();
}

/// All but the first group of the input is held back until a sync has become overdue. A write may
/// have been decided on before that, and no other may begin until the sync returns.
#[test]
fn writing_waits_for_an_overdue_sync() {
    const MAX_LOSS: Duration = Duration::from_millis(1);
    /// Only a writer that fails to wait can use this time, so a slow machine cannot fail the test.
    const CHANCE: Duration = Duration::from_millis(500);

    let (folder, encoder) = (Folder::new(), Watched::lending(256));
    let source = folder.file("in", &random(8 * MIB));
    // The writes since the sync became overdue, and those of them that did not wait for it.
    let (writes, changed) = (Mutex::new(None), Condvar::new());
    let early = Arc::new(Mutex::new(None));
    let (found, partial) = (Arc::clone(&early), folder.path("plot.sloth-partial"));
    let _watch = probe::watch(folder.root(), move |path, operation| {
        let mut count = writes.lock().unwrap();
        match operation {
            Operation::Read(bytes) if bytes.start >= MIB as u64 => {
                let waited = changed.wait_timeout_while(count, HANG, |count| count.is_none());
                assert!(!waited.unwrap().1.timed_out());
            }
            Operation::Write(_) if path == partial => *count = count.map(|count| count + 1),
            Operation::Sync if path == partial && count.is_none() => {
                std::thread::sleep(MAX_LOSS);
                *count = Some(0);
                changed.notify_all();
                let waited = changed.wait_timeout_while(count, CHANCE, |count| *count < Some(2));
                *found.lock().unwrap() = *waited.unwrap().0;
            }
            _ => {}
        }
        changed.notify_all();
        Ok(())
    });
    let writer = Writer { max_loss: Some(MAX_LOSS), ..Writer::new(&source, job(), &encoder) };
    folder.write(&writer, REPLACE).unwrap();
    assert!(matches!(*early.lock().unwrap(), Some(0 | 1)), "{early:?}");
}

#[test]
fn a_failed_read_puts_no_later_piece_in_its_place() {
    let (input, folder) = (random(17 * MIB), Folder::new());
    let (source, encoder) = (folder.file("in", &input), Watched::lending(64));
    let watch = probe::watch(&folder.path("in"), |_, operation| match operation {
        Operation::Read(bytes) if bytes.contains(&(5 * MIB as u64)) => Err(io_error()),
        _ => Ok(()),
    });
    let writer = Writer::new(&source, job(), &encoder);
    assert!(matches!(folder.write(&writer, RESUME), Err(Error::Read { .. })));
    drop(watch);
    let written = folder.write(&writer, RESUME).unwrap();
    assert!(written.mended == 0 && (1..=5 * MIB as u64).contains(&written.resumed));
}

#[test]
fn a_lost_write_stays_an_error_though_later_syncs_succeed() {
    let (folder, syncs) = (Folder::new(), AtomicUsize::new(0));
    let source = folder.file("in", &random(MIB + 1));
    let _watch =
        probe::watch(&folder.path("plot.sloth-partial"), move |_, operation| match operation {
            Operation::Sync if syncs.fetch_add(1, SeqCst) == 0 => Err(io_error()),
            _ => Ok(()),
        });
    let failed = folder.write(&Writer::new(&source, job(), &CpuEncoder::default()), REPLACE);
    assert!(matches!(failed, Err(Error::Write { .. })));
    assert_eq!(fs::read_dir(folder.root()).unwrap().count(), 1, "nothing may vouch for that file");
}

#[test]
fn a_sign_of_change_in_the_input_is_settled_by_its_bytes() {
    for flipped_bit in [0, 1] {
        let (mut input, folder) = (random(MIB + 1), Folder::new());
        let (source, is_replaced) = (folder.file("in", &input), AtomicBool::new(false));
        input[0] ^= flipped_bit;
        let progress = |progress: Progress| {
            if progress.done > 0 && !is_replaced.swap(true, SeqCst) {
                let mut file = File::options().write(true).open(folder.path("in")).unwrap();
                file.write_all(&input)
                    .and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH))
                    .unwrap();
            }
        };
        let encoder = CpuEncoder::default();
        match folder
            .write(&Writer { progress: &progress, ..Writer::new(&source, job(), &encoder) }, RESUME)
        {
            Ok(_) => assert!(folder.read("plot") == plot_of(&input, job())),
            Err(error) => assert!(flipped_bit == 1 && matches!(error, Error::Changed { .. })),
        }
        assert_eq!(folder.path("plot").exists(), flipped_bit == 0);
    }
}

/// Leaves an unfinished plot of at least `groups` groups.
fn interrupt(folder: &Folder, writer: &Writer, groups: usize) {
    let _watch =
        probe::watch(&folder.path("plot.sloth-partial"), move |_, operation| match operation {
            Operation::Write(bytes) if bytes.end > (groups * GROUP) as u64 => {
                Err(io::ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        });
    assert!(matches!(folder.write(writer, REPLACE), Err(Error::Write { .. })));
}

#[test]
fn only_the_end_is_rechecked_if_asked_and_the_input_shows_no_change() {
    let (input, folder, encoder) = (random(6 * MIB), Folder::new(), Watched::lending(256));
    for (recheck, is_touched, mended) in
        [(Recheck::All, false, 1), (Recheck::End, true, 1), (Recheck::End, false, 0)]
    {
        let source = folder.file("in", &input);
        interrupt(&folder, &Writer::new(&source, job(), &encoder), 4);
        let mut partial = folder.read("plot.sloth-partial");
        partial[offset(1)] ^= 1;
        fs::write(folder.path("plot.sloth-partial"), partial).unwrap();
        if is_touched {
            File::options()
                .write(true)
                .open(folder.path("in"))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
        }
        let source = Source::open(folder.path("in")).unwrap();
        let written = folder
            .write(&Writer { recheck, ..Writer::new(&source, job(), &encoder) }, RESUME)
            .unwrap();
        assert_eq!((written.resumed, written.mended), (4 * MIB as u64, mended));
        fs::remove_file(folder.path("plot")).unwrap();
    }
}

#[test]
fn a_shard_resumes_and_tells_how_far_it_got() {
    let (input, folder, encoder) = (random(6 * MIB + 1), Folder::new(), Watched::lending(256));
    let (source, job) =
        (folder.file("in", &input), Job { shard: crate::Shard::new(2, 2), ..job() });
    let stages = Mutex::new(Vec::new());
    let progress = |progress: Progress| stages.lock().unwrap().push(progress.stage);
    let writer = Writer::new(&source, job, &encoder);
    interrupt(&folder, &writer, 2);
    let Unfinished { done, length, parameters, .. } =
        Unfinished::of(&folder.path("plot")).unwrap().unwrap();
    assert_eq!(
        (done, length, parameters.first_index),
        (2 * MIB as u64, Some(3 * MIB as u64 + 1), 771)
    );
    folder.write(&Writer { progress: &progress, ..writer }, RESUME).unwrap();
    assert!(
        folder.read("plot") == plot_of(&input[3 * MIB..], Job { first_index: 771, ..super::job() })
    );
    stages.lock().unwrap().dedup();
    assert_eq!(*stages.lock().unwrap(), [Stage::Checking, Stage::Encoding]);
}

/// Release 0.1.0 made these files under a random IV. They may never change.
#[test]
fn an_unfinished_plot_of_the_first_release_resumes() {
    let input: Vec<u8> = (0..100 * PIECE + 10).map(|at| (at % 251) as u8).collect();
    let folder = Folder::new();
    folder.file("plot.sloth-partial", include_bytes!("../../tests/data/released.sloth-partial"));
    folder.file("plot.sloth-resume", include_bytes!("../../tests/data/released.sloth-resume"));
    let (source, job) =
        (folder.file("in", &input), Job { layers: 2, first_index: 7, ..Job::default() });
    let written = folder.write(&Writer::new(&source, job, &CpuEncoder::default()), RESUME).unwrap();
    assert_eq!((written.resumed, written.mended), (24 * PIECE as u64, 0));
    let plot = Plot::open(Source::open(folder.path("plot")).unwrap()).unwrap();
    assert!(Reader::new(&plot).verify(Some(&source)).unwrap().is_sound());
}
