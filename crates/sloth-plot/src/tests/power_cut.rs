//! A power cut after every write, sync and rename. It keeps what was synced, and any of the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use super::*;
use crate::output::record;
use crate::storage::probe::{self, Operation};
use crate::{Plot, Reader, Recheck, Repair};

const OLD: &[u8] = b"what was there before";
const PARTIAL: &str = "plot.sloth-partial";
const RECORD: &str = "plot.sloth-resume";

type Files = BTreeMap<String, Vec<u8>>;

/// What was done to the files of a folder, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<(String, Operation)>>>);

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into()
}

impl Log {
    /// Writes that reach past `disk_size` fail.
    fn watch(&self, folder: &Folder, disk_size: u64) -> probe::Watch {
        let log = self.clone();
        probe::watch(folder.root(), move |path, operation| {
            match operation {
                Operation::Write(bytes) if bytes.end > disk_size => {
                    return Err(io::ErrorKind::StorageFull.into());
                }
                Operation::Read(_) | Operation::Write(_) => {}
                operation => log.push(&name_of(path), operation),
            }
            Ok(())
        })
    }

    fn push(&self, name: &str, operation: Operation) {
        self.0.lock().unwrap().push((name.into(), operation));
    }

    /// Makes a file as a program would that was killed before, or after, it synced.
    fn put(&self, folder: &Folder, name: &str, bytes: &[u8], is_synced: bool) {
        fs::write(folder.path(name), bytes).unwrap();
        self.push(name, Operation::Create);
        self.push(name, Operation::Wrote(0, bytes.into()));
        if is_synced {
            self.push(name, Operation::Sync);
        }
        self.push(name, Operation::SyncFolder);
    }

    fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// The files after a cut that follows `count` operations. `survives` decides on each change
    /// that was not synced.
    fn after_cut(&self, count: usize, mut survives: impl FnMut() -> bool) -> Files {
        let log = &self.0.lock().unwrap()[..count];
        let (mut live, mut durable) = (BTreeMap::new(), BTreeMap::new());
        let mut contents: Vec<Vec<u8>> = Vec::new();
        // Each operation with the file that it was done to.
        let mut resolved = Vec::new();
        for (name, operation) in log {
            if let Operation::Create = operation {
                live.insert(name.clone(), contents.len());
                contents.push(Vec::new());
            }
            resolved.push((name, live.get(name).copied(), operation));
            if let Operation::RenameTo(to) = operation {
                let file = live.remove(name).unwrap();
                live.insert(name_of(to), file);
            }
        }
        for (at, &(name, file, operation)) in resolved.iter().enumerate() {
            let is_of_names =
                matches!(operation, Operation::Create | Operation::RenameTo(_) | Operation::Remove);
            let is_synced = resolved[at..].iter().any(|(_, synced, later)| match later {
                Operation::SyncFolder => is_of_names,
                Operation::Sync => !is_of_names && *synced == file,
                _ => false,
            });
            let Some(file) = file.filter(|_| is_synced || survives()) else { continue };
            match operation {
                Operation::Create => drop(durable.insert(name.clone(), file)),
                Operation::Remove => drop(durable.remove(name)),
                Operation::RenameTo(to) => {
                    durable.remove(name);
                    durable.insert(name_of(to), file);
                }
                Operation::SetLength(length) => contents[file].resize(*length as usize, 0),
                Operation::Wrote(offset, bytes) => {
                    let (content, end) = (&mut contents[file], *offset as usize + bytes.len());
                    content.resize(content.len().max(end), 0);
                    content[*offset as usize..end].copy_from_slice(bytes);
                }
                _ => {}
            }
        }
        durable.into_iter().map(|(name, file)| (name, contents[file].clone())).collect()
    }

    /// Calls `check` with the number of operations and a folder, for several outcomes of a cut
    /// after each from `first` on.
    fn for_each_cut(&self, first: usize, check: impl Fn(usize, &Files, &Folder)) {
        for count in first..=self.len() {
            let mut random = fastrand::Rng::with_seed(count as u64);
            let mut outcomes =
                vec![self.after_cut(count, || false), self.after_cut(count, || true)];
            outcomes.extend((0..6).map(|_| self.after_cut(count, || random.bool())));
            outcomes.sort();
            outcomes.dedup();
            for files in outcomes {
                let folder = Folder::new();
                files.iter().for_each(|(name, bytes)| fs::write(folder.path(name), bytes).unwrap());
                check(count, &files, &folder);
            }
        }
    }
}

/// The pieces that the record counts, which must all be in the unfinished file.
fn recorded(files: &Files, folder: &Folder, expected: &[u8]) -> Option<u64> {
    let pieces = record::read(&folder.path(RECORD)).unwrap()?.pieces;
    if let Some(partial) = files.get(PARTIAL) {
        let end = if pieces == 0 { 0 } else { offset(pieces as usize / 256 * 256) - PIECE };
        assert!(partial.get(..end) == Some(&expected[..end]), "the record counts lost groups");
        let open = offset(pieces as usize / 256 * 256)..offset(pieces as usize);
        assert!(open.is_empty() || partial.get(open.clone()) == Some(&expected[open]));
    }
    Some(pieces)
}

#[test]
fn an_encode_keeps_its_promises() {
    let (input, folder, log) = (random(2 * MIB + 5000), Folder::new(), Log::default());
    let (inputs, encoder) = (Folder::new(), CpuEncoder::default());
    let (source, expected) = (inputs.file("in", &input), plot_of(&input, job()));
    let both = Existing { replace: true, resume: true };
    let writer = Writer {
        max_loss: Some(Duration::from_millis(10)),
        ..Writer::new(&source, job(), &encoder)
    };
    log.put(&folder, "plot", OLD, true);
    let first = log.len();

    let watch = log.watch(&folder, 2 * GROUP as u64 - 1);
    let output = Output::create(folder.path("plot"), both, &[]).unwrap();
    assert!(matches!(writer.write(&output), Err(Error::Write { .. })));
    let (kept, abandoned) = (output.abandon(), log.len());
    assert!(kept >= MIB as u64);
    drop(watch);
    let _watch = log.watch(&folder, u64::MAX);
    folder.write(&writer, both).unwrap();

    log.for_each_cut(first, |count, files, folder| {
        let is_published = files["plot"] == expected;
        assert!(is_published || files["plot"] == OLD && count < log.len(), "after {count}");
        let pieces = recorded(files, folder, &expected);
        let has_bytes = files.get(PARTIAL).is_some_and(|partial| !partial.is_empty());
        assert!(pieces.is_some() || !has_bytes, "work without a record after {count}");
        let resumer = Writer { recheck: Recheck::End, ..Writer::new(&source, job(), &encoder) };
        let resumed = folder.write(&resumer, both).unwrap().resumed;
        assert!(resumed >= kept || count < abandoned, "{resumed} after {count}");
        assert!(folder.read("plot") == expected);
    });
}

#[test]
fn work_that_was_found_unsynced_is_synced_before_it_is_recorded() {
    let (input, folder, log) = (random(MIB + 5000), Folder::new(), Log::default());
    let (inputs, expected) = (Folder::new(), plot_of(&input, job()));
    log.put(&folder, PARTIAL, &expected[..GROUP], false);
    let _watch = log.watch(&folder, u64::MAX);
    let written = folder
        .write(&Writer::new(&inputs.file("in", &input), job(), &CpuEncoder::default()), RESUME);
    assert_eq!(written.unwrap().resumed, MIB as u64);
    log.for_each_cut(0, |_, files, folder| {
        recorded(files, folder, &expected);
    });
}

#[test]
fn a_decode_appears_whole_or_not_at_all() {
    let (input, folder, log) = (random(2 * MIB + 5000), Folder::new(), Log::default());
    let plot = Plot::open(stream(&plot_of(&input, job()))).unwrap();
    log.put(&folder, "out", OLD, true);
    let (first, _watch) = (log.len(), log.watch(&folder, u64::MAX));
    let output = Output::create(folder.path("out"), REPLACE, &[]).unwrap();
    Reader::new(&plot).decode(&output).and_then(|_| output.commit()).unwrap();
    log.for_each_cut(first, |count, files, _| {
        assert!(files["out"] == input || files["out"] == OLD && count < log.len(), "after {count}");
    });
}

#[test]
fn a_repair_can_be_cut_anywhere_and_writes_only_what_is_wrong() {
    let (input, inputs) = (random(4 * MIB + 5000), Folder::new());
    let (original, expected) = (inputs.file("in", &input), plot_of(&input, job()));
    let repair = |folder: &Folder| {
        let plot = Plot::search(Source::open(folder.path("plot")).unwrap()).unwrap();
        Repair::new(&plot, &original, &CpuEncoder::default()).run().unwrap();
    };
    let mut flipped = expected[..2 * GROUP + 9000].to_vec();
    for at in [5, offset(7), offset(300)] {
        flipped[at] ^= 1;
    }
    let shifted = [&expected[..offset(600)], b"inserted", &expected[offset(600)..]].concat();
    for damaged in [flipped, shifted] {
        let (folder, log) = (Folder::new(), Log::default());
        log.put(&folder, "plot", &damaged, true);
        let (first, _watch) = (log.len(), log.watch(&folder, u64::MAX));
        repair(&folder);
        for (_, operation) in &log.0.lock().unwrap()[first..] {
            let Operation::Wrote(offset, bytes) = operation else { continue };
            for (at, page) in (*offset as usize..).step_by(PIECE).zip(bytes.chunks(PIECE)) {
                assert!(damaged.get(at..at + PIECE) != Some(page), "byte {at} was right");
            }
        }
        log.for_each_cut(first, |count, files, folder| {
            assert!(files["plot"] == expected || count < log.len());
            repair(folder);
            assert!(folder.read("plot") == expected, "after {count}");
        });
    }
}
