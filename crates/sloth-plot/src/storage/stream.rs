//! Bytes that come once and in order, with some memory of them.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::disk::{DiskFile, Via};

const SKIP_CHUNK: usize = 1 << 20;

pub(super) struct Stream {
    /// Fails with `WouldBlock` after a short wait for a silent peer.
    reader: Box<dyn Read + Send>,
    /// The offset of the first byte that is not used up.
    position: u64,
    /// The bytes from `position` on that have been taken from the reader already.
    ahead: Vec<u8>,
    /// A terminal can give more after an end of file, so the first one is final.
    ended: bool,
    cancelled: Arc<AtomicBool>,
    /// Used-up bytes that will be wanted again, at their own offsets.
    pub(super) set_aside: Option<DiskFile>,
}

impl Stream {
    pub(super) fn new(reader: Box<dyn Read + Send>, cancelled: Arc<AtomicBool>) -> Self {
        Self { reader, position: 0, ahead: Vec::new(), ended: false, cancelled, set_aside: None }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// How many bytes are known to exist.
    pub(super) fn seen(&self) -> u64 {
        self.position + self.ahead.len() as u64
    }

    /// Uses up all before the end of `buffer`. The count is short at the end or the `deadline`.
    pub(super) fn read_at(
        &mut self,
        offset: u64,
        buffer: &mut [u8],
        deadline: Option<Instant>,
    ) -> io::Result<usize> {
        let behind = self.position.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (old, new) = buffer.split_at_mut(behind);
        if behind > 0 {
            let set_aside = self.set_aside.as_ref().ok_or(ErrorKind::NotSeekable)?;
            if set_aside.read_at(offset, old, Via::Cache)? < behind {
                return Err(ErrorKind::NotSeekable.into());
            }
        }
        self.skip_to(offset)?;
        let held = self.ahead.len().min(new.len());
        new[..held].copy_from_slice(&self.ahead[..held]);
        self.ahead.drain(..held);
        let count = held + self.fill(&mut new[held..], deadline)?;
        self.position += count as u64;
        Ok(behind + count)
    }

    /// Reads without using up. Bytes that are gone read as zeros.
    pub(super) fn peek_at(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let gone = self.position.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (old, new) = buffer.split_at_mut(gone);
        old.fill(0);
        let start = offset.saturating_sub(self.position) as usize;
        let lacking = start.saturating_add(new.len()).saturating_sub(self.ahead.len());
        if lacking > 0 && !self.ended {
            let mut more = vec![0; lacking];
            let count = self.fill(&mut more, None)?;
            self.ahead.extend(&more[..count]);
        }
        let held = self.ahead.get(start..).unwrap_or_default();
        let count = held.len().min(new.len());
        new[..count].copy_from_slice(&held[..count]);
        Ok(gone + count)
    }

    /// Takes back `bytes`, which were the last to be used up.
    pub(super) fn unread(&mut self, bytes: &[u8]) {
        self.ahead = [bytes, &self.ahead].concat();
        self.position -= bytes.len() as u64;
    }

    /// Uses up all before `offset`.
    pub(super) fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        let held = offset.saturating_sub(self.position).min(self.ahead.len() as u64);
        self.ahead.drain(..held as usize);
        self.position += held;
        let mut skipped = Vec::new();
        while self.position < offset && !self.ended {
            skipped.resize((offset - self.position).min(SKIP_CHUNK as u64) as usize, 0);
            self.position += self.fill(&mut skipped, None)? as u64;
        }
        Ok(())
    }

    fn fill(&mut self, buffer: &mut [u8], deadline: Option<Instant>) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() && !self.ended {
            if self.cancelled.load(Relaxed) {
                return Err(ErrorKind::Interrupted.into());
            }
            match self.reader.read(&mut buffer[filled..]) {
                Ok(0) => self.ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
        Ok(filled)
    }
}
