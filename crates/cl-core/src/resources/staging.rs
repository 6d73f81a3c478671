//! The pinned memory that a context's copying transfers pass through.
//!
//! NVIDIA's driver hands a non-blocking transfer of ordinary memory to a thread of its own, which
//! doubles its time. On any driver, memory that is kept saves the page faults of new memory.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::{Arc, OnceLock};

use super::region::{Region, Regions};
use crate::{Context, PinnedBuffer, Queue, Result};

/// Holds the parts that two writes have in flight. NVIDIA pins it in about 2 ms.
const BUFFER_SIZE: usize = 4 << 20;
const BUFFERS: usize = 8;
const ALIGNMENT: usize = 4096;

type Blocks = Arc<Regions<PinnedBuffer<u8>>>;

/// Each buffer is made when those before it have no room, and is `None` if the driver refused. They
/// live as long as the context, because NVIDIA's release of one waits for all running kernels.
#[derive(Debug, Default)]
pub(super) struct Staging([OnceLock<Option<Blocks>>; BUFFERS]);

/// Staging memory that nothing else uses. Its contents are left from earlier uses.
#[derive(Debug)]
pub(super) struct Block {
    _region: Region<PinnedBuffer<u8>>,
    /// An address, so that it can cross threads.
    address: usize,
}

impl Block {
    /// `None` if there is no room, or none that is mapped yet. Does not wait for the device.
    pub(super) fn take(context: &Context, bytes: usize) -> Option<Self> {
        if !(1..=BUFFER_SIZE).contains(&bytes) {
            return None;
        }
        let create = || {
            pin(context)
                .inspect_err(|error| tracing::debug!("pinning staging memory: {error}"))
                .ok()
        };
        let (blocks, region) = (context.staging().0.iter())
            .map_while(|buffer| buffer.get_or_init(create).as_ref())
            .find_map(|blocks| Some((blocks, blocks.claim(bytes, ALIGNMENT).ok()?)))?;
        let address = blocks.memory.address().ok()?.expose_provenance() + region.start;
        Some(Self { _region: region, address })
    }

    pub(super) fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address)
    }
}

fn pin(context: &Context) -> Result<Blocks> {
    // SAFETY: `context` keeps the handle alive. With a clone, the context would own itself.
    let context = unsafe { Context::from_raw(context.device(), context.as_raw()) }?;
    // On a queue of its own, the mapping neither waits for the caller's commands nor fails them.
    let pinned = PinnedBuffer::begin(&Queue::new(&context)?, BUFFER_SIZE)?;
    Ok(Regions::new(pinned, BUFFER_SIZE))
}
