//! A list with the index of each piece of a raw plot.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::storage::disk::{DiskFile, Via};
use crate::storage::source::Source;

const INDEX_SIZE: usize = size_of::<u64>();
/// How much of a list is looked at to tell text from binary.
const SAMPLE: usize = 256;
const CHUNK: usize = 64 << 10;
/// Bounds the memory for a word that never ends.
const LONGEST_WORD: usize = 40;
const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];

/// The index of each piece of a raw plot: one little-endian `u64` a piece, or text with decimal
/// numbers between white space, commas or semicolons.
#[derive(Clone)]
pub struct Indices {
    source: Source,
    /// Text and streams are converted as far as they are needed.
    converted: Option<Arc<Mutex<Converter>>>,
}

impl Indices {
    /// Reads the start of `source` to see which form it has.
    pub fn new(source: Source) -> Result<Self> {
        let mut sample = [0; SAMPLE];
        let count = source.peek_at(0, &mut sample)?;
        let text = Text::detect(&sample[..count]);
        if text.is_none() && !source.is_stream() {
            return Ok(Self { source, converted: None });
        }
        let file = tempfile::tempfile().and_then(|file| DiskFile::new(file, Path::new(""), true));
        let file = file.map_err(Error::writing("a temporary file"))?;
        let offset = text.as_ref().map_or(0, |text| text.mark as u64);
        let converter = Converter { file, size: 0, offset, ended: false, text };
        Ok(Self { source, converted: Some(Arc::new(Mutex::new(converter))) })
    }

    /// What the list is read from.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The indices of these pieces.
    pub(crate) fn get(&self, pieces: Range<u64>) -> Result<Vec<u64>> {
        let mut bytes = vec![0; (pieces.end - pieces.start) as usize * INDEX_SIZE];
        if self.read_at(pieces.start.saturating_mul(INDEX_SIZE as u64), &mut bytes)? < bytes.len() {
            return Err(self.wrong_count(true));
        }
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    /// Requires just one index for each of so many `pieces`.
    pub(crate) fn check_count(&self, pieces: u64) -> Result<()> {
        self.get(pieces.saturating_sub(1)..pieces)?;
        match self.read_at(pieces * INDEX_SIZE as u64, &mut [0])? {
            0 => Ok(()),
            _ => Err(self.wrong_count(false)),
        }
    }

    fn wrong_count(&self, too_few: bool) -> Error {
        Error::IndexCount { name: self.source.name().into(), too_few }
    }

    /// Reads the binary form.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let Some(converter) = &self.converted else {
            return self.source.read_at(offset, buffer, Via::Cache);
        };
        let mut converter = converter.lock().unwrap();
        converter.convert_to(offset.saturating_add(buffer.len() as u64), &self.source)?;
        let read = converter.file.read_at(offset.min(converter.size), buffer, Via::Cache);
        read.map_err(|cause| Error::Read { name: "a temporary file".into(), offset, cause })
    }
}

/// Keeps the binary form of a list in a temporary file, since a terabyte has 2 GB of indices.
struct Converter {
    file: DiskFile,
    size: u64,
    /// How far the source has been read.
    offset: u64,
    ended: bool,
    text: Option<Text>,
}

impl Converter {
    fn convert_to(&mut self, size: u64, source: &Source) -> Result<()> {
        while self.size < size && !self.ended {
            // A pipe is not asked for much more than is needed, since that may not be there yet.
            let mut bytes = vec![0; (size - self.size).min(CHUNK as u64) as usize];
            let count = source.read_at(self.offset, &mut bytes, Via::Cache)?;
            self.offset += count as u64;
            self.ended = count < bytes.len();
            bytes.truncate(count);
            if let Some(text) = &mut self.text {
                bytes = text.convert(&bytes, self.ended, source.name())?;
            }
            self.file.write_at(self.size, &[&bytes]).map_err(Error::writing("a temporary file"))?;
            self.size += bytes.len() as u64;
        }
        Ok(())
    }
}

/// The state of parsing a text.
struct Text {
    /// The size of the byte-order mark.
    mark: usize,
    /// UTF-16, whose digits and separators are those of ASCII with zero bytes between them.
    is_wide: bool,
    word: Vec<u8>,
    line: u64,
}

impl Text {
    /// A binary index below 2^56 has a zero byte, and one below 2^48 a zero UTF-16 unit.
    fn detect(sample: &[u8]) -> Option<Self> {
        let mark = BYTE_ORDER_MARKS.iter().find(|mark| sample.starts_with(mark));
        let mark = mark.map_or(0, |mark| mark.len());
        let body = &sample[mark..];
        let is_plain = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        let units = body.as_chunks::<2>().0;
        let is_wide = !units.is_empty()
            && (units.iter().all(|[low, high]| is_plain(low) && *high == 0)
                || units.iter().all(|[high, low]| is_plain(low) && *high == 0)
                || mark == 2 && units.len() > 8 && !units.contains(&[0, 0]));
        let is_utf8 =
            str::from_utf8(body).map_or_else(|error| error.error_len().is_none(), |_| true);
        let plain = body.iter().filter(|byte| is_plain(byte)).count();
        let is_narrow = !body.is_empty()
            && body.iter().all(|byte| is_plain(byte) || !byte.is_ascii())
            && (is_utf8 || plain * 10 >= body.len() * 9);
        (is_wide || is_narrow).then_some(Self { mark, is_wide, word: Vec::new(), line: 1 })
    }

    /// The binary form of the numbers that end in `bytes`.
    fn convert(&mut self, bytes: &[u8], is_last: bool, name: &str) -> Result<Vec<u8>> {
        let mut binary = Vec::new();
        for &byte in bytes.iter().chain(is_last.then_some(&b'\n')) {
            let is_separator = byte.is_ascii_whitespace() || b",;".contains(&byte);
            let is_padding = self.is_wide && byte == 0;
            if !is_separator && !is_padding {
                self.word.push(byte);
            }
            if is_separator && !self.word.is_empty() || self.word.len() > LONGEST_WORD {
                let word = String::from_utf8_lossy(&self.word);
                let Some(index) = word.parse::<u64>().ok().filter(|_| is_separator) else {
                    let (name, line) = (name.into(), self.line);
                    return Err(Error::IndexText { name, line, word: word.into() });
                };
                binary.extend(index.to_le_bytes());
                self.word.clear();
            }
            if byte == b'\n' {
                self.line += 1;
            }
        }
        Ok(binary)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn read(bytes: &[u8], count: u64) -> Result<Vec<u64>> {
        let indices = Indices::new(Source::stream("list", Cursor::new(bytes.to_vec()))?)?;
        indices.check_count(count)?;
        indices.get(0..count)
    }

    #[test]
    fn text_is_read_as_people_save_it() {
        let wide = |unit: fn(u16) -> [u8; 2], text: &str| -> Vec<u8> {
            text.encode_utf16().flat_map(unit).collect()
        };
        for text in [
            b"7\n65279\n0\n".to_vec(),
            b"7, 65279,0".to_vec(),
            b"7;65279;0".to_vec(),
            "\u{feff}7\r\n65279\r\n\r\n000\r\n".into(),
            wide(u16::to_le_bytes, "\u{feff}7\r\n65279\r\n0\r\n"),
            wide(u16::to_be_bytes, "\u{feff}7\t65279\t0"),
            wide(u16::to_le_bytes, "7 65279 0"),
        ] {
            assert_eq!(read(&text, 3).unwrap(), [7, 65279, 0], "{text:?}");
        }
    }

    #[test]
    fn text_of_the_size_of_a_binary_list_is_never_taken_as_one() {
        assert_eq!(read(b"1000001\n1000002\n", 2).unwrap(), [1_000_001, 1_000_002]);
        for (text, word) in [(&b"index\n1\n"[..], "index"), (b"1\n2.5e3\n", "2.5e3")] {
            let error = read(text, 1).unwrap_err().to_string();
            assert!(error.starts_with("list is text") && error.contains(word), "{error}");
        }
    }

    #[test]
    fn binary_that_starts_like_text_stays_binary() {
        for indices in [[0xfeff, 1], [u64::from(b'7'), u64::from(b'\n')], [0xbf_bbef, u64::MAX]] {
            assert_eq!(read(&indices.map(u64::to_le_bytes).concat(), 2).unwrap(), indices);
        }
    }
}
