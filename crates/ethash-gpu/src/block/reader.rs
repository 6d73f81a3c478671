//! A stream of blocks, in whichever form it has.

use std::io::{BufRead, Read};

use super::error::{BlockError, MAX_BLOCK_SIZE, Place, ReadError};
use super::header::{Block, Header};
use super::input::Input;

/// An RLP list of more than 55 bytes begins with this plus the size of its length, 1 to 8.
const LONG_LIST: u8 = 0xf7;

/// Reads blocks one at a time, each with the place where it begins. The input is one of these:
///
/// - the RLP of headers or whole blocks, one after another, as `geth export` writes it
/// - the same in hex, with any white space, and `0x` before any block
/// - with the feature `json`, any number of the values that `Block::from_json` reads, or of
///   arrays of them
///
/// Memory does not grow with the input, and a block may have up to 64 MiB. Input with no block is
/// an error, and the first error ends the iteration.
#[derive(Debug)]
pub struct BlockReader<R> {
    input: Input<R>,
    state: State,
    has_read_a_block: bool,
    /// Where the current block begins, or a syntax error in it lies.
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Start,
    Binary,
    Text,
    /// After an element of a JSON array.
    InArray,
    Ended,
}

impl<R: Read> BlockReader<R> {
    /// Reads nothing yet. `reader` needs no buffer.
    pub fn new(reader: R) -> Self {
        let input = Input::new(reader);
        Self { place: input.place(), input, state: State::Start, has_read_a_block: false }
    }

    fn read(&mut self) -> Result<Option<Block>, BlockError> {
        if self.state == State::Start {
            self.state = State::Text;
            if self.input.peek()?.is_some_and(|byte| byte > LONG_LIST) {
                self.input.set_binary();
                self.state = State::Binary;
            }
        }
        let block = match self.state {
            State::Binary => self.read_binary()?,
            _ => self.read_text()?,
        };
        self.has_read_a_block |= block.is_some();
        if self.has_read_a_block { Ok(block) } else { Err(BlockError::Empty) }
    }

    fn read_binary(&mut self) -> Result<Option<Block>, BlockError> {
        self.place = self.input.place();
        if self.input.peek()?.is_none() {
            return Ok(None);
        }
        self.read_rlp(Self::append_bytes).map(Some)
    }

    fn read_text(&mut self) -> Result<Option<Block>, BlockError> {
        loop {
            match (self.state, self.next_character()?) {
                (State::InArray, None) => return Err(BlockError::Cut),
                (State::InArray, Some(b',')) => {
                    self.input.consume(1);
                    return self.read_element().map(Some);
                }
                (State::InArray, Some(b']')) => {
                    self.input.consume(1);
                    self.state = State::Text;
                }
                (State::InArray, Some(other)) => return Err(unexpected(other, "',' or ']'")),
                (_, None) => return Ok(None),
                (_, Some(b'[')) => {
                    self.input.consume(1);
                    self.state = State::InArray;
                    if self.next_character()? != Some(b']') {
                        return self.read_element().map(Some);
                    }
                }
                (_, Some(b'0' | b'f' | b'F')) => return self.read_hex().map(Some),
                (_, Some(b'{' | b'"' | b'n')) => return self.read_json().map(Some),
                (_, Some(other)) => return Err(unexpected(other, "a block in JSON or RLP")),
            }
        }
    }

    fn next_character(&mut self) -> Result<Option<u8>, BlockError> {
        let character = self.input.skip_space()?;
        self.place = self.input.place();
        Ok(character)
    }

    fn read_element(&mut self) -> Result<Block, BlockError> {
        match self.next_character()? {
            None => Err(BlockError::Cut),
            Some(b'{' | b'"' | b'n') => self.read_json(),
            Some(b']') => Err(BlockError::malformed("bad JSON: trailing comma")),
            Some(other) => Err(unexpected(other, "a block")),
        }
    }

    #[cfg(not(feature = "json"))]
    fn read_json(&mut self) -> Result<Block, BlockError> {
        Err(BlockError::malformed("reading JSON needs the feature `json`"))
    }

    #[cfg(feature = "json")]
    fn read_json(&mut self) -> Result<Block, BlockError> {
        use serde::Deserialize;
        use serde_json::Deserializer;
        use serde_json::value::RawValue;

        let mut buffered = Deserializer::from_slice(self.input.fill_buf()?);
        if let Ok(value) = <&RawValue>::deserialize(&mut buffered) {
            let (block, length) = (Block::from_json_value(value), value.get().len());
            self.input.consume(length);
            return block;
        }
        // The value is malformed, or goes on past the buffer.
        let mut limited = self.input.by_ref().take(MAX_BLOCK_SIZE);
        match Box::<RawValue>::deserialize(&mut Deserializer::from_reader(&mut limited)) {
            Ok(value) => Block::from_json_value(&value),
            Err(error) if error.is_eof() && limited.limit() == 0 => Err(BlockError::BlockTooLarge),
            Err(error) => {
                if error.is_syntax() {
                    self.place = self.input.last_place();
                }
                Err(super::json::convert_error(error))
            }
        }
    }

    fn read_hex(&mut self) -> Result<Block, BlockError> {
        if self.input.peek()? == Some(b'0') {
            self.input.consume(1);
            match self.input.peek()? {
                Some(b'x' | b'X') => self.input.consume(1),
                Some(other) => return Err(unexpected(other, "the x of 0x")),
                None => return Err(BlockError::Cut),
            }
        }
        self.read_rlp(Self::append_hex)
    }

    /// `append` adds exactly so many bytes of the input to the RLP.
    fn read_rlp(
        &mut self,
        append: fn(&mut Self, usize, &mut Vec<u8>) -> Result<(), BlockError>,
    ) -> Result<Block, BlockError> {
        let mut rlp = Vec::new();
        append(self, 1, &mut rlp)?;
        if rlp[0] <= LONG_LIST {
            let problem = format!("no header or block in RLP begins with {:#04x}", rlp[0]);
            return Err(BlockError::Malformed(problem));
        }
        append(self, usize::from(rlp[0] - LONG_LIST), &mut rlp)?;
        let length = rlp[1..].iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
        if length > MAX_BLOCK_SIZE - rlp.len() as u64 {
            return Err(BlockError::BlockTooLarge);
        }
        append(self, length as usize, &mut rlp)?;
        Header::from_rlp(&rlp).map(Block::from)
    }

    fn append_bytes(&mut self, count: usize, rlp: &mut Vec<u8>) -> Result<(), BlockError> {
        let found = self.input.by_ref().take(count as u64).read_to_end(rlp)?;
        if found < count { Err(BlockError::Cut) } else { Ok(()) }
    }

    fn append_hex(&mut self, count: usize, rlp: &mut Vec<u8>) -> Result<(), BlockError> {
        let mut digits = Vec::new();
        while digits.len() < 2 * count {
            match self.input.skip_space()? {
                // An x is that of the next block's 0x.
                None | Some(b'x' | b'X') => return Err(BlockError::Cut),
                Some(character) if !character.is_ascii_hexdigit() => {
                    self.place = self.input.place();
                    return Err(unexpected(character, "a hex digit"));
                }
                Some(_) => {}
            }
            let (buffer, wanted) = (self.input.fill_buf()?, 2 * count - digits.len());
            let run =
                buffer.iter().take(wanted).take_while(|byte| byte.is_ascii_hexdigit()).count();
            digits.extend(&buffer[..run]);
            self.input.consume(run);
        }
        rlp.extend(const_hex::decode(digits).expect("these are pairs of hex digits"));
        Ok(())
    }
}

fn unexpected(found: u8, expected: &str) -> BlockError {
    BlockError::Malformed(format!("expected {expected}, and found '{}'", found.escape_ascii()))
}

impl<R: Read> Iterator for BlockReader<R> {
    type Item = Result<(Place, Block), ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.state == State::Ended {
            return None;
        }
        let block = self.read();
        if !matches!(block, Ok(Some(_))) {
            self.state = State::Ended;
        }
        match block {
            Ok(block) => block.map(|block| Ok((self.place, block))),
            Err(cause) => Some(Err(ReadError { place: self.place, cause })),
        }
    }
}
