use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

use crate::Error;
use crate::positioned::At;

/// What one thread reads at a time when a large read is shared out.
const READ_SHARE: usize = 2 << 20;

/// Named bytes to read: part of a file, which threads read at once, or a stream.
pub struct Source {
    name: String,
    access: Access,
}

enum Access {
    Positioned { file: File, span: Range<u64> },
    Stream(Mutex<Stream>),
}

struct Stream {
    reader: Box<dyn Read + Send>,
    position: u64,
    /// A terminal can give more after an end of file, so the first one is final.
    ended: bool,
}

impl Source {
    /// The bytes `span` of a regular file or block device.
    pub fn positioned(name: impl Into<String>, file: File, span: Range<u64>) -> Self {
        Self { name: name.into(), access: Access::Positioned { file, span } }
    }

    /// Bytes that can be read only once, in order.
    pub fn stream(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        let stream = Stream { reader: Box::new(reader), position: 0, ended: false };
        Self { name: name.into(), access: Access::Stream(Mutex::new(stream)) }
    }

    /// The name that errors use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size in bytes, or `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        match &self.access {
            Access::Positioned { span, .. } => Some(span.end - span.start),
            Access::Stream(_) => None,
        }
    }

    /// Only the bytes `part` of this source, or `None` for a stream.
    pub fn narrow(self, part: Range<u64>) -> Option<Self> {
        let Access::Positioned { file, span } = self.access else { return None };
        let within = |offset: u64| span.start.saturating_add(offset).min(span.end);
        Some(Self::positioned(self.name, file, within(part.start)..within(part.end)))
    }

    /// Fills `buffer` from `offset` and returns the count, which is short only at the end.
    /// On a stream, `offset` must not lie before the end of an earlier read.
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Error> {
        let read = match &self.access {
            Access::Positioned { file, span } => read_span(file, span, offset, buffer),
            Access::Stream(stream) => stream.lock().unwrap().read_at(offset, buffer),
        };
        read.map_err(|cause| Error::Read { name: self.name.clone(), offset, cause })
    }

    /// [`read_at`](Self::read_at) on all cores: one core copies only a few GB/s.
    pub(crate) fn read_wide(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Error> {
        let remaining = self.size().map(|size| size.saturating_sub(offset));
        if remaining.is_none_or(|bytes| bytes.min(buffer.len() as u64) <= READ_SHARE as u64) {
            return self.read_at(offset, buffer);
        }
        // The bridge hands the shares out in file order, which spares a hard disk the seeks.
        let shares = buffer.chunks_mut(READ_SHARE).zip((offset..).step_by(READ_SHARE));
        shares.par_bridge().map(|(share, offset)| self.read_at(offset, share)).sum()
    }

    /// Reads the first bytes and leaves them to be read again.
    pub(crate) fn peek(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        let count = self.read_at(0, buffer)?;
        if let Access::Stream(stream) = &mut self.access {
            let stream = stream.get_mut().unwrap();
            let rest = std::mem::replace(&mut stream.reader, Box::new(io::empty()));
            let rest = rest.take(if stream.ended { 0 } else { u64::MAX });
            let reader = Box::new(Cursor::new(buffer[..count].to_vec()).chain(rest));
            *stream = Stream { reader, position: 0, ended: false };
        }
        Ok(count)
    }

    /// The bytes known to exist: the size of a file, or how far a stream has been read.
    pub(crate) fn seen(&self) -> u64 {
        match &self.access {
            Access::Positioned { span, .. } => span.end - span.start,
            Access::Stream(stream) => stream.lock().unwrap().position,
        }
    }

    /// Whether there are more than `size` bytes. This may use up a stream.
    pub(crate) fn exceeds(&self, size: u64) -> Result<bool, Error> {
        Ok(self.seen() > size || self.read_at(size, &mut [0])? > 0)
    }
}

fn read_span(file: &File, span: &Range<u64>, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let offset = span.start.saturating_add(offset).min(span.end);
    let count = (span.end - offset).min(buffer.len() as u64) as usize;
    match (At { file, offset }).read_exact(&mut buffer[..count]) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Err(io::Error::other("the file shrank while it was being read"))
        }
        result => result.map(|()| count),
    }
}

impl Stream {
    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let gap = offset.checked_sub(self.position).ok_or(ErrorKind::NotSeekable)?;
        if gap > 0 && !self.ended {
            self.position += io::copy(&mut self.reader.by_ref().take(gap), &mut io::sink())?;
            self.ended = self.position < offset;
        }
        let mut filled = 0;
        while filled < buffer.len() && !self.ended {
            match self.reader.read(&mut buffer[filled..]) {
                Ok(0) => self.ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.position += filled as u64;
        Ok(filled)
    }
}
