//! Buffered input that knows its position.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use super::error::Place;

/// JSON that lies whole in the buffer is parsed several times faster than JSON that does not.
const BUFFER_SIZE: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Input<R> {
    reader: BufReader<R>,
    is_binary: bool,
    offset: u64,
    line: u64,
    line_start: u64,
}

impl<R: Read> Input<R> {
    pub(super) fn new(reader: R) -> Self {
        let reader = BufReader::with_capacity(BUFFER_SIZE, reader);
        Self { reader, is_binary: false, offset: 0, line: 1, line_start: 0 }
    }

    /// From now on, places are offsets.
    pub(super) fn set_binary(&mut self) {
        self.is_binary = true;
    }

    /// Where the next byte is.
    pub(super) fn place(&self) -> Place {
        self.place_of(self.offset)
    }

    /// Where the last byte was, if that is in the same line.
    #[cfg(feature = "json")]
    pub(super) fn last_place(&self) -> Place {
        self.place_of(self.offset.saturating_sub(1).max(self.line_start))
    }

    fn place_of(&self, offset: u64) -> Place {
        if self.is_binary {
            return Place::Byte(offset);
        }
        Place::Text { line: self.line, column: offset - self.line_start + 1 }
    }

    pub(super) fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.fill_buf()?.first().copied())
    }

    /// Peeks at the first byte that is not white space.
    pub(super) fn skip_space(&mut self) -> io::Result<Option<u8>> {
        while self.peek()?.is_some_and(|byte| byte.is_ascii_whitespace()) {
            let buffer = self.reader.buffer();
            self.consume(buffer.len() - buffer.trim_ascii_start().len());
        }
        self.peek()
    }
}

impl<R: Read> BufRead for Input<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        loop {
            match self.reader.fill_buf() {
                Ok(_) => return Ok(self.reader.buffer()),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn consume(&mut self, count: usize) {
        if !self.is_binary {
            for newline in memchr::memchr_iter(b'\n', &self.reader.buffer()[..count]) {
                self.line += 1;
                self.line_start = self.offset + newline as u64 + 1;
            }
        }
        self.offset += count as u64;
        self.reader.consume(count);
    }
}

impl<R: Read> Read for Input<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}
