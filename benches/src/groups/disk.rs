//! The `sloth` command on a real disk, beside `dd` with direct transfers and beside itself.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use sloth_cpu::PIECE_SIZE;

use super::GIB;
use super::command::Folder;
use crate::Bench;
use crate::race::{Contender, Effort, Sample};

const EFFORT: Effort = Effort::rounds(3);
const IV: &str = "5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e";
const DAMAGED_PIECES: usize = 100;
/// The rates of the throttled sinks, as multiples of the slowest one's.
const SINK_RATES: [f64; 8] = [1.0, 1.2, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0];

type Row = fn(&Disk) -> Result<()>;

const ROWS: [(&str, Row); 8] = [
    ("encode", encode),
    ("decode", decode),
    ("verify", verify),
    ("rekey", rekey),
    ("join", join),
    ("rescue", rescue),
    ("repair", repair),
    ("across", across),
];

/// A folder that also holds the plot of its input, named `plot`.
struct Disk<'a> {
    folder: Folder<'a>,
    /// The options of every run that encodes.
    options: String,
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let folder = Folder::new(bench, &bench.args.disk, 3 * GIB)?;
    let disk = Disk { folder, options: format!("--iv {IV} --devices {}", bench.args.devices) };
    disk.folder.sloth(&format!("encode input plot {}", disk.options))?;
    let mut wanted = ROWS.into_iter().filter(|(name, _)| bench.wants(&format!("disk/{name}")));
    wanted.try_for_each(|(_, row)| row(&disk))
}

impl Disk<'_> {
    /// Times `line`, which writes a plot of the input to `out`, and checks that.
    fn plotting(&self, line: String) -> Contender<'_> {
        Box::new(move || {
            let sample = self.folder.sloth(&line)?;
            self.folder.sloth("verify out input")?;
            self.folder.remove("out").map(|()| sample)
        })
    }

    fn encoding(&self) -> Contender<'_> {
        self.plotting(format!("encode input out {}", self.options))
    }

    fn encoding_to_null(&self) -> Contender<'_> {
        Box::new(|| self.folder.sloth(&format!("encode input /dev/null {}", self.options)))
    }

    fn decoding(&self) -> Contender<'_> {
        Box::new(|| {
            let sample = self.folder.sloth("decode plot out")?;
            self.folder.compare_with_input("out")?;
            self.folder.remove("out").map(|()| sample)
        })
    }

    /// In blocks of 4 MiB, and synced like the command's output.
    fn dd<'s>(&'s self, operands: &'s str) -> Contender<'s> {
        Box::new(move || {
            let mut dd = Command::new("dd");
            let sample =
                self.folder.time(dd.args(["bs=4M", "status=none"]).args(operands.split(' ')), 0)?;
            if operands.contains("of=out") {
                self.folder.remove("out")?;
            }
            Ok(sample)
        })
    }

    /// Races `ours` against `baselines`, and records a row for each.
    fn race(
        &self,
        id: &str,
        work: &str,
        ours: Contender,
        baselines: Vec<(&str, Contender)>,
    ) -> Result<()> {
        let (names, others): (Vec<_>, Vec<_>) = baselines.into_iter().unzip();
        let measures = EFFORT.race([ours].into_iter().chain(others).collect())?;
        for (number, (name, measure)) in names.iter().zip(&measures[1..]).enumerate() {
            self.folder.record(
                &format!("disk/{id}/{number}"),
                work,
                measures[0],
                Some(measure.named(*name)),
            )?;
        }
        Ok(())
    }

    /// Garbles pieces all over the plot.
    fn damage(&self) -> Result<()> {
        for number in 0..DAMAGED_PIECES {
            let piece = number * self.folder.pieces / DAMAGED_PIECES;
            self.folder
                .open("plot", (piece + piece / 256 + 1) * PIECE_SIZE)?
                .write_all(b"damage")?;
        }
        Ok(self.folder.open("plot", 0)?.sync_all()?)
    }

    fn repair(&self) -> Result<Sample> {
        self.folder.sloth(&format!("repair plot input {}", self.options))
    }
}

fn encode(disk: &Disk) -> Result<()> {
    let dd = disk.dd("if=input of=out oflag=direct conv=fsync");
    let baselines =
        vec![("to the null device", disk.encoding_to_null()), ("dd, direct output", dd)];
    disk.race("encode", "sloth encode", disk.encoding(), baselines)
}

fn decode(disk: &Disk) -> Result<()> {
    let copy = disk.dd("if=plot of=out iflag=direct oflag=direct conv=fsync");
    disk.race("decode", "sloth decode", disk.decoding(), vec![("dd, direct in and out", copy)])
}

fn verify(disk: &Disk) -> Result<()> {
    let (verify, dd) =
        (|| disk.folder.sloth("verify plot"), disk.dd("if=plot of=/dev/null iflag=direct"));
    disk.race("verify", "sloth verify", Box::new(verify), vec![("dd, direct input", dd)])
}

fn rekey(disk: &Disk) -> Result<()> {
    let rekey =
        disk.plotting(format!("rekey plot out {}", disk.options.replace("--iv", "--public-key")));
    disk.race("rekey", "sloth rekey", rekey, vec![("sloth encode", disk.encoding())])
}

/// Of seven shards, no group of the whole is a group of one, except in the first.
fn join(disk: &Disk) -> Result<()> {
    let names: Vec<_> = (1..=7).map(|shard| format!("shard{shard}")).collect();
    for (shard, name) in (1..).zip(&names) {
        disk.folder.sloth(&format!("encode input {name} --shard {shard}/7 {}", disk.options))?;
    }
    let join = disk.plotting(format!("join --shards 7 -o out {}", names.join(" ")));
    disk.race("join", "sloth join, 7 shards", join, vec![("sloth decode", disk.decoding())])?;
    names.iter().try_for_each(|name| disk.folder.remove(name))
}

fn rescue(disk: &Disk) -> Result<()> {
    let rescue = || {
        disk.damage()?;
        let sample = disk.folder.sloth_ending_with(3, "decode --keep-going plot out")?;
        disk.repair()?;
        disk.folder.remove("out").map(|()| sample)
    };
    let work = format!("sloth decode --keep-going, {DAMAGED_PIECES} bad pieces");
    disk.race("rescue", &work, Box::new(rescue), vec![("sloth decode", disk.decoding())])
}

fn repair(disk: &Disk) -> Result<()> {
    let repair = || disk.damage().and_then(|()| disk.repair());
    let verify = || disk.folder.sloth("verify plot input");
    let work = format!("sloth repair, {DAMAGED_PIECES} bad pieces");
    disk.race(
        "repair",
        &work,
        Box::new(repair),
        vec![("sloth verify with the original", Box::new(verify))],
    )
}

/// The shards are equal, so the slowest sink sets the time. It gets two thirds of an equal share
/// of what the encoder can do, so that the sinks together would take more than that.
fn across(disk: &Disk) -> Result<()> {
    let folder = &disk.folder;
    let unhindered = EFFORT.measure(disk.encoding_to_null())?;
    let allowed = unhindered.scaled(1.5);
    let slowest =
        fs::metadata(folder.path("plot"))?.len() as f64 / SINK_RATES.len() as f64 / allowed.seconds;
    let mut line = format!("encode input sink {}", disk.options);
    for number in 0..SINK_RATES.len() {
        fs::create_dir(folder.path(&number.to_string()))?;
        folder.time(Command::new("mkfifo").arg(format!("{number}/sink")), 0)?;
        line += &format!(" --across {number}");
    }
    let ours = EFFORT.measure(|| {
        let sinks = SINK_RATES.iter().enumerate().map(|(number, rate)| {
            let (path, rate) = (folder.path(&format!("{number}/sink")), rate * slowest);
            thread::spawn(move || drain(File::open(path)?, rate))
        });
        let sinks: Vec<_> = sinks.collect();
        let sample = folder.sloth(&line)?;
        sinks.into_iter().try_for_each(|sink| sink.join().expect("a sink does not panic"))?;
        Ok(sample)
    })?;
    let work = "sloth encode --across 8 throttled pipes";
    folder.record("disk/across", work, ours, Some(allowed.named("what the slowest allows")))
}

/// Reads at `rate` bytes a second. Like a disk, it cannot make up for time that it stood idle.
fn drain(mut pipe: File, rate: f64) -> Result<()> {
    /// What a sleep may overrun without that counting as idle time.
    const SLACK: Duration = Duration::from_millis(5);
    let (mut buffer, mut free_at) = (vec![0; 1 << 20], Instant::now());
    loop {
        let count = pipe.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        free_at =
            free_at.max(Instant::now() - SLACK) + Duration::from_secs_f64(count as f64 / rate);
        thread::sleep(free_at.saturating_duration_since(Instant::now()));
    }
}
