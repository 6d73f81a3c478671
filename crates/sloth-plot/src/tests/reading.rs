use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::SystemTime;

use super::*;
use crate::format::Header;
use crate::storage::probe::{self, Operation};
use crate::{Cpu, Damage, Fault, Plot, Reader};

#[test]
fn an_unreadable_sector_is_named_and_checking_goes_on() {
    let (input, folder) = (random(2 * MIB + 5000), Folder::new());
    let mut bytes = plot_of(&input, job());
    bytes[offset(3)] ^= 1;
    bytes[offset(513)] ^= 1;
    let source = folder.file("plot", &bytes);
    let _watch = probe::watch(folder.root(), |_, operation| match operation {
        Operation::Read(bytes)
            if [0, offset(300) as u64 + 512].iter().any(|at| bytes.contains(at)) =>
        {
            Err(io_error())
        }
        _ => Ok(()),
    });
    let report = Reader::new(&Plot::open(source).unwrap()).verify(Some(&stream(&input))).unwrap();
    let expected = [
        Damage::Pieces(3..4, Fault::Header),
        Damage::Pieces(300..301, Fault::Unreadable),
        Damage::Pieces(513..514, Fault::Checksum),
    ];
    assert_eq!(report.damage, expected);
}

#[test]
fn an_unreadable_sector_is_damage_to_rekeying_too() {
    let folder = Folder::new();
    let plot = Plot::open(folder.file("old", &plot_of(&random(2 * MIB + 5000), job()))).unwrap();
    let input = plot.decoded(&Cpu::default()).unwrap();
    for (sector, expected) in
        [(offset(300), Damage::Pieces(300..301, Fault::Unreadable)), (GROUP, Damage::Header(256))]
    {
        let _watch = probe::watch(&folder.path("old"), move |_, operation| match operation {
            Operation::Read(bytes) if bytes.contains(&(sector as u64)) => Err(io_error()),
            _ => Ok(()),
        });
        let failed = folder.write(&Writer::new(&input, job(), &CpuEncoder::default()), REPLACE);
        assert!(matches!(failed, Err(Error::Damaged { damage, .. }) if damage == expected));
    }
}

#[test]
fn any_other_failure_to_read_is_an_error() {
    let folder = Folder::new();
    let plot = Plot::open(folder.file("plot", &plot_of(&random(5000), job()))).unwrap();
    let _watch =
        probe::watch(folder.root(), |_, _| Err(io::ErrorKind::StaleNetworkFileHandle.into()));
    assert!(matches!(Reader::new(&plot).verify(None), Err(Error::Read { .. })));
}

/// A terabyte of holes, but for three groups. Windows would fill them.
#[cfg(unix)]
#[test]
fn pieces_of_a_huge_plot_cost_two_reads_each() {
    use std::io::{Seek, SeekFrom};
    use std::sync::atomic::AtomicU64;

    use crate::format::header_offset;

    const LAST: u64 = 1_000_000;
    let (folder, small) = (Folder::new(), plot_of(&random(MIB), job()));
    let mut file = File::create(folder.path("plot")).unwrap();
    for (number, group) in
        [(0, &small[..GROUP]), (LAST / 2, &small[..GROUP]), (LAST, &small[GROUP..])]
    {
        let header = Header { number, ..Header::parse(&group[..PIECE]).unwrap() };
        file.seek(SeekFrom::Start(header_offset(number))).unwrap();
        file.write_all(&[&header.to_page(), &group[PIECE..]].concat()).unwrap();
    }
    let plot = Plot::open(Source::open(folder.path("plot")).unwrap()).unwrap();
    assert_eq!(plot.length().unwrap(), Some(LAST * MIB as u64));
    let counts = Arc::new([AtomicU64::new(0), AtomicU64::new(0)]);
    let counted = Arc::clone(&counts);
    let _watch = probe::watch(folder.root(), move |_, operation| {
        if let Operation::Read(bytes) = operation {
            counted[0].fetch_add(1, SeqCst);
            counted[1].fetch_add(bytes.end - bytes.start, SeqCst);
        }
        Ok(())
    });
    let reads_and_bytes = || counts.each_ref().map(|count| count.swap(0, SeqCst));

    let pieces = [128 * LAST + 9, 5, 128 * LAST + 200].map(|piece| piece..piece + 1);
    let answer = Collected::default();
    Reader { pieces: Some(&pieces), ..Reader::new(&plot) }.extract(&answer.output()).unwrap();
    assert!(answer.bytes() == [9, 5, 200].map(|piece| &small[offset(piece)..][..PIECE]).concat());
    assert_eq!(reads_and_bytes(), [6, 6 * PIECE as u64]);

    assert_eq!(Reader::new(&plot).sample(100, 1, None).unwrap().bad_pieces, 100);
    let [reads, bytes] = reads_and_bytes();
    assert!(reads <= 200 && bytes == 200 * PIECE as u64, "{reads} reads of {bytes} bytes");

    // A header that is not there is looked for, but not through the whole file.
    let in_a_hole = [64 * LAST, 64 * LAST + 1].map(|piece| piece..piece + 1);
    let lost = Reader { pieces: Some(&in_a_hole), ..Reader::new(&plot) }.extract(&answer.output());
    assert!(matches!(lost, Err(Error::Damaged { .. })));
    assert!(reads_and_bytes()[1] < 400 << 20);
}

/// The numbers are part of what users rely on: a seed must pick them in every release.
#[test]
fn a_seed_always_picks_the_same_pieces() {
    let mut bytes = plot_of(&random(MIB), job());
    (0..256).for_each(|piece| bytes[offset(piece)] ^= 1);
    let folder = Folder::new();
    let report =
        Reader::new(&Plot::open(folder.file("plot", &bytes)).unwrap()).sample(3, 7, None).unwrap();
    assert_eq!(
        report.damage,
        [53, 61, 179].map(|piece| Damage::Pieces(piece..piece + 1, Fault::Checksum))
    );
}

#[test]
fn verifying_notices_a_new_version_of_the_original() {
    for flipped_bit in [0, 1] {
        let (mut input, folder) = (random(MIB + 1), Folder::new());
        let plot = Plot::open(folder.file("plot", &plot_of(&input, job()))).unwrap();
        let (original, is_replaced) = (folder.file("in", &input), AtomicBool::new(false));
        input[0] ^= flipped_bit;
        let progress = |_| {
            // The first group has been compared by now.
            if !is_replaced.swap(true, SeqCst) {
                let mut file = File::options().write(true).open(folder.path("in")).unwrap();
                file.write_all(&input)
                    .and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH))
                    .unwrap();
            }
        };
        let report =
            Reader { progress: &progress, ..Reader::new(&plot) }.verify(Some(&original)).unwrap();
        assert_eq!(report.bad_pieces, u64::from(flipped_bit));
    }
}

#[test]
fn a_report_is_abridged_but_a_rescue_lists_every_hole() {
    let (mut bytes, mut previous) = (Vec::new(), 0);
    let first = plot_of(&random(MIB), job());
    let mut header = Header::parse(&first[..PIECE]).unwrap();
    header.piece_checksums.iter_mut().step_by(2).for_each(|checksum| *checksum ^= 1);
    for number in 0..80 {
        let header = Header { number, previous, ..header.clone() };
        bytes.extend([&header.to_page(), &first[PIECE..GROUP]].concat());
        previous = header.checksum();
    }
    let folder = Folder::new();
    let plot = Plot::open(folder.file("plot", &bytes)).unwrap();
    let verified = Reader::new(&plot).verify(None).unwrap();
    assert_eq!(
        (verified.damage.len(), verified.abridged, verified.bad_pieces),
        (10_000, true, 10_240)
    );
    let rescued = Reader::new(&plot).rescue(&Output::stream("nothing", io::sink())).unwrap();
    assert_eq!((rescued.damage.len(), rescued.abridged), (10_241, false));
}
