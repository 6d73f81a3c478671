//! How many pieces go into a window.
//!
//! A GPU needs large calls, but a window is memory, and work that a crash loses. So the windows
//! together hold what the pipeline has lately got through in a set while.

use std::collections::VecDeque;
use std::time::Duration;

use sloth_cpu::PIECE_SIZE;

use crate::format::{GROUP_BYTES, GROUP_PIECES};

/// One being read, one being written, and two that keep the devices full.
pub(super) const WINDOWS: usize = 4;
/// With the encoder's own buffers and a driver, four of these stay under 2 GiB.
pub(super) const MAX_WINDOW_BYTES: usize = 192 << 20;

/// A window's round trip: some 20 launch latencies of a GPU, and under 40 MB at 250 MB/s.
const TRIP_PER_LAYER: Duration = Duration::from_millis(150);
/// The slowest back end on one core, in bytes a second at one layer.
const SLOWEST_RATE: f64 = 5e6;
const FIRST_WINDOW_BYTES: usize = 4 * GROUP_BYTES;

pub(super) struct Pace {
    pieces: usize,
    /// What the last window lost to a group's boundary. The next makes it up, or else slow
    /// growth would be rounded away.
    trimmed: usize,
    /// Below this, vector lanes or cores would stand idle.
    fewest: usize,
    trip: Duration,
    longest_trip: Duration,
    /// The last round of windows. Single ones tell little, since they often finish together.
    recent: VecDeque<Lap>,
    /// When the window before those was written.
    round_began: Duration,
}

/// How one window fared.
pub(super) struct Lap {
    pub(super) pieces: usize,
    pub(super) encoding: Duration,
    /// When it was written, counted from the start of the run.
    pub(super) written: Duration,
}

impl Pace {
    pub(super) fn new(layers: u32, threads: usize, lanes: usize, longest_trip: Duration) -> Self {
        let bytes = SLOWEST_RATE * threads as f64 / f64::from(layers) * longest_trip.as_secs_f64();
        let fewest = (lanes * threads.div_ceil(WINDOWS)).min(MAX_WINDOW_BYTES / PIECE_SIZE);
        Self {
            pieces: ((bytes as usize / WINDOWS).min(FIRST_WINDOW_BYTES) / PIECE_SIZE).max(fewest),
            trimmed: 0,
            fewest,
            trip: (TRIP_PER_LAYER * layers).min(longest_trip),
            longest_trip,
            recent: VecDeque::new(),
            round_began: Duration::ZERO,
        }
    }

    pub(super) fn observe(&mut self, lap: Lap) {
        if self.recent.len() == WINDOWS
            && let Some(oldest) = self.recent.pop_front()
        {
            self.round_began = oldest.written;
        }
        let round = lap.written - self.round_began;
        self.recent.push_back(lap);
        let done: usize = self.recent.iter().map(|lap| lap.pieces).sum();
        let pieces = (done as f64 * self.trip.div_duration_f64(round)) as usize / WINDOWS;
        // A slow pipe or disk shrinks the windows too, but only slow encoding splits a group.
        let encoding = self.recent.iter().map(|lap| lap.encoding).sum();
        let encodable = done as f64 * self.longest_trip.div_duration_f64(encoding);
        let floor = (encodable as usize).min(GROUP_PIECES);
        self.pieces = pieces.max(floor).clamp(self.fewest, MAX_WINDOW_BYTES / PIECE_SIZE);
    }

    /// The size of the window that starts at piece `first`: whole groups, or part of one.
    pub(super) fn window(&mut self, first: u64) -> usize {
        let wanted = self.pieces + self.trimmed;
        let size = match (first % GROUP_PIECES as u64) as usize {
            0 if wanted >= GROUP_PIECES => wanted / GROUP_PIECES * GROUP_PIECES,
            begun => wanted.min(GROUP_PIECES - begun),
        };
        self.trimmed = (wanted - size).min(GROUP_PIECES - 1);
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONGEST: Duration = Duration::from_millis(1500);

    /// The most bytes in all windows, and their longest trip, in a pipeline of this rate.
    fn simulate(
        layers: u32,
        threads: usize,
        bytes_per_second: f64,
        latency: f64,
    ) -> (usize, Duration) {
        let mut pace = Pace::new(layers, threads, 8, LONGEST);
        let (mut next, mut now, mut worst) = (0, Duration::ZERO, (0, Duration::ZERO));
        for _ in 0..16 {
            let windows = [(); WINDOWS].map(|()| {
                let pieces = pace.window(next);
                next += pieces as u64;
                pieces
            });
            let bytes = windows.iter().sum::<usize>() * PIECE_SIZE;
            let per_layer = latency.max(bytes as f64 / bytes_per_second);
            let trip = Duration::from_secs_f64(per_layer * f64::from(layers));
            now += trip;
            for pieces in windows {
                pace.observe(Lap { pieces, encoding: trip, written: now });
            }
            worst = worst.max((bytes, trip));
        }
        worst
    }

    #[test]
    fn windows_follow_the_rate() {
        assert!((30_000_000..40_000_000).contains(&simulate(1, 2, 250e6, 0.0).0));
        assert_eq!(simulate(1, 16, 17e9, 0.006).0, WINDOWS * MAX_WINDOW_BYTES);
    }

    #[test]
    fn windows_outgrow_the_latency_of_a_gpu_at_many_layers() {
        let (bytes, trip) = simulate(128, 16, 17e9, 0.006);
        assert!(bytes as f64 * 128.0 / trip.as_secs_f64() > 16e9 && trip <= LONGEST * 4 / 3);
    }

    #[test]
    fn slow_encoding_keeps_trips_short() {
        for layers in [1, 16, 100] {
            assert!(simulate(layers, 1, 10e6, 0.0).1 <= LONGEST * 4 / 3, "{layers} layers");
        }
    }

    #[test]
    fn a_slow_pipe_does_not_split_groups() {
        let mut pace = Pace::new(1, 2, 8, LONGEST);
        let (encoding, written) = (Duration::from_millis(20), Duration::from_secs(60));
        pace.observe(Lap { pieces: 1024, encoding, written });
        assert_eq!(pace.window(0), GROUP_PIECES);
    }
}
