//! The device memory of launches. Freeing a buffer waits for the whole device, so sizes are few and
//! none is freed until the budget or the device's memory runs out.

use cl_core::{Buffer, Context};

use crate::worker::{Abilities, STAGED_PIECE_SIZE};

/// Sizes are in pieces.
#[derive(Debug)]
pub(super) struct BufferPool {
    context: Context,
    idle: Vec<Buffer<u8>>,
    smallest: usize,
    largest: usize,
    /// What is left of the budget. A buffer that is lost in a fault is not given back to it.
    room: usize,
}

impl BufferPool {
    pub(super) fn new(context: &Context, abilities: &Abilities) -> Self {
        Self {
            context: context.clone(),
            idle: Vec::new(),
            smallest: abilities.affordable_load() / abilities.queues,
            largest: abilities.largest_buffer,
            room: abilities.budget / STAGED_PIECE_SIZE,
        }
    }

    /// The smallest idle buffer that fits, or a new one.
    pub(super) fn take(&mut self, pieces: usize) -> cl_core::Result<Buffer<u8>> {
        self.idle.sort_by_key(capacity);
        if let Some(index) = self.idle.iter().position(|buffer| capacity(buffer) >= pieces) {
            return Ok(self.idle.remove(index));
        }
        let rounded = pieces.next_power_of_two().max(self.smallest).min(self.largest);
        if rounded > self.room {
            self.free_idle();
        }
        let size = if rounded > self.room { pieces } else { rounded };
        let buffer = Buffer::new(&self.context, size * STAGED_PIECE_SIZE)?;
        self.room = self.room.saturating_sub(size);
        Ok(buffer)
    }

    pub(super) fn give_back(&mut self, buffer: Buffer<u8>) {
        self.idle.push(buffer);
    }

    /// For when the device's memory has run out.
    pub(super) fn shrink(&mut self) {
        self.free_idle();
        self.smallest = 1;
    }

    fn free_idle(&mut self) {
        self.room += self.idle.drain(..).map(|buffer| capacity(&buffer)).sum::<usize>();
    }
}

fn capacity(buffer: &Buffer<u8>) -> usize {
    buffer.len() / STAGED_PIECE_SIZE
}
