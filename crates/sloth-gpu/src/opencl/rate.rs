//! The kernel's speed without transfers, for benchmarks.

use std::error::Error;

use cl_cache::Cache;
use cl_core::{Buffer, Context, Device, Queue};
use sloth_cpu::{IV_SIZE, PIECE_SIZE};

use super::program::{FOR_EVER, SlothKernel};
use crate::worker::STAGED_PIECE_SIZE;

/// A launch of this many latencies hides its own start and end.
const WAVES: usize = 40;
/// Pieces at the end of the launch that are checked.
const CHECKED: usize = 16;

/// Bytes a second of one long launch over pseudo-random pieces in the device's memory.
pub fn kernel_rate(device: &Device) -> Result<f64, Box<dyn Error + Send + Sync>> {
    let queue = Queue::with_profiling(&Context::new(device)?)?;
    let mut kernel = SlothKernel::for_bulk(&queue, &Cache::default())?;
    let room = device.max_allocation.min(device.global_memory / 2) / STAGED_PIECE_SIZE as u64;
    let pieces = (kernel.traits.width * WAVES).min(usize::try_from(room)?).max(CHECKED);
    let buffer = Buffer::<u8>::new(queue.context(), pieces * STAGED_PIECE_SIZE)?;

    // Whatever the other pieces hold, distinct IVs make an untimed first layer turn it into noise.
    let (first, originals) = (pieces - CHECKED, [0x5a; CHECKED * PIECE_SIZE]);
    queue.write(&buffer, first * PIECE_SIZE, &originals)?;
    let ivs = sloth_cpu::iv::for_pieces(&[0xc3; IV_SIZE], 0..pieces as u64);
    queue.write(&buffer, pieces * PIECE_SIZE, &ivs)?;
    kernel.launch(&queue, &buffer, pieces, 0)?.wait(FOR_EVER)?;
    let event = kernel.launch(&queue, &buffer, pieces, 1)?;
    event.wait(FOR_EVER)?;
    let seconds = event.profile()?.duration().as_secs_f64();

    let encodings = queue.read(&buffer, first * PIECE_SIZE..pieces * PIECE_SIZE, FOR_EVER)?;

    sloth_cpu::verify_batch(&encodings, &originals, &ivs[first * IV_SIZE..], 2)?;
    Ok((pieces * PIECE_SIZE) as f64 / seconds)
}
