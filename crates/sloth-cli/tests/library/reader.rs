//! Whatever is done to a plot, the reader gives the right bytes or an error, in bounded memory.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use sloth_cli::{Error, Reader, Scheme, Source};
use twox_hash::XxHash3_64;

use crate::support::*;

const GROUP: usize = MIB + PIECE;

/// Plots and their inputs.
static SAMPLES: LazyLock<Vec<(Vec<u8>, Vec<u8>)>> = LazyLock::new(|| {
    let inputs = [0, 5000, MIB - 1, MIB, 2 * MIB + 5000].map(random);
    inputs.map(|input| (plot_of(&input, &Scheme::described(PARAMETERS)), input)).into()
});

#[derive(Clone, Debug)]
enum Edit {
    Flip { at: Index, bit: u8 },
    FlipInHeader { group: Index, at: usize },
    Cut { at: Index, unit: usize },
    Append { size: usize },
    Remove { at: Index, unit: usize },
    Repeat { at: Index, unit: usize },
    Swap { at: Index, unit: usize },
}

fn edit() -> impl Strategy<Value = Edit> {
    let place = || (any::<Index>(), select(&[1, PIECE, GROUP][..]));
    prop_oneof![
        (any::<Index>(), 0..8u8).prop_map(|(at, bit)| Edit::Flip { at, bit }),
        (any::<Index>(), prop_oneof![0..140usize, 0..PIECE])
            .prop_map(|(group, at)| Edit::FlipInHeader { group, at }),
        place().prop_map(|(at, unit)| Edit::Cut { at, unit }),
        select(&[1, PIECE, GROUP][..]).prop_map(|size| Edit::Append { size }),
        place().prop_map(|(at, unit)| Edit::Remove { at, unit }),
        place().prop_map(|(at, unit)| Edit::Repeat { at, unit }),
        place().prop_map(|(at, unit)| Edit::Swap { at, unit }),
    ]
}

impl Edit {
    fn apply(&self, plot: &mut Vec<u8>) {
        let size = plot.len();
        let span = |at: &Index, unit: usize, units: usize| {
            let start = at.index(size.div_ceil(unit)) * unit;
            start..size.min(start + units * unit)
        };
        match self {
            _ if size == 0 => {}
            Self::Flip { at, bit } => plot[at.index(size)] ^= 1 << bit,
            Self::FlipInHeader { group, at } => {
                plot[(span(group, GROUP, 1).start + at) % size] ^= 1
            }
            Self::Cut { at, unit } => plot.truncate(span(at, *unit, 1).start),
            Self::Append { size: extra } => plot.resize(size + extra, 0),
            Self::Remove { at, unit } => drop(plot.drain(span(at, *unit, 1))),
            Self::Repeat { at, unit } => {
                let span = span(at, *unit, 1);
                *plot = [&plot[..span.end], &plot[span.start..]].concat();
            }
            Self::Swap { at, unit } => {
                let both = &mut plot[span(at, *unit, 2)];
                both.rotate_left(both.len().min(*unit));
            }
        }
    }
}

/// Verifies and decodes `plot`, requires the two to agree, and returns what was decoded.
fn read(plot: &[u8], pieces: Option<(u64, u64)>, as_stream: bool) -> Option<Vec<u8>> {
    let open = || -> Result<(Source, Scheme), Error> {
        let mut source = source(plot, as_stream);
        Scheme::of(&mut source).map(|scheme| (source, scheme))
    };
    let pieces = pieces.map(|(start, count)| start..start.saturating_add(count));
    let (first, second) = open().ok().zip(open().ok())?;
    let verified =
        Reader { pieces: pieces.clone(), ..Reader::new(&first.0, &first.1) }.verify(None);
    let (output, file) = sink(as_stream);
    let decoded = Reader { pieces, ..Reader::new(&second.0, &second.1) }.decode(&output);
    assert_eq!(verified.is_ok_and(|outcome| outcome.damage.is_empty()), decoded.is_ok());
    let bytes = contents(&file);
    assert!(bytes.len() <= plot.len(), "more work than the file holds");
    assert!(LARGEST_ALLOCATION.load(Relaxed) < 32 * MIB, "an allocation follows a claim");
    decoded.ok().map(|_| bytes)
}

fn range() -> impl Strategy<Value = Option<(u64, u64)>> {
    let number = || prop_oneof![4 => 0..520u64, 1 => any::<u64>(), 1 => Just(u64::MAX)];
    proptest::option::of((number(), number()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(189),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_never_decodes_silently(
        sample: Index,
        edits in proptest::collection::vec(edit(), 0..3),
        pieces in range(),
        as_stream: bool,
    ) {
        let (sound, input) = sample.get(&SAMPLES);
        let mut plot = sound.clone();
        edits.iter().for_each(|edit| edit.apply(&mut plot));
        let decoded = read(&plot, pieces, as_stream);
        let (start, count) = pieces.unwrap_or((0, u64::MAX));
        let at = |piece: u64| piece.saturating_mul(PIECE as u64).min(input.len() as u64) as usize;
        let expected = &input[at(start)..at(start.saturating_add(count))];
        prop_assert!(decoded.as_ref().is_none_or(|bytes| bytes == expected));
        if pieces.is_none() {
            prop_assert_eq!(decoded.is_some(), plot == *sound);
        }
    }

    /// Checksums stop accidents only, so these headers are sealed again after the change.
    #[test]
    fn forged_headers_cost_no_more_than_the_file(
        sample in 0..2usize,
        claims in proptest::collection::vec((
            select(&[8, 12, 48, 52, 56, 60, 64, 72][..]),
            prop_oneof![0..20_000u32, any::<u32>(), Just(u32::MAX), Just(MIB as u32)],
        ), 1..3),
        pieces in range(),
        as_stream: bool,
    ) {
        let mut plot = SAMPLES[sample].0.clone();
        for (at, value) in claims {
            plot[at..][..4].copy_from_slice(&value.to_le_bytes());
        }
        let seal = XxHash3_64::oneshot(&plot[..PIECE - 8]);
        plot[PIECE - 8..PIECE].copy_from_slice(&seal.to_le_bytes());
        read(&plot, pieces, as_stream);
    }
}

static LARGEST_ALLOCATION: AtomicUsize = AtomicUsize::new(0);

#[allow(unsafe_code)]
mod allocator {
    use std::alloc::{GlobalAlloc, Layout, System};

    struct Watched;

    #[global_allocator]
    static ALLOCATOR: Watched = Watched;

    // SAFETY: every call goes unchanged to the system's allocator.
    unsafe impl GlobalAlloc for Watched {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            super::LARGEST_ALLOCATION.fetch_max(layout.size(), super::Relaxed);
            // SAFETY: the caller's promises are the ones that `System` needs.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            // SAFETY: `pointer` came from `System`, with this layout.
            unsafe { System.dealloc(pointer, layout) }
        }
    }
}
