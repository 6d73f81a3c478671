//! Durable points: a thread syncs the partial file and then notes how far that reached.

use std::fs::File;
use std::io;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::journal::{Job, Journal, Record};
use crate::staged::{Paths, Staged};

/// 128 MiB, which keeps a disk busy even if every sync has a long fixed cost.
const SMALLEST_BATCH: u64 = 1 << 15;

pub(crate) struct Checkpoints {
    data: File,
    paths: Paths,
    job: Job,
    /// Held for the whole of a sync.
    journal: Mutex<Journal>,
    state: Mutex<State>,
    changed: Condvar,
}

/// Counts are in pieces.
#[derive(Default)]
struct State {
    interval: Duration,
    written: u64,
    durable: u64,
    /// What the disk can take in one interval, going by the last sync.
    batch: u64,
    syncing_since: Option<Instant>,
    /// The system reports a lost write once, and later syncs succeed. So this one is kept.
    error: Option<Arc<io::Error>>,
    stopped: bool,
}

impl State {
    fn is_due_early(&self) -> bool {
        self.written - self.durable >= self.batch
    }

    /// A GPU fills the page cache with minutes of a hard disk's work in seconds. Once the disk
    /// has the next batch waiting, more work would not finish sooner, and only be more to lose.
    fn is_behind(&self) -> bool {
        let overdue = self.syncing_since.is_some_and(|since| since.elapsed() > self.interval);
        self.error.is_none() && (overdue || (self.written - self.durable) / 2 >= self.batch)
    }

    fn synced(&mut self, pieces: u64, taken: Duration) {
        let batch = (pieces - self.durable) as f64 * self.interval.div_duration_f64(taken);
        self.batch = (batch as u64).max(SMALLEST_BATCH);
        self.durable = pieces;
    }

    fn health(&self) -> io::Result<()> {
        self.error.clone().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error)))
    }
}

impl Checkpoints {
    /// The journal says `start` until `job` has pieces of its own to record.
    pub(crate) fn start(
        staged: &Staged,
        start: &Record,
        job: Job,
        interval: Duration,
    ) -> io::Result<Arc<Self>> {
        let (written, durable) = (start.pieces, start.pieces);
        let state = State { interval, written, durable, batch: SMALLEST_BATCH, ..State::default() };
        let checkpoints = Arc::new(Self {
            data: staged.file.try_clone()?,
            paths: staged.paths.clone(),
            job,
            journal: Mutex::new(Journal::create(&staged.paths.journal, start)?),
            state: Mutex::new(state),
            changed: Condvar::new(),
        });
        let shared = Arc::clone(&checkpoints);
        thread::spawn(move || shared.keep_saving());
        Ok(checkpoints)
    }

    /// Notes that `pieces` have been written. This waits only for a disk that has fallen behind.
    pub(crate) fn written(&self, pieces: u64) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        state.written = pieces;
        if state.is_due_early() {
            self.changed.notify_all();
        }
        self.changed.wait_while(state, |state| state.is_behind()).unwrap().health()
    }

    /// Ends the syncs for good, and says whether any failed. The caller makes the last sync
    /// itself, and if that one loses a write, a later one here would succeed and vouch for it.
    pub(crate) fn stop(&self) -> io::Result<()> {
        let _no_sync_is_running = self.journal.lock().unwrap();
        let mut state = self.state.lock().unwrap();
        state.stopped = true;
        self.changed.notify_all();
        state.health()
    }

    /// Makes what has been written durable, and returns the pieces that are.
    pub(crate) fn save(&self) -> u64 {
        self.save_with(&mut self.journal.lock().unwrap())
    }

    fn save_with(&self, journal: &mut Journal) -> u64 {
        let (mut state, started) = (self.state.lock().unwrap(), Instant::now());
        let (pieces, durable) = (state.written, state.durable);
        if pieces == durable || state.stopped || state.error.is_some() {
            return durable;
        }
        state.syncing_since = Some(started);
        drop(state);

        if durable == 0 {
            self.paths.sync_folder();
        }
        let record = Record { job: self.job.clone(), pieces };
        let saved = self.data.sync_data().and_then(|()| journal.advance(&record));

        let mut state = self.state.lock().unwrap();
        match saved {
            Ok(()) => state.synced(pieces, started.elapsed()),
            Err(error) => state.error = Some(Arc::new(error)),
        }
        state.syncing_since = None;
        self.changed.notify_all();
        state.durable
    }

    fn keep_saving(&self) {
        let mut last = Instant::now();
        loop {
            let state = self.state.lock().unwrap();
            let pause = state.interval.saturating_sub(last.elapsed());
            let idle = |state: &mut State| !state.stopped && !state.is_due_early();
            drop(self.changed.wait_timeout_while(state, pause, idle));
            last = Instant::now();
            let mut journal = self.journal.lock().unwrap();
            if matches!(
                *self.state.lock().unwrap(),
                State { stopped: true, .. } | State { error: Some(_), .. }
            ) {
                return;
            }
            self.save_with(&mut journal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The state after a million pieces took `seconds` to sync, with `more` written since.
    fn after_sync(seconds: f64, more: u64) -> State {
        let interval = Duration::from_secs(1);
        let mut state = State { interval, written: 1_000_000 + more, ..State::default() };
        state.synced(1_000_000, Duration::from_secs_f64(seconds));
        state
    }

    #[test]
    fn a_slow_disk_gets_at_most_two_intervals_of_work_ahead() {
        assert!(!after_sync(20.0, 49_000).is_due_early());
        assert!(after_sync(20.0, 51_000).is_due_early() && !after_sync(20.0, 99_000).is_behind());
        assert!(after_sync(20.0, 101_000).is_behind());
    }

    #[test]
    fn a_fast_disk_holds_nothing_up() {
        assert!(!after_sync(0.001, 100_000_000).is_behind());
    }

    #[test]
    fn nothing_is_vouched_for_after_the_stop() {
        let folder = tempfile::tempdir().unwrap();
        let staged = Staged::open("plot".into(), folder.path().join("plot"), false, &[], &[]);
        let staged = staged.unwrap();
        let job = Job {
            base_iv: [0; 32],
            iv_is_random: false,
            layers: 1,
            first_index: 0,
            raw: false,
            shard: None,
            stamps: Vec::new(),
        };
        let start = Record { job: job.clone(), pieces: 0 };
        let checkpoints = Checkpoints::start(&staged, &start, job, Duration::from_secs(3600));
        let checkpoints = checkpoints.unwrap();
        checkpoints.written(5).unwrap();
        assert_eq!(checkpoints.save(), 5);
        checkpoints.written(9).unwrap();
        checkpoints.stop().unwrap();
        assert_eq!(checkpoints.save(), 5);
        assert_eq!(crate::journal::read(&staged.paths.journal).unwrap().unwrap().pieces, 5);
    }

    #[test]
    fn a_failed_sync_frees_the_writer_and_stays_an_error() {
        let error = Some(Arc::new(io::ErrorKind::StorageFull.into()));
        let state = State { error, ..after_sync(20.0, 101_000) };
        assert!(!state.is_behind());
        assert_eq!(state.health().unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}
