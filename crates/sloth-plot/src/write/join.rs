//! Joining shards into the plot that one machine would have made.

use super::framer::Framer;
use crate::error::{Error, JoinError, Result};
use crate::format::{bytes_in, pieces_in};
use crate::output::Output;
use crate::read::Plot;
use crate::read::pass::{Effort, Pass};
use crate::read::reader::WHOLE;
use crate::read::report::damage_within;
use crate::scheme::Scheme;
use crate::shard::Shard;
use crate::threads::Cpu;

/// The plot that shards were joined into.
#[derive(Clone)]
#[non_exhaustive]
pub struct Joined {
    /// That of the first shard.
    pub scheme: Scheme,
    /// The input bytes in it.
    pub length: u64,
}

/// Joins all `count` shards of an input, which have headers and may come in any order. Every
/// piece is checked against its checksum, and none is encoded. `progress` is told the input bytes
/// that are done, and their total.
pub fn join(
    shards: &[Plot],
    count: u64,
    output: &Output,
    cpu: &Cpu,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Joined> {
    let shards = in_order(shards, count, cpu)?;
    let (scheme, length) = (shards[0].0.scheme(), shards.iter().map(|(_, length)| length).sum());
    let size = scheme.plot_size(length);
    let sink = output.start_once(Some(size))?;
    let (mut framer, mut expected) = (Framer::new(scheme, sink.is_stream()), 0);
    for &(shard, shard_length) in &shards {
        let pass = Pass { sink: Some(&sink), ..Pass::new(shard, WHOLE, Effort::Prompt, cpu) };
        pass.run(&mut |group, range| {
            if let Some(loss) =
                damage_within(group, range).into_iter().find(|found| found.is_loss())
            {
                return Err(shard.damaged(loss));
            }
            let checksums = group.pages.checksums(group.slots(&group.finding.pieces));
            let frames = framer.push(group.contents(), checksums, group.finding.bytes)?;
            progress(framer.length(), length);
            Ok(frames.extents)
        })?;
        expected += shard_length;
        if framer.length() != expected {
            return Err(shard.source().changed());
        }
    }
    sink.write(&framer.finish().extents)?;
    output.finish(&sink, size)?;
    Ok(Joined { scheme: scheme.clone(), length })
}

/// The shards with their lengths, once they are known to be just the `count` shares of one input.
fn in_order<'a>(shards: &'a [Plot], count: u64, cpu: &Cpu) -> Result<Vec<(&'a Plot, u64)>> {
    let name = |plot: &Plot| plot.source().name().to_owned();
    let indices = |&(plot, length): &(&Plot, u64)| {
        let first = u128::from(plot.scheme().parameters().first_index);
        first..first + u128::from(pieces_in(length))
    };
    let mut sorted = Vec::new();
    for shard in shards {
        shard.source().size_for("joining")?;
        let [own, other] = [shard, &shards[0]].map(|plot| *plot.scheme().parameters());
        if shard.scheme().is_raw() || (own.base_iv, own.layers) != (other.base_iv, other.layers) {
            return Err(JoinError::Stranger { name: name(shard), other: name(&shards[0]) }.into());
        }
        sorted.push((shard, shard.sound_length(cpu)?));
    }
    sorted.sort_by_key(|shard| (indices(shard).start, shard.1));
    for pair in sorted.windows(2) {
        let (before, after) = (name(pair[0].0), name(pair[1].0));
        let missing = indices(&pair[0]).end..indices(&pair[1]).start;
        if missing.start > missing.end {
            return Err(JoinError::Overlap { before, after }.into());
        }
        if !missing.is_empty() {
            return Err(JoinError::Gap { before, after, missing }.into());
        }
    }
    if sorted.len() as u64 != count || count == 0 {
        return Err(JoinError::Count { expected: count, given: sorted.len() }.into());
    }
    let length: u64 = sorted.iter().map(|(_, length)| length).sum();
    for (shard, &(plot, own_length)) in Shard::all(count).zip(&sorted) {
        let pieces = shard.of(pieces_in(length));
        if bytes_in(pieces.end).min(length) - bytes_in(pieces.start) != own_length {
            return Err(Error::Join(JoinError::Size { name: name(plot), shard }));
        }
    }
    Ok(sorted)
}
