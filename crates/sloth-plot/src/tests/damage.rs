//! Whatever is done to a plot, no wrong byte passes as data, and repair restores every byte.

use std::ops::Range;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rangemap::RangeSet;

use super::*;
use crate::format::checksum;
use crate::storage::probe::{self, Operation};
use crate::{Damage, Plot, Reader, Repair, Report};

/// Plots and their inputs.
static SAMPLES: LazyLock<Vec<(Vec<u8>, Vec<u8>)>> = LazyLock::new(|| {
    let inputs = [0, 5000, MIB - 1, MIB, 2 * MIB + 5000, 4 * MIB + 9 * PIECE].map(random);
    inputs.map(|input| (plot_of(&input, job()), input)).into()
});

#[derive(Clone, Copy, Debug)]
enum Kind {
    Flip,
    Zero,
    Garble,
    Lose,
    Insert,
    Repeat,
    Swap,
    Cut,
    Append,
    Unreadable,
}

#[derive(Clone, Debug)]
struct Edit {
    kind: Kind,
    at: Index,
    /// The start is a multiple of this, and then so many bytes further.
    alignment: (usize, usize),
    size: usize,
}

fn edit() -> impl Strategy<Value = Edit> {
    use Kind::*;
    let kinds = &[Flip, Flip, Zero, Garble, Lose, Insert, Repeat, Swap, Cut, Append, Unreadable];
    let alignment = prop_oneof![
        (select(&[1, 512, PIECE, GROUP][..]), Just(0)),
        (Just(GROUP), prop_oneof![0..140_usize, 0..PIECE, Just(PIECE - 8)]),
    ];
    let size =
        prop_oneof![select(&[1, 8, 512, PIECE, GROUP, 5 * GROUP][..]), 1..3 * PIECE, 1..2 * GROUP];
    (select(&kinds[..]), any::<Index>(), alignment, size)
        .prop_map(|(kind, at, alignment, size)| Edit { kind, at, alignment, size })
}

#[derive(Default)]
struct Damaged {
    bytes: Vec<u8>,
    unreadable: RangeSet<u64>,
}

impl Edit {
    /// Returns the bytes that were hit.
    fn apply(&self, Damaged { bytes: plot, unreadable }: &mut Damaged) -> Range<usize> {
        let (length, (unit, further)) = (plot.len(), self.alignment);
        if length == 0 {
            return 0..0;
        }
        let start = (self.at.index(length.div_ceil(unit)) * unit + further) % length;
        let mut hit = start..length.min(start + self.size);
        match self.kind {
            Kind::Flip => {
                plot[start] ^= 1 << (self.size % 8);
                hit.end = start + 1;
            }
            Kind::Zero => plot[hit.clone()].fill(0),
            Kind::Garble => plot[hit.clone()].copy_from_slice(&random(hit.len() + 1)[1..]),
            Kind::Lose => drop(plot.drain(hit.clone())),
            Kind::Insert => {
                *plot = [&plot[..start], &random(self.size + 1)[1..], &plot[start..]].concat();
                hit.end = start + 1;
            }
            Kind::Repeat => *plot = [&plot[..hit.end], &plot[start..]].concat(),
            Kind::Swap => {
                let size = hit.len();
                hit.end = length.min(hit.end + size);
                plot[hit.clone()].rotate_left(size);
            }
            Kind::Cut => {
                plot.truncate(start);
                hit.end = length;
            }
            Kind::Append => {
                plot.extend(&random(self.size + 1)[1..]);
                hit = 0..0;
            }
            Kind::Unreadable => {
                hit = start / PIECE * PIECE
                    ..length.min(hit.end.min(start + 3 * PIECE).next_multiple_of(PIECE));
                unreadable.insert(hit.start as u64..hit.end as u64);
            }
        }
        hit
    }
}

impl Damaged {
    fn by(edits: &[Edit], sound: &[u8]) -> Self {
        let mut damaged = Self { bytes: sound.into(), ..Self::default() };
        for edit in edits {
            edit.apply(&mut damaged);
        }
        damaged
    }

    /// Puts the plot in `folder`. Its unreadable sectors fail until they are written.
    fn store(&self, folder: &Folder) -> probe::Watch {
        fs::write(folder.path("plot"), &self.bytes).unwrap();
        let unreadable = Mutex::new(self.unreadable.clone());
        probe::watch(&folder.path("plot"), move |_, operation| {
            let mut unreadable = unreadable.lock().unwrap();
            match operation {
                Operation::Read(bytes) if unreadable.overlaps(&bytes) => return Err(io_error()),
                Operation::Wrote(at, bytes) if !bytes.is_empty() => {
                    unreadable.remove(at..at + bytes.len() as u64)
                }
                _ => {}
            }
            Ok(())
        })
    }

    fn source(&self, folder: &Folder, as_stream: bool) -> Source {
        if as_stream { stream(&self.bytes) } else { Source::open(folder.path("plot")).unwrap() }
    }
}

fn only(pieces: Range<u64>) -> RangeSet<u64> {
    std::iter::once(pieces).collect()
}

/// The pieces that `report` lists as lost.
fn listed(report: &Report) -> RangeSet<u64> {
    let lost = report.damage.iter().filter_map(|damage| match damage {
        Damage::Pieces(pieces, fault) if fault.is_loss() => Some(pieces.clone()),
        Damage::Cut(piece) => Some(*piece..u64::MAX),
        _ => None,
    });
    lost.collect()
}

/// Requires every piece that a rescue does not list to be right, and returns those that it lists.
fn rescue(source: Source, input: &[u8]) -> (RangeSet<u64>, bool) {
    let Ok(plot) = Plot::search(source) else { return (only(0..u64::MAX), false) };
    let rescued = Collected::default();
    let report = Reader::new(&plot).rescue(&rescued.output()).unwrap();
    let (rescued, lost) = (rescued.bytes(), listed(&report));
    for (piece, expected) in (0..).zip(input.chunks(PIECE)) {
        let found = rescued.chunks(PIECE).nth(piece as usize).unwrap_or_default();
        let is_right = if lost.contains(&piece) {
            found.iter().all(|&byte| byte == 0)
        } else {
            found == expected
        };
        assert!(is_right, "piece {piece}: {report:?}");
    }
    assert!(report.has_loss() || rescued == input, "{report:?}");
    (lost, report.is_sound())
}

fn range() -> impl Strategy<Value = Option<Range<u64>>> {
    let number = || prop_oneof![6 => 0..1100_u64, 1 => any::<u64>(), 1 => Just(u64::MAX)];
    proptest::option::of(
        (number(), number()).prop_map(|(start, count)| start..start.saturating_add(count)),
    )
}

/// Decodes `pieces`, and requires that to work wherever verifying finds nothing wrong.
fn decode(open: impl Fn() -> Source, pieces: &Option<Range<u64>>) -> Option<Vec<u8>> {
    let pieces = pieces.as_ref().map(std::slice::from_ref);
    let (first, second) = Plot::open(open()).ok().zip(Plot::open(open()).ok())?;
    let verified = Reader { pieces, ..Reader::new(&first) }.verify(None);
    let output = Collected::default();
    let decoded = Reader { pieces, ..Reader::new(&second) }.decode(&output.output());
    assert!(decoded.is_ok() || !verified.is_ok_and(|report| report.is_sound()), "{decoded:?}");
    decoded.ok().map(|_| output.bytes())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(189),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rescue_gives_no_guess_and_repair_restores_every_byte(
        sample: Index,
        edits in proptest::collection::vec(edit(), 0..5),
    ) {
        let ((sound, input), folder) = (sample.get(&SAMPLES), Folder::new());
        let damaged = Damaged::by(&edits, sound);
        let _watch = damaged.store(&folder);
        let (_, is_sound) = rescue(damaged.source(&folder, true), input);
        prop_assert_eq!(is_sound, damaged.bytes == *sound);
        let (lost, is_sound) = rescue(damaged.source(&folder, false), input);
        let is_readable = !damaged.unreadable.overlaps(&(0..sound.len() as u64));
        prop_assert_eq!(is_sound, damaged.bytes == *sound && is_readable);

        let original = folder.file("in", input);
        let scheme = job().apply([9; 32], &original).unwrap().0;
        let plot = Plot::with_scheme(damaged.source(&folder, false), scheme).unwrap();
        let encoder = CpuEncoder::default();
        // Where nothing at all could be rescued, nothing shows that the file was this plot.
        let trust_original = (0..input.len().div_ceil(PIECE) as u64).all(|piece| lost.contains(&piece));
        Repair { trust_original, ..Repair::new(&plot, &original, &encoder) }.run().unwrap();
        prop_assert!(folder.read("plot") == *sound);
        prop_assert!(rescue(damaged.source(&folder, false), input).1, "a bad sector is left");
    }

    #[test]
    fn one_accident_costs_only_what_it_hit(sample in 4..6_usize, edit in edit(), as_stream: bool) {
        let ((sound, input), folder) = (&SAMPLES[sample], Folder::new());
        let mut damaged = Damaged { bytes: sound.clone(), ..Damaged::default() };
        let hit = edit.apply(&mut damaged);
        let _watch = damaged.store(&folder);
        let (lost, _) = rescue(damaged.source(&folder, as_stream), input);
        let is_hit = |start: usize| start < hit.end && hit.start < start + PIECE;
        for piece in (0..input.len().div_ceil(PIECE)).filter(|&piece| lost.contains(&(piece as u64))) {
            let lost_its_header = is_hit(piece / 256 * GROUP) && !matches!(edit.kind, Kind::Flip);
            prop_assert!(is_hit(offset(piece)) || lost_its_header, "piece {piece} of {lost:?}, for {hit:?}");
        }
    }

    #[test]
    fn damage_never_decodes_to_other_bytes(
        sample: Index,
        edits in proptest::collection::vec(edit(), 0..3),
        pieces in range(),
        as_stream: bool,
    ) {
        let ((sound, input), folder) = (sample.get(&SAMPLES), Folder::new());
        let damaged = Damaged::by(&edits, sound);
        let _watch = damaged.store(&folder);
        let decoded = decode(|| damaged.source(&folder, as_stream), &pieces);
        let Range { start, end } = pieces.clone().unwrap_or(0..u64::MAX);
        let at = |piece: u64| piece.saturating_mul(PIECE as u64).min(input.len() as u64) as usize;
        prop_assert!(decoded.as_ref().is_none_or(|bytes| *bytes == input[at(start)..at(end)]));
        prop_assert!(decoded.is_some() || pieces.is_some() || !edits.is_empty());
    }

    /// Checksums stop accidents only, so these headers are sealed again after the change.
    #[test]
    fn forged_headers_cost_no_more_than_the_file(
        sample in 0..2_usize,
        claims in proptest::collection::vec((
            select(&[8, 12, 48, 52, 56, 60, 64, 72][..]),
            prop_oneof![0..20_000_u32, any::<u32>(), Just(u32::MAX), Just(MIB as u32)],
        ), 1..3),
        pieces in range(),
        as_stream: bool,
    ) {
        let (mut bytes, folder) = (SAMPLES[sample].0.clone(), Folder::new());
        for (at, value) in claims {
            bytes[at..][..4].copy_from_slice(&value.to_le_bytes());
        }
        let seal = checksum(&bytes[..PIECE - 8]);
        bytes[PIECE - 8..PIECE].copy_from_slice(&seal.to_le_bytes());
        let forged = Damaged { bytes, ..Damaged::default() };
        let _watch = forged.store(&folder);
        let decoded = decode(|| forged.source(&folder, as_stream), &pieces);
        prop_assert!(decoded.is_none_or(|bytes| bytes.len() <= forged.bytes.len()));
    }
}

#[test]
fn pieces_that_match_what_is_left_of_their_header_are_kept() {
    let (sound, input) = &SAMPLES[4];
    for group in [0, 1, 2] {
        // Its first fields and checksums survive. With a bad piece too, nothing can prove it.
        let mut bytes = sound.clone();
        bytes[group * GROUP..][512..PIECE].copy_from_slice(&random(PIECE - 512));
        bytes[offset(256 * group)] ^= 1;
        let first = 256 * group as u64;
        let mut expected = only(first..first + 1);
        if group < 2 {
            expected.insert(first + 48..first + 256);
        }
        assert_eq!(rescue(Folder::new().file("plot", &bytes), input).0, expected, "group {group}");
    }
}

#[test]
fn the_remains_of_a_later_header_are_not_taken_for_a_lost_one() {
    let (sound, input) = &SAMPLES[5];
    let mut bytes = [&sound[..GROUP], &sound[2 * GROUP..]].concat();
    bytes[GROUP + 3000..][..1096].fill(0xff);
    let (lost, _) = rescue(Folder::new().file("plot", &bytes), input);
    assert_eq!(lost, only(256..512));
}

#[test]
fn a_header_that_is_spliced_from_two_vouches_for_nothing() {
    for (sound, input) in &SAMPLES[4..] {
        let mut bytes = [&sound[..GROUP + 128], &sound[2 * GROUP + 128..]].concat();
        for further_damage in [0, 1] {
            bytes[GROUP + 3000] = further_damage;
            assert!(rescue(Folder::new().file("plot", &bytes), input).0.contains(&256));
        }
    }
}

#[test]
fn a_pipe_is_read_on_past_headers_that_are_out_of_order() {
    let (sound, input) = &SAMPLES[5];
    let mut bytes = sound.clone();
    bytes[GROUP + 122..][..2 * 1_559_781].rotate_left(1_559_781);
    assert!(!rescue(stream(&bytes), input).0.contains(&1024));
}
