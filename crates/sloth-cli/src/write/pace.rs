//! How many pieces go into a window.
//!
//! A GPU needs large calls, but a window is memory, and work that a crash loses. So a window
//! is sized by time: it grows until its round trip takes a set while.

use std::time::Duration;

use sloth_cpu::PIECE_SIZE;

use crate::format::{GROUP_BYTES, GROUP_PIECES};

/// One being read, one being written, and two that keep the devices full.
pub(super) const WINDOWS: usize = 4;
/// With the encoder's own buffers and a driver, four of these stay under 2 GiB.
pub(super) const MAX_WINDOW_BYTES: usize = 192 << 20;

/// Some 30 launch latencies of a GPU, and 50 MB in all on two cores.
const TRIP_PER_LAYER: Duration = Duration::from_millis(200);
/// The slowest back end on one core, in bytes a second at one layer.
const SLOWEST_RATE: f64 = 5e6;
const FIRST_WINDOW_BYTES: usize = 4 * GROUP_BYTES;
const MAX_GROWTH: f64 = 4.0;

pub(super) struct Pace {
    pieces: usize,
    /// Below this, vector lanes or cores would stand idle.
    fewest: usize,
    trip: Duration,
    longest_trip: Duration,
}

/// How one window fared.
pub(super) struct Lap {
    /// The size that the pace asked for, before it was trimmed to a group's boundary.
    pub(super) pieces: usize,
    pub(super) encoding: Duration,
    /// From the start of its read to the end of its write.
    pub(super) trip: Duration,
}

impl Pace {
    pub(super) fn new(layers: u32, threads: usize, lanes: usize, longest_trip: Duration) -> Self {
        let trip = (TRIP_PER_LAYER * layers).min(longest_trip);
        let bytes = SLOWEST_RATE * threads as f64 / f64::from(layers) * longest_trip.as_secs_f64();
        let fewest = (lanes * threads.div_ceil(2)).min(MAX_WINDOW_BYTES / PIECE_SIZE);
        let pieces = ((bytes as usize / WINDOWS).min(FIRST_WINDOW_BYTES) / PIECE_SIZE).max(fewest);
        Self { pieces, fewest, trip, longest_trip }
    }

    pub(super) fn pieces(&self) -> usize {
        self.pieces
    }

    pub(super) fn observe(&mut self, lap: &Lap) {
        let scaled = |wanted: Duration, taken: Duration| {
            (lap.pieces as f64 * wanted.div_duration_f64(taken).min(MAX_GROWTH)) as usize
        };
        // A slow pipe or disk lengthens the trip too, but only slow encoding splits a group.
        let floor = scaled(self.longest_trip, lap.encoding).min(GROUP_PIECES);
        let pieces = scaled(self.trip, lap.trip).max(floor);
        self.pieces = pieces.clamp(self.fewest, MAX_WINDOW_BYTES / PIECE_SIZE);
    }

    /// The size of the window that starts at piece `first`: whole groups, or part of one.
    pub(super) fn window(&self, first: u64) -> usize {
        match (first % GROUP_PIECES as u64) as usize {
            0 if self.pieces >= GROUP_PIECES => self.pieces / GROUP_PIECES * GROUP_PIECES,
            begun => self.pieces.min(GROUP_PIECES - begun),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONGEST: Duration = Duration::from_millis(1500);

    /// The bytes in all windows, and their trip, once a pipeline of this rate has settled.
    fn settle(layers: u32, threads: usize, bytes_per_second: f64) -> (usize, Duration) {
        let mut pace = Pace::new(layers, threads, 8, LONGEST);
        let mut state = (0, Duration::ZERO);
        for _ in 0..8 {
            let bytes = WINDOWS * pace.pieces() * PIECE_SIZE;
            let trip = Duration::from_secs_f64(bytes as f64 * f64::from(layers) / bytes_per_second);
            pace.observe(&Lap { pieces: pace.pieces(), encoding: trip, trip });
            state = (bytes, trip);
        }
        state
    }

    #[test]
    fn windows_follow_the_rate() {
        assert!((40 << 20..64 << 20).contains(&settle(1, 2, 250e6).0));
        assert_eq!(settle(1, 16, 17e9).0, WINDOWS * MAX_WINDOW_BYTES);
    }

    #[test]
    fn slow_encoding_keeps_trips_short() {
        for layers in [1, 16, 100] {
            assert!(settle(layers, 1, 10e6).1 <= LONGEST, "{layers} layers");
        }
    }

    #[test]
    fn a_slow_pipe_does_not_split_groups() {
        let mut pace = Pace::new(1, 2, 8, LONGEST);
        let (encoding, trip) = (Duration::from_millis(20), Duration::from_secs(60));
        pace.observe(&Lap { pieces: 1024, encoding, trip });
        assert_eq!(pace.window(0), GROUP_PIECES);
    }
}
